"""Puts a fit into the export, with the questions that depend on the whole output."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from explorer.convert.fitting.fitted import FittedWeights
from explorer.convert.fitting.folding import describe_difference
from explorer.convert.fitting.questions import Answer, Question
from explorer.convert.weights.layers import RNN_CELL, last_part
from explorer.core import text
from explorer.core.derived import origins
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.edits.casting import CAST_TYPES
from explorer.output.planning.fit import Fit
from explorer.output.stages.comparing_code import comparing_code
from explorer.output.stages.state import ExportState, Route
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.name_table import is_name_table

_HEADS = ("lm_head", "embed_out", "decoder")


def with_fit(export: ExportState, fitted: FittedWeights, tensors: Mapping[str, Tensor]) -> ExportState:
    """`tensors` are the fitted weights after any cast."""
    questions = (*fitted.questions, *_about_dtypes(export, fitted, tensors))
    export = replace(export, fit=Fit(fitted, questions, _doubt(export, fitted))).with_warnings(
        *fitted.warnings
    )
    source = fitted.source.weights.tensors
    return export.with_omissions(
        {one: reason for key, reason in fitted.weights.dropped.items() for one in origins(source[key])[0]}
    )


def finish_fit(export: ExportState) -> ExportState:
    fit = export.fit
    if fit is None:
        return export
    roots = (
        replace(export.checkpoint, format=file.target.identity, root=file.root, parts={})
        for file in export.files[:2]
    )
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


def _doubt(export: ExportState, fitted: FittedWeights) -> str | None:
    weights, template = fitted.source.weights, fitted.target.name
    if export.route is Route.TREE and export.target.holds == "tree" and not weights.is_module:
        others = [str(key) for key in weights.fields if key not in weights.entries and not is_name_table(key)]
        if others:
            return tr(
                "Its weights will load strictly into the model in {template}, but these lie among them: "
                "{keys}. {weights_only} leaves them out.",
                template=template,
                keys=text.some(others),
                weights_only=Remedy("weights_only", True),
            )
    if fitted.target.keeps_order or not _may_lack_tied_weight(fitted):
        return None
    return tr(
        "It has the names and shapes that {template} has. Such a file leaves out the second name of a tied "
        "weight, so load it with from_pretrained, or with strict=False.",
        template=template,
    )


def _may_lack_tied_weight(fitted: FittedWeights) -> bool:
    dropped, target = fitted.weights.dropped, fitted.target
    ties = fitted.source.model.ties if dropped else {}
    if any(ties.get(key, key) not in dropped and not RNN_CELL.search(key) for key in dropped):
        return True
    config = target.config.values
    has_head = any(last_part(key.removesuffix(".weight")) in _HEADS for key in target.weights.tensors)
    predicts_words = re.search("LM|Generation", str(config.get("architectures"))) is not None
    return predicts_words and not has_head and config.get("tie_word_embeddings") is not False
