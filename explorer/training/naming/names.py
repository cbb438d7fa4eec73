"""Says which parameter each optimizer slot belongs to. A wrong name is worse than none."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import groupby, pairwise, permutations
from math import lgamma, log
from typing import Literal, NamedTuple

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.messages import tr
from explorer.core.shapes import Shape
from explorer.core.tensor import Tensor
from explorer.formats.metadata_keys import INFERRED_STATE
from explorer.training.files.companions import companions
from explorer.training.naming.evidence import Evidence, evidence_in_words
from explorer.training.naming.matching import Matches, Wanted, match_in_order, match_unordered
from explorer.training.naming.twins import equally_likely, unlikeliness
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import copied_optimizers, optimizers
from explorer.training.optimizers.paddle import goes_by_weights_key
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

_MAX_JOINED_MODELS = 3
_MAX_COINCIDENCE = 0.01
# Marks a group whose param_names we wrote from inferred names, so that saving makes them no surer.
INFERRED_KEY = "param_names_inferred"
MAX_CANDIDATES_LISTED = 64
INFERRED_NOTE = tr(
    "This rests on parameter names that were inferred from shapes and the model's order. They are wrong if "
    "the script gave the optimizer layers of equal shape in another order."
)


class Weight(NamedTuple):
    model: StateDict
    key: str

    @property
    def tensor(self) -> Tensor:
        return self.model.tensors[self.key]

    @property
    def path(self) -> str:
        return self.model.path_of(self.key)


class Name(NamedTuple):
    text: str
    certainty: Literal["exact", "inferred"]
    weight: Weight | None


class Naming(NamedTuple):
    """A name or None for each of an optimizer's slots, and what they rest on."""

    names: list[Name | None]
    # An `Evidence`, or what a converted file has stored as one. People are shown `evidence`.
    basis: str
    # The models that the optimizer may train.
    models: list[StateDict]
    # By slot: a weight that is known to be its own, though their shapes differ.
    misfits: Mapping[int, Weight] = {}
    # The models that were tried, when the state fits none of them.
    unmatched: Sequence[StateDict] = ()
    # Other models with the same names and shapes, where nothing shows which of them the optimizer trains.
    twins: Sequence[StateDict] = ()
    # By slot without a name: the names of which it has one, where that much is known.
    candidates: Mapping[int, tuple[str, ...]] = {}

    @property
    def evidence(self) -> str:
        return evidence_in_words(self.basis)

    @property
    def is_inferred(self) -> bool:
        return bool(self.candidates) or any(name and name.certainty == "inferred" for name in self.names)

    @property
    def complete(self) -> bool:
        return None not in self.names

    def open_choices(self) -> list[tuple[str, ...]]:
        """The values of `candidates`. Thousands of slots may share a long one, which is listed once."""
        return list({id(names): names for names in self.candidates.values()}.values())

    def stacked(self) -> dict[str, list[Weight]]:
        """By name: the parameters that the file has as a weight for each expert."""
        names = {name.text for name in self.names if name and not name.weight}
        names.update(*self.open_choices())
        if not names:
            return {}
        from explorer.training.naming.experts import stacks

        return {
            name: [Weight(model, key) for key in keys]
            for model in self.models
            for name, keys in stacks(model.parameters).items()
            if name in names
        }

    def unclaimed(self) -> list[Weight]:
        """Weights that no slot is known to hold."""
        claimed = {name.weight.key for name in self.names if name and name.weight}
        claimed.update(weight.key for weights in self.stacked().values() for weight in weights)
        return [
            Weight(model, key)
            for model in self.models or self.unmatched
            for key in model.parameters
            if key not in claimed
        ]


