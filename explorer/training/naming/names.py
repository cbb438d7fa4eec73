"""Says which parameter each optimizer slot belongs to. A wrong name is worse than none."""

from collections.abc import Callable, Hashable

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.tensor import Tensor
from explorer.formats.metadata_keys import INFERRED_STATE
from explorer.training.files.companions import companions
from explorer.training.naming.by_shapes import by_shapes, keeps_order
from explorer.training.naming.evidence import Evidence
from explorer.training.naming.results import INFERRED_KEY, Name, Naming, Weight, models_of, naming_of
from explorer.training.naming.twins import equally_likely, unlikeliness
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import copied_optimizers, optimizers
from explorer.training.optimizers.paddle import goes_by_weights_key
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped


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
    found = _in_sorted_weights(checkpoint, optimizer, models) or by_shapes(optimizer, models)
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
    return naming_of(weights, "exact", evidence, models)._replace(misfits=misfits)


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
    return Naming(names, evidence, models_of(weights) or models, misfits)
