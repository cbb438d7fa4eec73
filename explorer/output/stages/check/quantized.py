"""Refuses to take quantized codes for values, or to part them from their scales."""

from collections import defaultdict

from explorer.core import text
from explorer.core.derived import OperationKind, origins
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.core.tensor import Tensor
from explorer.formats.quantized import quantized
from explorer.output.stages.state import ExportState, Route
from explorer.training.weights.discovery import state_dicts

# What can be done to a tensor without touching its elements.
_KEEPS_CODES: set[OperationKind] = {"compact"}


def require_plain_weights(export: ExportState) -> ExportState:
    """Before a conversion puts questions about layers that it could not convert anyway."""
    options = export.options
    coded = [one for model in state_dicts(export.checkpoint) for one in model.quantized]
    if coded and not (options.drop or options.keep or options.pick):
        raise _not_values(coded[0].key, coded[0].scheme, converts=True)
    return export


def require_codes_intact(export: ExportState) -> ExportState:
    """Quantized codes and their scales go into an output together and untouched, or not at all."""
    coded = quantized(export.source)
    if not coded:
        return export
    operations = _operations_on_written(export)
    weights = {tensor for model in state_dicts(export.source) for tensor in model.tensors.values()}
    changes_weights = export.options.dtype or export.converts
    for one in coded:
        parts = [one.codes, *one.scales.values()]
        written = [part for part in parts if part in operations]
        is_touched = any(operations[part] - _KEEPS_CODES for part in written)
        if is_touched or (written and changes_weights and one.codes in weights):
            raise _not_values(one.path, one.scheme, export.converts)
        if one.codes in operations and len(written) < len(parts):
            apart = tr(
                "{path} holds quantized codes, which mean nothing without {scales}.",
                path=one.path,
                scales=text.some(list(one.scales)),
            )
            if export.route is not Route.TENSOR:
                raise Refused(sentences(apart, tr("Keep or drop them together.")))
            export = export.with_warnings(apart)
    return export


def _operations_on_written(export: ExportState) -> dict[Tensor, set[OperationKind]]:
    """For each source tensor that is in the output, what is done to it on the way."""
    found: dict[Tensor, set[OperationKind]] = defaultdict(set)
    for file in export.files:
        for _, tensor in file.index.tensors:
            inputs, operations = origins(tensor)
            for source in inputs:
                found[source].update(operation.kind for operation in operations)
    return dict(found)


def _not_values(path: str, scheme: str, converts: bool) -> Refused:
    if converts:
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
