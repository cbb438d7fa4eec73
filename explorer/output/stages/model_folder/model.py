"""Plans the files of one model: its weights under the name that its loader looks for, and what goes along."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Any

from explorer.core import text
from explorer.core.derived import origins
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.objects import Ordered
from explorer.core.paths import Location
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.formats.folders.splitting import parse_size
from explorer.formats.folders.trainer_files import WEIGHTS_FILES
from explorer.formats.paddle.specs import PADDLE
from explorer.formats.pytorch.specs import TORCH
from explorer.formats.safetensors.header import FORMAT_TAGS
from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.formats.spec import Target
from explorer.output.planning.output_file import OutputFile
from explorer.output.stages.model_folder import adapters, configs, ties
from explorer.output.stages.model_folder.source_files import PADDLE_LORA_CONFIG, ModelFiles
from explorer.output.stages.state import ExportState
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG
from explorer.training.weights.discovery import as_state_dict, state_dicts
from explorer.training.weights.state_dict import StateDict

# PaddleNLP refuses safetensors with any other tag.
_PADDLENLP_TAG = "np"


class Kind(Enum):
    """The stem of its safetensors file, that of its framework's own file, and its config."""

    TRANSFORMERS = ("model", "pytorch_model", CONFIG)
    DIFFUSERS = ("diffusion_pytorch_model", "diffusion_pytorch_model", CONFIG)
    ADAPTER = (adapters.ADAPTER_STEM, adapters.ADAPTER_STEM, ADAPTER_CONFIG)
    DIFFUSERS_LORA = ("pytorch_lora_weights", "pytorch_lora_weights", None)
    PADDLENLP = ("model", "model_state", CONFIG)
    PADDLENLP_LORA = (None, "lora_model_state", PADDLE_LORA_CONFIG)

    def __init__(self, stem: str | None, own_stem: str, config: str | None) -> None:
        self.stem, self.own_stem, self.config = stem, own_stem, config

    def file_name(self, target: Target) -> str:
        if target is SAFETENSORS:
            return f"{self.stem}.safetensors"
        return self.own_stem + (".bin" if target is TORCH else target.suffixes[0])


@dataclass
class PlannedModel:
    weights: OutputFile
    # By where they go: the new values of a config, or the file to copy.
    side_files: dict[Path, dict[str, Any] | Location] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Why weights of the source are left out.
    omissions: dict[Tensor, str] = field(default_factory=dict)


def kind_of(files: ModelFiles, keys: list[str], layout: str | None) -> Kind:
    name = files.weights.name
    if layout == "paddle":
        is_lora = PADDLE_LORA_CONFIG in files.configs and any("lora_" in key for key in keys)
        return Kind.PADDLENLP_LORA if is_lora else Kind.PADDLENLP
    is_adapted = adapters.is_in_training_form(keys) or adapters.has_peft_names(keys)
    if name.startswith(adapters.ADAPTER_STEM) or (ADAPTER_CONFIG in files.configs and is_adapted):
        return Kind.ADAPTER
    if name.startswith(Kind.DIFFUSERS_LORA.own_stem):
        return Kind.DIFFUSERS_LORA
    if "_class_name" in files.config or name.startswith(Kind.DIFFUSERS.own_stem):
        return Kind.DIFFUSERS
    return Kind.TRANSFORMERS


def plan_model(
    export: ExportState, original: StateDict, file: OutputFile, files: ModelFiles, kind: Kind
) -> PlannedModel:
    """`file` has the weights as the options leave them, and lies in the folder that the model goes to."""
    target = _target(export, file, kind)
    metadata = file.metadata
    if target is SAFETENSORS and (kind.config in files.configs or kind is Kind.DIFFUSERS_LORA):
        metadata = metadata | {"format": _PADDLENLP_TAG if kind is Kind.PADDLENLP else FORMAT_TAGS["torch"]}
    path = file.path.with_name(kind.file_name(target))
    planned = PlannedModel(replace(file, path=path, target=target, metadata=metadata))
    if kind is Kind.ADAPTER and adapters.is_in_training_form(file.root):
        take_adapter(planned, files)
    elif kind is Kind.TRANSFORMERS and target is SAFETENSORS and export.template is None:
        _leave_out_ties(planned, files)
    if kind.config != CONFIG:
        _require_one_file(export, planned.weights)
    if kind.config in files.configs:
        _add_side_files(planned, export, original, files, kind)
    return planned