@per_checkpoint
def namings(checkpoint: Checkpoint) -> dict[Optimizer, Naming]:
    if not optimizers(checkpoint):
        return {}
    models = [model for part in (checkpoint, *companions(checkpoint).opened) for model in state_dicts(part)]
    found = {optimizer: _name(checkpoint, optimizer, models) for optimizer in optimizers(checkpoint)}
    for optimizer, naming in found.items():
        if stored := checkpoint.metadata_at(optimizer.path).get(INFERRED_STATE):
            names = [name._replace(certainty="inferred") if name else None for name in naming.names]
            found[optimizer] = naming._replace(names=names, basis=stored)
    originals = copied_optimizers(checkpoint)

    def trained_by_others(optimizer: Optimizer) -> list[StateDict]:
        itself = originals.get(optimizer, optimizer)
        others = (naming for one, naming in found.items() if originals.get(one, one) is not itself)
        return [model for naming in others if any(naming.names) for model in naming.models]

    return {
        optimizer: _apart_from(trained_by_others(optimizer), optimizer, naming)
        for optimizer, naming in found.items()
    }


def _apart_from(taken: list[StateDict], optimizer: Optimizer, naming: Naming) -> Naming:
    """An optimizer with nothing to show for a model that another one trains may be an unsaved model's."""
    if not taken:
        return naming
    inferred = all(name is None or name.certainty == "inferred" for name in naming.names)
    if inferred and all(slot.shape is None for slot in optimizer.slots) and set(naming.models) & set(taken):
        return Naming([None] * len(naming.names), Evidence.NO_STATE, [])
    return naming._replace(unmatched=[model for model in naming.unmatched if model not in taken])


@per_checkpoint
def buffer_owners(checkpoint: Checkpoint) -> dict[str, str]:
    """The parameter's name for the path of each optimizer buffer that has one."""
    return {
        slot.buffer_path(buffer): name.text
        for optimizer, naming in namings(checkpoint).items()
        for slot, name in zip(optimizer.slots, naming.names, strict=True)
        if name
        for buffer in slot.state
    }


def _name(checkpoint: Checkpoint, optimizer: Optimizer, models: list[StateDict]) -> Naming:
    models = sorted(models, key=lambda model: unlikeliness(optimizer, model))
    if optimizer.keys_are_internal_names:
        from explorer.training.weights.state_keys import state_keys

        keys = {slot.key for slot in optimizer.slots}
        by_own_keys = any(map(goes_by_weights_key, optimizer.slots))
        evidence = Evidence.SAVED_NAMES if by_own_keys else Evidence.NAME_TABLE
        return _by_key(optimizer, models, evidence, lambda model: _inverted(state_keys(model, keys)))
    if stated := _stated_names(optimizer):
        return _with_twins(optimizer, _by_stated_names(optimizer, stated, models), models)
    if any(isinstance(slot.key, Tensor) for slot in optimizer.slots):
        shared = _by_key(optimizer, models, Evidence.SHARED_STORAGE, lambda model: model.identities)
        if any(shared.names):
            return shared
    found = _in_sorted_weights(checkpoint, optimizer, models) or _by_shapes(optimizer, models)
    return _with_twins(optimizer, found, models)


def _in_sorted_weights(
    checkpoint: Checkpoint, optimizer: Optimizer, models: list[StateDict]
) -> Naming | None:
    if not models or any(map(keeps_order, models)):
        return None
    from explorer.training.naming.sorted_keys import fit_sorted

    fit = fit_sorted(checkpoint, optimizer, models)
    if fit is None:
        return None
    model = fit.models[0]
    names = [
        Name(keys[0], "inferred", Weight(model, keys[0]) if keys[0] in model.tensors else None)
        if len(keys) == 1
        else None
        for keys in fit.candidates
    ]
    candidates = {position: keys for position, keys in enumerate(fit.candidates) if len(keys) > 1}
    own_models = fit.models if candidates and not any(names) else [model]
    return Naming(names, fit.evidence, own_models, candidates=candidates)


def _with_twins(optimizer: Optimizer, naming: Naming, models: list[StateDict]) -> Naming:
    if len(naming.models) != 1 or not any(naming.names):
        return naming
    (own,) = naming.models
    return naming._replace(twins=equally_likely(optimizer, own, models))


def _inverted(names: dict[str, str]) -> dict[Hashable, str]:
    return {internal: key for key, internal in reversed(names.items())}


