"""Puts a fit into the export, with the questions that depend on the whole output."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from explorer.convert.fitting.fitted import FittedWeights
from explorer.convert.fitting.folding import describe_difference, some_folded
from explorer.convert.fitting.questions import Answer, Question
from explorer.core import text
from explorer.core.derived import origins
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.edits.casting import CAST_TYPES
from explorer.output.planning.fit import Fit
from explorer.output.stages.comparing_code import comparing_code
from explorer.output.stages.state import ExportState
from explorer.training.optimizers.discovery import optimizers


def with_fit(export: ExportState, fitted: FittedWeights, tensors: Mapping[str, Tensor]) -> ExportState:
    """`tensors` are the fitted weights after any cast."""
    questions = (*fitted.questions, *_about_dtypes(export, fitted, tensors))
    export = replace(export, fit=Fit(fitted, questions, _doubt(fitted))).with_warnings(*fitted.warnings)
    source = fitted.source.weights.tensors
    return export.with_omissions(
        {one: reason for key, reason in fitted.weights.dropped.items() for one in origins(source[key])[0]}
    )


def finish_fit(export: ExportState) -> ExportState:
    fit = export.fit
    if fit is None:
        return export
    roots = (replace(export.checkpoint, root=file.root, parts={}) for file in export.files[:2])
    has_optimizer = export.target.holds == "tree" and any(map(optimizers, roots))
    code = partial(comparing_code, export)
    return replace(export, fit=replace(fit, has_optimizer=has_optimizer, write_comparing_code=code))


def _about_dtypes(
    export: ExportState, fitted: FittedWeights, tensors: Mapping[str, Tensor]
) -> Iterator[Question]:
    """torch casts what it loads, but Paddle refuses another dtype."""
    if export.layouts.output != "paddle":
        return
    wanted = fitted.target.weights.tensors
    keys = [key for key, tensor in tensors.items() if tensor.dtype != wanted[key].dtype]
    if not keys:
        return
    problem = tr(
        "Paddle would not load another dtype: {tensors}.",
        tensors=text.some(
            [describe_difference(key, tensors[key].dtype.name, wanted[key].dtype.name) for key in keys]
        ),
    )
    dtypes = {wanted[key].dtype.name for key in keys}
    floats = {tensor.dtype.name for tensor in wanted.values() if tensor.dtype.kind == "float"}
    if len(dtypes) == 1 and dtypes == floats and dtypes.issubset(CAST_TYPES):
        (dtype,) = dtypes
        answer = Answer(tr("Cast to {dtype}", dtype=dtype), (Remedy("dtype", dtype),))
        yield Question("dtype", problem, (answer,), tuple(keys))
    else:
        yield Question("dtype", sentences(problem, tr("Give a template of the output's dtypes.")), ())


def _doubt(fitted: FittedWeights) -> str | None:
    """A file that cannot share storage may list a tied weight once, though its model wants both names."""
    if fitted.target.keeps_order or fitted.found is None:
        return None
    ties, dropped = fitted.source.model.ties, fitted.weights.dropped
    copies = [key for key in dropped if ties.get(key, key) not in dropped]
    if not copies:
        return None
    return tr(
        "It has the names and shapes that {template} has. If that model also has the tied {keys}, which such "
        "a file leaves out, load with from_pretrained or with strict=False.",
        template=fitted.target.name,
        keys=some_folded(copies),
    )
