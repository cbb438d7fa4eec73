"""Averages one model's weights over the sources, and says what was done."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.dequantized import Dequantized
from explorer.core.derived import origins
from explorer.core.dtypes import DTYPES
from explorer.core.errors import ChoiceNeeded
from explorer.core.messages import tr, tr_count
from explorer.core.objects import Ordered
from explorer.core.remedies import Remedy
from explorer.core.tensor import Encoded, Tensor
from explorer.edits.casting import cast_type
from explorer.output.options import ExportOptions
from explorer.output.stages.prepare.average import obstacles, ties
from explorer.output.stages.prepare.average.compiler import is_worth_compiling
from explorer.output.stages.prepare.average.explosions import about_explosions
from explorer.output.stages.prepare.average.lining_up import LinedUp
from explorer.output.stages.prepare.average.mean import Mean, terms_of
from explorer.output.stages.prepare.average.models import Model
from explorer.output.stages.select.edits import edited_weights
from explorer.output.stages.state import Averaging
from explorer.training.weights.state_dict import BUFFER_NAMES, StateDict, is_step_count

_AS_SAVED = ExportOptions(strip_prefix=False)
# Tensors of adapters that take effect only as a product with another.
_FACTOR = re.compile(r"(^|[._])(lora[._](embedding_)?(A|B|down|up)|(hada|lokr)_w\d(_[ab])?)(\.|$)")


class Averaged(NamedTuple):
    # A state_dict to put in the place of the base's.
    holder: Ordered
    notes: list[str]
    warnings: list[str]


def averaged_weights(
    sources: Sequence[LinedUp], base: Model, averaging: Averaging, options: ExportOptions, is_reworked: bool
) -> Averaged:
    groups = ties.tied_somewhere(sources)
    as_saved, sources = sources, [ties.with_second_names(source, groups) for source in sources]
    own = next(source for source in sources if source.model is base)
    # It starts with every key that any source has, so that the options can drop those that do not fit.
    holder: Ordered = edited_weights(base.checkpoint, base.weights, _AS_SAVED).holder
    for source in (own, *sources):
        holder.update({key: tensor for key, tensor in source.tensors.items() if key not in holder})
    kept = _kept_keys(base, holder, options)
    obstacles.require_none(
        [obstacles.misfits_of(source, own).among(kept) for source in sources], options.drop
    )

    names = [source.model.name for source in sources]
    terms = terms_of(names, averaging.weights)
    cast = DTYPES[cast_type(options.dtype)] if options.dtype else None
    all_inputs = [tensor for source in sources for key, tensor in source.tensors.items() if key in kept]
    compiles = is_worth_compiling(all_inputs, is_reworked)
    means, counters = {}, []
    for key in (key for key in own.tensors if key in kept):
        inputs = [source.tensors[key] for source in sources if key in source.tensors]
        if len(inputs) == len(sources) and inputs[-1].dtype.trainable and not is_step_count(key, inputs[-1]):
            holder[key] = means[key] = Mean(key, inputs, terms, cast, compiles)
        else:
            holder[key] = inputs[-1]
            counters.append(key)
    warnings = [
        *_about_factors(means, averaging),
        *about_explosions({key: mean.parts for key, mean in means.items()}, names),
        *_tie(holder, groups, sources, kept),
    ]
    notes = [*_notes(means, counters), *ties.notes_on_second_names(as_saved, sources)]
    return Averaged(holder, notes, warnings)


def with_weights(checkpoint: Checkpoint, old: StateDict, new: Ordered) -> Checkpoint:
    root = tree.clone(checkpoint.root, lambda value: new if value is old.holder else None)
    return checkpoint.with_root(root)


def _kept_keys(base: Model, holder: Ordered, options: ExportOptions) -> set[str]:
    if not options.drop and not options.keep:
        return set(holder)
    model = StateDict(base.weights.path, holder, dict(holder))
    selecting = replace(_AS_SAVED, drop=options.drop, keep=options.keep)
    return set(edited_weights(with_weights(base.checkpoint, base.weights, holder), model, selecting).entries)


def _tie(holder: Ordered, groups: list[list[str]], sources: Sequence[LinedUp], kept: set[str]) -> list[str]:
    """Gives tied keys one tensor. Returns a warning for each tie that a source does not have."""
    warnings = []
    for group in groups:
        keys = [key for key in group if key in kept and all(key in source.tensors for source in sources)]
        if len(keys) < 2:
            continue
        if apart := next((source for source in sources if not ties.is_one_weight(source, keys)), None):
            warnings.append(
                tr(
                    "{keys} are tied in some sources, but differ in {file}. So they are not tied in the "
                    "average, and a model that ties them loads only one.",
                    keys=text.some(keys),
                    file=apart.model.name,
                )
            )
        else:
            holder.update(dict.fromkeys(keys, holder[keys[0]]))
    return warnings


def _about_factors(means: dict[str, Mean], averaging: Averaging) -> Iterator[str]:
    factors = [key for key in means if _FACTOR.search(key)]
    if not factors or len(averaging.weights) == 1:
        return
    if not averaging.average_factors:
        question = tr(
            "The sources hold adapters, as {key} shows, and the mean of their factors is not the mean of "
            "their effects. For that, merge them all into the base model ({lora}), with strengths that add "
            "up to 1. Averaging the factors comes close only for nearby saves of one run.",
            key=factors[0],
            lora=Remedy("lora"),
        )
        raise ChoiceNeeded(question, "average_factors", [Remedy("average_factors", True)])
    yield tr("The adapters' factors were averaged, which only approximates the mean of their effects.")


def _notes(means: dict[str, Mean], counters: list[str]) -> Iterator[str]:
    if any(key.rpartition(".")[2] in BUFFER_NAMES for key in means):
        yield tr(
            "BatchNorm's statistics were averaged too. They only approximate those of the averaged weights: "
            "for the best result, compute them anew with a pass over the training data."
        )
    if counters:
        yield tr_count(
            "{count:,} tensor of integers, flags or counts comes from the last source: {keys}.",
            "{count:,} tensors of integers, flags or counts come from the last source: {keys}.",
            len(counters),
            keys=text.some(counters, 2),
        )
    if mixed := [key for key, mean in means.items() if len({one.dtype for one in mean.parts}) > 1]:
        yield tr(
            "The sources differ in the dtype of {keys}, so those are written as {dtype}.",
            keys=text.some(mixed, 2),
            dtype=text.listed(sorted({means[key].dtype.name for key in mixed})),
        )
    if any(_is_coded(one) for mean in means.values() for one in mean.parts):
        yield tr("Quantized and sparse tensors were averaged by their values, and are written as plain ones.")


def _is_coded(tensor: Tensor) -> bool:
    return any(isinstance(one, Dequantized | Encoded) for one in origins(tensor)[0])
