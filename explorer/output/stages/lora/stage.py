"""The stages that merge adapters. The later ones see a model like any other."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PureWindowsPath

from explorer.convert.lora.merge import Merge, is_pipeline, merge
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.dequantized import Dequantized
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Refused
from explorer.core.messages import tr, tr_count
from explorer.core.remedies import Remedy
from explorer.core.run_names import run_name
from explorer.core.tree import is_within
from explorer.edits.casting import CAST_TYPES, cast_type
from explorer.output.stages.lora.adapters import GivenAdapter, given_adapters
from explorer.output.stages.lora.tokenizer import with_tokenizer
from explorer.output.stages.model_folder.configs import usual_dtype
from explorer.output.stages.select.edits import dropped_paths
from explorer.output.stages.select.model import choose_model
from explorer.output.stages.state import ExportState, Route
from explorer.training.adapters.discovery import adapter_in
from explorer.training.optimizers.discovery import optimizers
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG, settings_in
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict


def ask_for_plain_weights(export: ExportState) -> ExportState:
    """Codes cannot hold a change. The values get the type of the weights that were never quantized."""
    weights = {model.path_of(key): one for model in _bases(export) for key, one in model.tensors.items()}
    if export.options.dtype or not any(isinstance(one, Dequantized) for one in weights.values()):
        return export
    plain = {key: one for key, one in weights.items() if not isinstance(one, Dequantized)}
    config = settings_in(export.checkpoint, CONFIG)
    types = config.get("dtype"), config.get("torch_dtype"), usual_dtype(plain)
    dtype = next((one for one in types if type(one) is str and one in CAST_TYPES), "float32")
    request = export.request._replace(options=replace(export.request.options, dtype=dtype))
    return replace(export, request=request).with_notes(
        tr("The base is quantized, so the output has plain {dtype} weights.", dtype=dtype)
    )


def merge_adapters(export: ExportState) -> ExportState:
    options = export.options
    if adapter_in(export.source):
        raise Refused(
            tr(
                "{name} is itself an adapter. Export its base, and give it as {lora}.",
                name=run_name(export.source.path),
                lora=Remedy("lora"),
            )
        )
    given = given_adapters(options)
    cast_to = DTYPES[cast_type(options.dtype)] if options.dtype else None
    adapters = [(one.adapter, one.strength) for one in given]
    merged = merge(
        export.checkpoint,
        _bases(export),
        adapters,
        layout=options.from_layout,
        cast_to=cast_to,
        untie=options.lora_untie,
    )
    export = replace(
        export,
        checkpoint=merged.checkpoint,
        config_changes={path: model.config for path, model in merged.models.items()},
        adapter_files=(
            *(one.checkpoint for one in given),
            *(one.folder / ADAPTER_CONFIG for one in given if one.folder),
        ),
    )
    export = export.with_notes(*(note for one in given for note in _notes(one, export)))
    for model in merged.models.values():
        export = export.with_notes(*model.notes).with_warnings(*model.warnings)
    return with_tokenizer(export.with_warnings(*_warnings(export, merged)), given)


def _bases(export: ExportState) -> list[StateDict]:
    checkpoint, pick = export.checkpoint, export.options.pick
    models = state_dicts(checkpoint)
    if is_pipeline(checkpoint):
        return models
    if export.route is Route.TENSOR and pick:
        holders = [model for model in models if is_within(pick.strip("/"), model.path) or not model.path]
        pick = holders[-1].path or "/" if holders else pick
    return [choose_model(checkpoint, pick, dropped_paths(checkpoint, export.options))]


def _notes(given: GivenAdapter, export: ExportState) -> Iterator[str]:
    adapter = given.adapter
    yield tr_count(
        "{adapter} is merged into {count:,} layer, at strength {strength}.",
        "{adapter} is merged into {count:,} layers, at strength {strength}.",
        len(adapter.layers),
        adapter=adapter.name,
        strength=text.number(given.strength),
    )
    if adapter.style == "peft" and not adapter.configs:
        yield tr("Without its config, {adapter} is taken for a plain LoRA.", adapter=adapter.name)
    if adapter.base_model and not _goes_by(adapter.base_model, export.source):
        yield tr(
            "{adapter} was trained on {model}. The names and shapes fit, but no file shows that this is that "
            "model.",
            adapter=adapter.name,
            model=adapter.base_model,
        )


def _goes_by(name: str, base: Checkpoint) -> bool:
    """`name` is a path, or a name on the Hub."""
    known_as = f"{base.path.absolute()} {settings_in(base, CONFIG).get('_name_or_path')}"
    return PureWindowsPath(name).name.lower() in known_as.lower()


def _warnings(export: ExportState, merged: Merge) -> Iterator[str]:
    options = export.options
    if is_pipeline(merged.checkpoint) and options.pick:
        others = [path for path in merged.models if not is_within(options.pick.strip("/"), path)]
        if others:
            yield tr(
                "The adapter also changes {models}, which the output does not hold.",
                models=text.listed(others),
            )
    if not options.model_folder:
        for model in merged.models.values():
            if model.config:
                yield tr(
                    "The model's config needs other values for {keys}. A model folder would get them.",
                    keys=text.listed(model.config),
                )
    if export.route is Route.TREE and not options.pick and optimizers(merged.checkpoint):
        yield tr(
            "The optimizer's state, with any master weights, is that of the base. {option} leaves it out.",
            option=Remedy("weights_only", True),
        )
