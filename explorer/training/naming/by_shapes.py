"""Infers the names of an optimizer's parameters from their shapes and the model's order."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise, permutations
from math import lgamma, log

from explorer.core.shapes import Shape
from explorer.training.naming.evidence import Evidence
from explorer.training.naming.matching import Matches, Wanted, match_in_order, match_unordered
from explorer.training.naming.results import (
    Naming,
    Weight,
    models_of,
    naming_of,
)
from explorer.training.optimizers.base import Optimizer
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

_MAX_JOINED_MODELS = 3
_MAX_COINCIDENCE = 0.01


def by_shapes(optimizer: Optimizer, models: list[StateDict]) -> Naming:
    wanted = [slot.shape for slot in optimizer.slots]
    has_shapes = any(shape is not None for shape in wanted)
    by_order = Evidence.SHAPES_AND_ORDER if has_shapes else Evidence.ORDER
    singles = [(model,) for model in models]
    for ordered, evidence in ((True, by_order), (False, Evidence.UNIQUE_SHAPES)):
        for choices in (singles, _combinations(models)):
            tried = (_fit(optimizer, wanted, choice, ordered) for choice in choices)
            if fits := [fit for fit in tried if fit is not None]:
                fitting_models = models_of([weight for fit in fits for weight in fit])
                return naming_of(_agreed(fits), "inferred", evidence, fitting_models or models)
    if fits := [fit for model in models if (fit := _fit_with_outsiders(optimizer, wanted, model))]:
        return naming_of(_agreed(fits), "inferred", Evidence.WITH_OUTSIDERS, models)
    reason = Evidence.NO_FIT if models else Evidence.NO_WEIGHTS
    return Naming([None] * len(wanted), reason, [], unmatched=models)


def _combinations(models: list[StateDict]) -> list[tuple[StateDict, ...]]:
    """Each way in which one optimizer could train several of the models, one after the other."""
    trained = [model for model in models if not model.is_average]
    if len(trained) > _MAX_JOINED_MODELS:
        return []
    return [order for count in range(2, _MAX_JOINED_MODELS + 1) for order in permutations(trained, count)]


def _fit(
    optimizer: Optimizer, wanted: Wanted, models: Sequence[StateDict], ordered: bool
) -> list[Weight | None] | None:
    weights = [Weight(model, key) for model in models for key in model.parameters]
    shapes = [tensor.shape for model in models for tensor in model.parameters.values()]
    matches = match_unordered(wanted, shapes)
    # A model that lost its order still competes, or another that merely has the shapes would win.
    if matches is not None and ordered and all(map(keeps_order, models)):
        matches = _one_group_each(optimizer, wanted, shapes)
        return _picked(weights, matches) if matches else _in_group_order(optimizer, wanted, weights)
    return _picked(weights, matches)


def _picked(weights: list[Weight], matches: Matches | None) -> list[Weight | None] | None:
    return None if matches is None else [None if match is None else weights[match] for match in matches]


def _in_group_order(
    optimizer: Optimizer, wanted: Wanted, weights: list[Weight]
) -> list[Weight | None] | None:
    """Some scripts list each group alphabetically. If both orders fit, they must agree."""

    def fit(order: list[Weight]) -> list[Weight | None] | None:
        shapes = [weight.tensor.shape for weight in order]
        return _picked(
            order,
            _biases_apart(optimizer, wanted, order) or match_in_order(wanted, optimizer.members, shapes),
        )

    found = fit(weights)
    if found and len(optimizer.groups) > 1 and (other := fit(sorted(weights, key=lambda weight: weight.key))):
        return [ours if theirs in (None, ours) else None for ours, theirs in zip(found, other, strict=True)]
    return found


def _fit_with_outsiders(optimizer: Optimizer, wanted: Wanted, model: StateDict) -> list[Weight | None] | None:
    """For all of a model's parameters and a few of shapes that it lacks, such as a loss's temperature."""
    shapes = [tensor.shape for tensor in model.parameters.values()]
    known = {None, *shapes}
    inside = [slot for slot, shape in enumerate(wanted) if shape in known]
    if len(inside) != len(shapes) or 2 * len(inside) <= len(wanted) or not keeps_order(model):
        return None
    groups = [
        range(bisect_left(inside, one.start), bisect_left(inside, one.stop)) for one in optimizer.members
    ]
    weights = [Weight(model, key) for key in model.parameters]
    found = _picked(weights, match_in_order([wanted[slot] for slot in inside], groups, shapes))
    by_slot = dict(zip(inside, found or (), strict=False))
    return [by_slot.get(slot) for slot in range(len(wanted))] if found else None


def keeps_order(model: StateDict) -> bool:
    """False once the keys were sorted (safetensors) or shuffled (a Python 2 dict)."""
    if model.is_module or model.metadata is not None:
        return True
    neighbours = pairwise(model.tensors.items())
    if all(key < next_key or one.dtype != other.dtype for (key, one), (next_key, other) in neighbours):
        return False
    owners = [owner for owner, _ in groupby(key.rpartition(".")[0] for key in model.parameters)]
    return len(owners) == len(set(owners))


def _one_group_each(optimizer: Optimizer, wanted: Wanted, shapes: list[Shape]) -> Matches | None:
    """Some trainers give each parameter a group, in the model's order.

    That is believed when shuffled groups would hardly ever show the shapes in that order.
    """
    if any(group.size != 1 for group in optimizer.groups):
        return None
    counts = Counter(shape for shape in wanted if shape is not None).values()
    if sum(lgamma(count + 1) for count in counts) - lgamma(sum(counts) + 1) > log(_MAX_COINCIDENCE):
        return None
    return match_in_order(wanted, [range(len(wanted))], shapes)


def _biases_apart(optimizer: Optimizer, wanted: Wanted, weights: list[Weight]) -> Matches | None:
    """Two groups that differ in having decay: all biases without, all else with.

    Shapes alone cannot tell a norm's weight from its bias there.
    """
    groups = optimizer.groups
    if (
        len(groups) != 2
        or len(wanted) != len(weights)
        or bool(groups[0].weight_decay) == bool(groups[1].weight_decay)
    ):
        return None
    matches: Matches = []
    for group, members in zip(groups, optimizer.members, strict=True):
        has_biases = not group.weight_decay
        positions = [at for at, weight in enumerate(weights) if weight.key.endswith("bias") == has_biases]
        if [wanted[slot] for slot in members] != [weights[position].tensor.shape for position in positions]:
            return None
        matches += positions
    return matches


def _agreed(fits: list[list[Weight | None]]) -> list[Weight | None]:
    """Keep a match where every model that fits gives it the same name."""
    if len(fits) == 1:
        return fits[0]
    return [
        first
        if first and all(other and unwrapped(other.key) == unwrapped(first.key) for other in others)
        else None
        for first, *others in zip(*fits, strict=True)
    ]