def _by_key(
    optimizer: Optimizer,
    models: list[StateDict],
    evidence: Evidence,
    keys_of: Callable[[StateDict], dict[Hashable, str]],
) -> Naming:
    known = {key: Weight(model, name) for model in reversed(models) for key, name in keys_of(model).items()}
    found = [
        known.get(slot.key.identity if isinstance(slot.key, Tensor) else str(slot.key))
        for slot in optimizer.slots
    ]
    weights, misfits = _fitting(optimizer, found)
    if not any(weights):
        evidence = Evidence.NO_INTERNAL_NAMES
    return _named(weights, "exact", evidence, models)._replace(misfits=misfits)


def _fitting(
    optimizer: Optimizer, found: list[Weight | None]
) -> tuple[list[Weight | None], dict[int, Weight]]:
    misfits = {
        position: weight
        for position, (slot, weight) in enumerate(zip(optimizer.slots, found, strict=True))
        if weight and slot.shape not in (None, weight.tensor.shape)
    }
    return [None if position in misfits else weight for position, weight in enumerate(found)], misfits


def _stated_names(optimizer: Optimizer) -> list[str]:
    names: list[object] = []
    for group in optimizer.groups:
        listed = group.fields.get("param_names", group.fields["params"])
        if not isinstance(listed, list | tuple) or len(listed) != group.size:
            return []
        names += listed
    texts = [name for name in names if type(name) is str]
    return texts if len(texts) == len(names) else []


def _by_stated_names(optimizer: Optimizer, stated: list[str], models: list[StateDict]) -> Naming:
    def weights_in(model: StateDict) -> tuple[list[Weight | None], dict[int, Weight]]:
        keys = {**{unwrapped(key): key for key in model.tensors}, **{key: key for key in model.tensors}}
        found = [keys.get(name) or keys.get(unwrapped(name)) for name in stated]
        return _fitting(optimizer, [Weight(model, key) if key else None for key in found])

    nothing = _fitting(optimizer, [None] * len(stated))
    weights, misfits = min(map(weights_in, models), key=lambda fit: fit[0].count(None), default=nothing)
    inferred = {group.number for group in optimizer.groups if group.fields.get(INFERRED_KEY) is True}
    names: list[Name | None] = [
        Name(name, "inferred" if slot.group in inferred else "exact", weight)
        for slot, name, weight in zip(optimizer.slots, stated, weights, strict=True)
    ]
    evidence = Evidence.INFERRED_EARLIER if inferred else Evidence.SAVED_NAMES
    return Naming(names, evidence, _models_of(weights) or models, misfits)


def _by_shapes(optimizer: Optimizer, models: list[StateDict]) -> Naming:
    wanted = [slot.shape for slot in optimizer.slots]
    has_shapes = any(shape is not None for shape in wanted)
    by_order = Evidence.SHAPES_AND_ORDER if has_shapes else Evidence.ORDER
    singles = [(model,) for model in models]
    for ordered, evidence in ((True, by_order), (False, Evidence.UNIQUE_SHAPES)):
        for choices in (singles, _combinations(models)):
            tried = (_fit(optimizer, wanted, choice, ordered) for choice in choices)
            if fits := [fit for fit in tried if fit is not None]:
                fitting_models = _models_of([weight for fit in fits for weight in fit])
                return _named(_agreed(fits), "inferred", evidence, fitting_models or models)
    if fits := [fit for model in models if (fit := _fit_with_outsiders(optimizer, wanted, model))]:
        return _named(_agreed(fits), "inferred", Evidence.WITH_OUTSIDERS, models)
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


def _models_of(weights: Sequence[Weight | None]) -> list[StateDict]:
    return list(dict.fromkeys(weight.model for weight in weights if weight))


def _named(
    weights: list[Weight | None],
    certainty: Literal["exact", "inferred"],
    evidence: Evidence,
    models: list[StateDict],
) -> Naming:
    uses = Counter(weight.key for weight in weights if weight)
    names = [
        Name(weight.key if uses[weight.key] == 1 else weight.path, certainty, weight) if weight else None
        for weight in weights
    ]
    return Naming(names, evidence, _models_of(weights) or models)
