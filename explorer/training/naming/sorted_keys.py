"""Which weights each slot may be, in a folder of the Trainer or accelerate, where the keys are sorted."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.shapes import Shape
from explorer.formats.folders.trainer_files import ACCELERATE_OPTIMIZER, TRAINER_OPTIMIZER, TRAINER_STATE
from explorer.training.files.companions import companions
from explorer.training.naming import architectures
from explorer.training.naming.architectures import Architecture
from explorer.training.naming.arrangements import Block, Leaf, TooManyWays, possible_weights
from explorer.training.naming.evidence import Evidence
from explorer.training.naming.experts import as_trained
from explorer.training.naming.matching import Wanted, match_in_order
from explorer.training.naming.model_order import ModelOrder, Part
from explorer.training.naming.modules import Module, module_tree
from explorer.training.optimizers.base import CANDIDATES_KEY, Group, Optimizer
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG, settings_in
from explorer.training.weights.state_dict import StateDict

_PEFT_PREFIX = "base_model.model."
_NORM_WEIGHT = re.compile(r"(norm|(^|[._])ln)[^.]*\.weight$")

# From a weight's key and shape, the numbers of the groups that it may be in.
_Split = Callable[[str, Shape], tuple[int, ...]]


class Fit(NamedTuple):
    # For each slot, the keys that it may be.
    candidates: list[tuple[str, ...]]
    evidence: Evidence
    models: list[StateDict]


def fit_sorted(checkpoint: Checkpoint, optimizer: Optimizer, models: list[StateDict]) -> Fit | None:
    """None in other folders, and if the slots fit no model in any order that it may have."""
    if noted := _as_noted(optimizer, models):
        return noted
    files = {part.name for one in (checkpoint, *companions(checkpoint).opened) for part in one.parts_or_whole}
    by_trainer = TRAINER_STATE in files or (
        TRAINER_OPTIMIZER in files and any(settings_in(checkpoint, name) for name in (CONFIG, ADAPTER_CONFIG))
    )
    if not by_trainer and ACCELERATE_OPTIMIZER not in files:
        return None
    fits = [fit for model in models if (fit := fit_model(checkpoint, optimizer, model, by_trainer))]
    if len(fits) < 2:
        return next(iter(fits), None)
    candidates = [_united(keys) for keys in zip(*(fit.candidates for fit in fits), strict=True)]
    return Fit(candidates, fits[0].evidence, [fit.models[0] for fit in fits])


def noted_candidates(group: Group) -> list[tuple[str, ...]]:
    """What an edit has noted in the group. Nothing if that does not have the form in which it is written."""
    listed = group.fields.get(CANDIDATES_KEY)
    if not isinstance(listed, list) or len(listed) != group.size:
        return []
    return listed if all(type(keys) is tuple and set(map(type, keys)) <= {str} for keys in listed) else []


def _as_noted(optimizer: Optimizer, models: list[StateDict]) -> Fit | None:
    """Once an edit has regrouped the slots, their order shows less than it did."""
    noted = [keys for group in optimizer.groups for keys in noted_candidates(group)]
    if not noted or len(noted) != len(optimizer.slots):
        return None
    wanted = [slot.shape for slot in optimizer.slots]
    for model in models:
        shapes = _trained_shapes(model, wanted)
        candidates = [keys or others for keys, others in zip(noted, _by_shape(wanted, shapes), strict=True)]
        if all(candidates) and all(key in shapes for keys in noted for key in keys):
            return Fit(candidates, Evidence.INFERRED_EARLIER, [model])
    return None


def fit_model(checkpoint: Checkpoint, optimizer: Optimizer, model: StateDict, by_trainer: bool) -> Fit | None:
    wanted = [slot.shape for slot in optimizer.slots]
    shapes = _trained_shapes(model, wanted)
    tree = module_tree(shapes, _PEFT_PREFIX)
    if not tree or not wanted:
        return None
    fit = None
    for architecture in _architectures(checkpoint, tree, shapes, by_trainer):
        found = _search(optimizer, wanted, shapes, tree, architecture)
        if found is None:
            break
        fit = Fit(*found, [model])
        if fit.evidence == Evidence.UNIQUE_SHAPES:
            continue
        if not by_trainer and len(optimizer.groups) > 1:
            fit = fit._replace(candidates=_or_alphabetical(optimizer, wanted, shapes, fit.candidates))
        fit = _by_moments(optimizer, model, fit)
        if all(len(keys) == 1 for keys in fit.candidates):
            break
    return fit


def _trained_shapes(model: StateDict, wanted: Wanted) -> dict[str, Shape]:
    return as_trained({key: tensor.shape for key, tensor in model.parameters.items()}, set(wanted))


def _architectures(
    checkpoint: Checkpoint, tree: Module, keys: Iterable[str], by_trainer: bool
) -> Iterator[Architecture]:
    """What to take the model for. A later one is tried only while some names are open."""
    config = settings_in(checkpoint, CONFIG)
    if config:
        yield Architecture(architectures.types_in_config(config, tree), config)
    elif any(key.startswith(_PEFT_PREFIX) for key in keys):
        fitting = architectures.types_with_at_least(tree)
        named = architectures.types_named_by_adapter(settings_in(checkpoint, ADAPTER_CONFIG), fitting)
        # The keys of an adapter show little of its base, so what holds for any model comes first.
        yield Architecture(named or frozenset(), {})
        if named is None and fitting:
            yield Architecture(fitting, {})
    else:
        # The Trainer saves a config for every model of transformers, and accelerate for none.
        yield Architecture(frozenset() if by_trainer else architectures.types_with_layers(tree), {})


def _by_moments(optimizer: Optimizer, model: StateDict, fit: Fit) -> Fit:
    if not any(len(keys) > 1 and ".lora_B." in keys[0] for keys in fit.candidates):
        return fit
    from explorer.training.naming.lora_moments import narrowed

    fewer = narrowed(optimizer, model, fit.candidates)
    return fit if fewer == fit.candidates else fit._replace(candidates=fewer, evidence=Evidence.MOMENTS)


def _search(
    optimizer: Optimizer,
    wanted: Wanted,
    shapes: Mapping[str, Shape],
    tree: Module,
    architecture: Architecture,
) -> tuple[list[tuple[str, ...]], Evidence] | None:
    """An assumption is given up for the whole model if the shapes contradict it anywhere."""
    for trusts_roles in (True, False) if architecture.model_types else (False,):
        order = ModelOrder(architecture, trusts_roles)
        for split in _splits(optimizer, Counter(shapes.values()) - Counter(filter(None, wanted))):
            leaves = _leaves(optimizer, wanted, shapes, split)
            part = order.arranged(tree, leaves) if leaves else None
            try:
                found = _candidates(optimizer, wanted, part) if part else None
            except TooManyWays:
                return _by_shape(wanted, shapes), Evidence.UNIQUE_SHAPES
            if found:
                return found, Evidence.ARCHITECTURE if trusts_roles else Evidence.BLOCKS
    return None


def _splits(optimizer: Optimizer, spare: Container[Shape]) -> Iterator[_Split]:
    """Ways in which the weights may have been dealt to the groups, the most definite first."""
    groups = optimizer.groups
    every = tuple(range(len(groups)))
    if len(groups) == 2 and not all(group.weight_decay for group in groups):
        decayed, exempt = ((1,), (0,)) if groups[1].weight_decay else ((0,), (1,))

        def as_the_trainer(key: str, shape: Shape) -> tuple[int, ...]:
            key = key.lower()
            if "bias" in key:
                return exempt
            if len(shape) > 1 and "norm" not in key:
                return decayed
            # Norms go by their class too, which is not saved, and versions differ. A wrong guess shows,
            # unless an untrained weight can take the norm's place.
            return exempt if shape not in spare and _NORM_WEIGHT.search(key) else every

        yield as_the_trainer
        yield lambda key, _: exempt if key.endswith("bias") else every
    yield lambda *_: every


def _leaves(
    optimizer: Optimizer, wanted: Wanted, shapes: Mapping[str, Shape], split: _Split
) -> dict[str, Leaf] | None:
    """The weights that some slot may be. None if they are too few for the slots."""
    slots = Counter((slot.group, shape) for slot, shape in zip(optimizer.slots, wanted, strict=True))
    kinds = {key: (shape, split(key, shape)) for key, shape in shapes.items()}
    offered: Counter[tuple[int, Shape | None]] = Counter()
    usable, spare = {}, Counter[Shape | None]()
    for (shape, groups), count in Counter(kinds.values()).items():
        if fitting := tuple(group for group in groups if slots[group, shape] or slots[group, None]):
            usable[shape, groups] = fitting
            spare[shape] += count
            offered.update({(group, one): count for group in fitting for one in (shape, None)})
    if slots - offered:
        return None
    spare.subtract(wanted)
    leaves = {kind: Leaf(kind[0], groups, spare[kind[0]] > 0) for kind, groups in usable.items()}
    return {key: leaves[kind] for key, kind in kinds.items() if kind in leaves}


def _candidates(optimizer: Optimizer, wanted: Wanted, part: Part) -> list[tuple[str, ...]] | None:
    node, keys = part
    block = node if isinstance(node, Block) else Block((node,), None, 1)
    possible = possible_weights(block, wanted, optimizer.members)
    if possible is None:
        return None
    return [
        keys[min(leaves)] if len(leaves) == 1 else _united([keys[leaf] for leaf in sorted(leaves)])
        for leaves in possible
    ]


def _united(candidates: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for keys in candidates for key in keys))


def _by_shape(wanted: Wanted, shapes: Mapping[str, Shape]) -> list[tuple[str, ...]]:
    keys: dict[Shape | None, list[str]] = defaultdict(list, {None: list(shapes)})
    for key, shape in shapes.items():
        keys[shape].append(key)
    shared = {shape: tuple(keys[shape]) for shape in set(wanted)}
    return [shared[shape] for shape in wanted]


def _or_alphabetical(
    optimizer: Optimizer, wanted: Wanted, shapes: Mapping[str, Shape], candidates: list[tuple[str, ...]]
) -> list[tuple[str, ...]]:
    """Some scripts list each group alphabetically. If that fits too, it may be what this one did."""
    keys = sorted(shapes)
    matches = match_in_order(wanted, optimizer.members, [shapes[key] for key in keys])
    if matches is None:
        return candidates
    return [
        ours if match is None else _united([ours, (keys[match],)])
        for ours, match in zip(candidates, matches, strict=True)
    ]