def _target(export: ExportState, file: OutputFile, kind: Kind) -> Target:
    if file.target is not SAFETENSORS or kind not in (Kind.PADDLENLP, Kind.PADDLENLP_LORA):
        return file.target
    if kind.stem and not any(tensor.dtype.name == "bfloat16" for _, tensor in file.index.tensors):
        return SAFETENSORS
    if export.options.to is None:
        return PADDLE
    question = tr("PaddleNLP would not load these weights from safetensors, as it has its own form for them.")
    raise ChoiceNeeded(question, "to", [Remedy("to", PADDLE.name)])


def _with_weights(planned: PlannedModel, weights: dict[str, Any]) -> None:
    planned.weights = replace(planned.weights, root=Ordered(weights))


def take_adapter(planned: PlannedModel, files: ModelFiles) -> None:
    weights, saved = planned.weights.root, adapters.saved_keys(files.folder)
    adapter = adapters.adapter_of(weights, files.configs.get(ADAPTER_CONFIG, {}), saved)
    planned.notes.append(tr("Only the adapter is written, under the names that peft saves it by."))
    if lacking := sorted(saved - adapter.keys()):
        planned.warnings.append(
            tr(
                "The adapter that peft saved in {folder} also has {names}, which these weights lack. To get "
                "those too, export that file.",
                folder=files.folder.name,
                names=text.some(lacking),
            )
        )
    planned.omissions = dict.fromkeys(_tensors(weights), tr("not part of the adapter"))
    _with_weights(planned, adapter)


def _tensors(weights: dict[str, Any]) -> Iterator[Tensor]:
    return (one for value in weights.values() if isinstance(value, Tensor) for one in origins(value)[0])


def _leave_out_ties(planned: PlannedModel, files: ModelFiles) -> None:
    weights = planned.weights.root
    again = ties.second_names(weights, files.config)
    if again:
        planned.notes.append(
            tr("Left out, as transformers ties them again: {names}.", names=text.some(again))
        )
        planned.omissions = dict.fromkeys(_tensors({key: weights[key] for key in again}), tr("tied"))
    # The modules' versions go too, which from_pretrained has no use for.
    _with_weights(planned, {key: value for key, value in weights.items() if key not in again})


def _require_one_file(export: ExportState, weights: OutputFile) -> None:
    limit = export.options.max_shard_size
    if limit is not None and sum(tensor.nbytes for _, tensor in weights.index.tensors) > parse_size(limit):
        raise Refused(
            tr(
                "An adapter is loaded only from one file, and this one is larger than {max_shard_size}. "
                "Leave that out.",
                max_shard_size=Remedy("max_shard_size"),
            )
        )


def _add_side_files(
    planned: PlannedModel, export: ExportState, original: StateDict, files: ModelFiles, kind: Kind
) -> None:
    assert kind.config is not None
    folder, config = planned.weights.path.parent, files.configs[kind.config]
    planned.side_files[folder / kind.config] = files.folder / kind.config
    planned.side_files |= {folder / name: path for name, path in files.others.items()}
    if kind.config != CONFIG:
        return
    weights, is_cast = planned.weights.root, export.options.dtype is not None
    written = as_state_dict("", weights)
    is_quantized = bool(written and written.quantized)
    as_saved = (model for model in state_dicts(export.request.sources[0]) if model.path == original.path)
    is_decoded = not is_quantized and any(model.quantized for model in as_saved)
    # A config that was saved with these very weights says how they are meant to load.
    keeps_dtype = not is_cast and (is_quantized or files.weights.name in WEIGHTS_FILES)
    new = configs.updated(config, None if keeps_dtype else configs.usual_dtype(weights), is_decoded)
    shown = (folder / CONFIG).relative_to(export.folder or folder).as_posix()
    if changed := configs.changed_keys(config, new):
        planned.side_files[folder / CONFIG] = new
        planned.notes.append(
            tr("Brought up to date in {file}: {keys}.", file=shown, keys=text.listed(changed))
        )
    if is_decoded:
        planned.side_files = {
            path: one for path, one in planned.side_files.items() if "quant" not in path.name
        }
    elif is_cast and configs.is_quantized(new):
        planned.warnings.append(
            tr(
                "{file} keeps its {key}, as no weights were decoded. If their scheme is one that is not "
                "read, the cast has changed its scales.",
                file=shown,
                key=configs.QUANTIZATION,
            )
        )
