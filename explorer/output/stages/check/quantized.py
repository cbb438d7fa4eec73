"""Refuses to take quantized codes for values, or to part them from their scales."""

from collections import defaultdict
from collections.abc import Iterator

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.dequantized import Dequantized
from explorer.core.derived import OperationKind, origins
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.edits.casting import CAST_TYPES
from explorer.formats.quantized import QuantizedCodes, dequantized, quantized, split_key
from explorer.output.stages.select.quantized import note_dequantized
from explorer.output.stages.state import ExportState, Route
from explorer.training.files.partial import partial_file
from explorer.training.weights.discovery import state_dicts

# What can be done to a tensor without touching its elements.
_KEEPS_CODES: set[OperationKind] = {"compact"}


def require_plain_weights(export: ExportState) -> ExportState:
    """Before a conversion puts questions about layers that it could not convert anyway."""
    options = export.options
    if not (options.drop or options.keep or options.pick):
        for model in state_dicts(export.checkpoint):
            for one in model.quantized:
                raise _not_values(export, one.key, one.scheme, model.tensors[one.key])
    return export


def require_codes_intact(export: ExportState) -> ExportState:
    """Quantized codes and their scales go into an output together and untouched, or not at all."""
    _require_scales_at_hand(export)
    coded = [*quantized(export.source), *_in_pickled_models(export.source)]
    if not coded and not dequantized(export.listed):
        return export
    operations = _operations_on_written(export)
    if not export.options.dtype:
        for path, values in dequantized(export.listed).items():
            if values in operations:
                raise _ask_for_values(path, values)
    weights = {tensor for model in state_dicts(export.source) for tensor in model.tensors.values()}
    changes_weights = export.options.dtype or export.converts
    for one in coded:
        parts = [one.codes, *one.scales.values()]
        written = [part for part in parts if part in operations]
        is_touched = any(operations[part] - _KEEPS_CODES for part in written)
        if is_touched or (written and changes_weights and one.codes in weights):
            raise _not_values(export, one.path, one.scheme, one.codes)
        if one.codes in operations and len(written) < len(parts):
            apart = tr(
                "{path} holds quantized codes, which mean nothing without {scales}.",
                path=one.path,
                scales=text.some(list(one.scales)),
            )
            if export.route is not Route.TENSOR:
                raise Refused(sentences(apart, tr("Keep or drop them together.")))
            export = export.with_warnings(sentences(apart, _how_to_get_values(export, one.codes)))
    return note_dequantized(export, set(operations))


def _in_pickled_models(source: Checkpoint) -> Iterator[QuantizedCodes]:
    """A module keeps parameters and buffers apart, so only its state_dict has codes beside their scales."""
    for model in state_dicts(source):
        for one in model.quantized if model.is_module else ():
            scales = {model.path_of(key): model.tensors[key] for key in one.scale_keys}
            yield QuantizedCodes(model.path_of(one.key), one.scheme, model.tensors[one.key], scales)


def _require_scales_at_hand(export: ExportState) -> None:
    """float8 without scales is plain values, unless the scales are in a part that was not read."""
    source = export.source
    if not (export.options.dtype or export.converts) or not (source.lost or partial_file(source)):
        return
    operations = _operations_on_written(export)
    for path, tensor in source.tensors:
        is_bare = tensor.dtype.kind == "float" and tensor.dtype.size == 1
        is_whole = source.lost and not any(lost.startswith(split_key(path)[0]) for lost in source.lost)
        if is_bare and not is_whole and operations.get(tensor, set()) - _KEEPS_CODES:
            raise Refused(
                tr(
                    "{path} is {dtype}, and its scales may be in a part of the model that {name} lacks. "
                    "Export the whole model, or copy this part as it is.",
                    path=path,
                    dtype=tensor.dtype.name,
                    name=source.name,
                )
            )


def _operations_on_written(export: ExportState) -> dict[Tensor, set[OperationKind]]:
    """For each source tensor that is in the output, what is done to it on the way."""
    found: dict[Tensor, set[OperationKind]] = defaultdict(set)
    for file in export.files:
        for _, tensor in file.index.tensors:
            inputs, operations = origins(tensor)
            for source in inputs:
                found[source].update(operation.kind for operation in operations)
    return dict(found)


def _decoded(export: ExportState) -> dict[Tensor, Dequantized]:
    """What the source's codes stand for, where that is known."""
    return {one.codes: one for source in export.request.sources for one in dequantized(source).values()}


def _how_to_get_values(export: ExportState, codes: Tensor) -> str | None:
    values = _decoded(export).get(codes)
    return tr("{dtype} gives the values.", dtype=Remedy("dtype", values.dtype.name)) if values else None


def _ask_for_values(path: str, values: Dequantized) -> Refused:
    question = tr(
        "{path} is quantized ({scheme}), and only the values that it stands for can go into this output.",
        path=path,
        scheme=values.form,
    )
    return ChoiceNeeded(question, "dtype", [Remedy("dtype", name) for name in CAST_TYPES])


def _not_values(export: ExportState, path: str, scheme: str, codes: Tensor) -> Refused:
    if not export.options.dtype and (values := _decoded(export).get(codes)):
        return _ask_for_values(path, values)
    if export.converts:
        problem = tr(
            "{path} is quantized ({scheme}): its codes and scales are not the weight's values, so there is "
            "nothing to convert.",
            path=path,
            scheme=scheme,
        )
    else:
        problem = tr(
            "{path} is quantized ({scheme}): its codes and scales are not the weight's values, so there is "
            "nothing to cast.",
            path=path,
            scheme=scheme,
        )
    advice = tr("Export it as it is, or dequantize the model with the library that made it.")
    return Refused(sentences(problem, advice))
