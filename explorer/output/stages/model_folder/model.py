"""Plans the files of one model: its weights under the name that its loader looks for, and what goes along."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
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
from explorer.formats.folders.paddle.nlp_safetensors import VERSION_KEYS, as_bits
from explorer.formats.folders.splitting import parse_size
from explorer.formats.folders.trainer_files import WEIGHTS_FILES
from explorer.formats.paddle.specs import PADDLE
from explorer.formats.safetensors.header import FORMAT_TAGS
from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.output.planning.output_file import OutputFile
from explorer.output.stages.model_folder import adapters, configs, kinds, ties
from explorer.output.stages.model_folder.kinds import Kind
from explorer.output.stages.model_folder.source_files import ModelFiles
from explorer.output.stages.state import ExportState
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG
from explorer.training.weights.discovery import as_state_dict, state_dicts

# By where each goes: the new values of a config, or the file to copy.
SideFiles = dict[Path, dict[str, Any] | Location]

# PaddleNLP refuses safetensors with any other tag.
_PADDLENLP_TAG = "np"
_QUANTIZER_SETTINGS = ("quantize_config.json", "quantise_config.json", "hf_quant_config.json")


@dataclass
class PlannedModel:
    weights: OutputFile
    side_files: SideFiles = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Why weights of the source are left out.
    omissions: dict[Tensor, str] = field(default_factory=dict)

    def hold(self, weights: dict[str, Any]) -> None:
        """The modules' versions go, which from_pretrained has no use for."""
        self.weights = replace(self.weights, root=Ordered(weights))

    def tag(self, format: str) -> None:
        self.weights = replace(self.weights, metadata=self.weights.metadata | {"format": format})

    def leave_out(self, values: Iterable[Any], reason: str) -> None:
        tensors = (value for value in values if isinstance(value, Tensor))
        self.omissions |= {source: reason for tensor in tensors for source in origins(tensor)[0]}


def plan_model(
    export: ExportState, model_path: str, file: OutputFile, files: ModelFiles, kind: Kind
) -> PlannedModel:
    """`file` has the weights as the options leave them, and lies in the folder that the model goes to."""
    planned = PlannedModel(_named(export, file, kind))
    if kind is kinds.PEFT and adapters.is_in_training_form(file.root):
        take_adapter(planned, files)
    if kind.is_adapter:
        _require_one_file(export, planned.weights)
    folder = file.path.parent
    if kind.config in files.configs:
        planned.side_files = {folder / kind.config: files.folder / kind.config}
        planned.side_files |= {folder / name: path for name, path in files.others.items()}
        if not kind.is_adapter:
            _update_config(planned, export, model_path, files, kind)
    if planned.weights.target is not SAFETENSORS:
        return planned
    if kind is kinds.PADDLENLP and files.config:
        planned.tag(_PADDLENLP_TAG)
        planned.hold(as_bits(planned.weights.root))
    elif export.layouts.output is None and (planned.side_files or kind.config is None):
        planned.tag(FORMAT_TAGS["torch"])
    if kind is kinds.TRANSFORMERS and export.template is None:
        _leave_out_ties(planned, _merged_config(export, model_path, files))
    return planned


def _named(export: ExportState, file: OutputFile, kind: Kind) -> OutputFile:
    if file.target is not SAFETENSORS:
        return replace(file, path=file.path.with_name(kind.own))
    if kind.safetensors:
        return replace(file, path=file.path.with_name(kind.safetensors))
    if export.options.to is None:
        return replace(file, path=file.path.with_name(kind.own), target=PADDLE, metadata={})
    question = tr("PaddleNLP loads this adapter from {file}.", file=kind.own)
    raise ChoiceNeeded(question, "to", [Remedy("to", PADDLE.name)])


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
    planned.leave_out(weights.values(), tr("not part of the adapter"))
    planned.hold(adapter)


def _merged_config(export: ExportState, model_path: str, files: ModelFiles) -> dict[str, Any]:
    """With what adapters have changed. A template's config describes its own model."""
    return (
        files.config
        if files.is_of_template
        else {**files.config, **export.config_changes.get(model_path, {})}
    )


def _leave_out_ties(planned: PlannedModel, config: dict[str, Any]) -> None:
    weights = planned.weights.root
    again = ties.second_names(weights, config)
    if again:
        planned.notes.append(
            tr("Left out, as transformers ties them again: {names}.", names=text.some(again))
        )
        planned.leave_out((weights[key] for key in again), tr("tied"))
    planned.hold({key: value for key, value in weights.items() if key not in again})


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


def _update_config(
    planned: PlannedModel, export: ExportState, model_path: str, files: ModelFiles, kind: Kind
) -> None:
    weights, path = planned.weights.root, planned.weights.path.with_name(CONFIG)
    written, is_cast = as_state_dict("", weights), export.options.dtype is not None
    is_quantized = bool(written and written.quantized)
    as_saved = (model for model in state_dicts(export.request.sources[0]) if model.path == model_path)
    is_decoded = not is_quantized and any(model.quantized for model in as_saved)
    # A config that was saved with these very weights says how they are meant to load.
    is_theirs = not files.is_of_template and files.weights.name in (*WEIGHTS_FILES, kind.own)
    keeps_dtype = not is_cast and (is_quantized or is_theirs)
    dtype = None if keeps_dtype else configs.usual_dtype(weights)
    config = configs.updated(_merged_config(export, model_path, files), dtype, is_cast, is_decoded)
    if kind is kinds.PADDLENLP and planned.weights.target is SAFETENSORS and VERSION_KEYS.isdisjoint(config):
        # Nothing else would show that the weights have Paddle's layout.
        config["paddlenlp_version"] = None
    shown = path.relative_to(export.request.out).as_posix()
    if changed := configs.changed_keys(files.config, config):
        planned.side_files[path] = config
        planned.notes.append(
            tr("Brought up to date in {file}: {keys}.", file=shown, keys=text.listed(changed))
        )
    if is_decoded:
        for name in _QUANTIZER_SETTINGS:
            planned.side_files.pop(path.with_name(name), None)
    elif is_cast and configs.is_quantized(config):
        planned.warnings.append(
            tr(
                "{file} keeps its {key}, as no weights were decoded. If their scheme is one that is not "
                "read, the cast has changed its scales.",
                file=shown,
                key=configs.QUANTIZATION,
            )
        )
