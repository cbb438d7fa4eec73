"""The optimizer's state_dict as one process would have saved it, from the ranks' shares."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from explorer.core.source import MemorySource
from explorer.core.tensor import StoredTensor
from explorer.core.tree import SCALARS
from explorer.formats.folders.deepspeed.flats import Flat, bytes_of
from explorer.formats.folders.deepspeed.save import Save
from explorer.formats.folders.deepspeed.shares import Share
from explorer.formats.values import number


class Gathered(NamedTuple):
    state_dict: dict[str, Any]
    # The keys of state that has no value for each element, and so cannot be cut into parameters.
    uncut: list[str]


def gather_optimizer(save: Save) -> Gathered:
    state: dict[int, dict[Any, Any]] = {}
    groups, count = [], 0
    uncut = _uncut_keys(save)
    for group in save.shares[0].groups:
        names = _in_scripts_order(
            [one.name for at in group["params"] for one in save.flats[at].parameters], save
        )
        ids = dict(zip(names, range(count, count + len(names)), strict=True))
        count += len(names)
        groups.append({**group, "params": list(ids.values()), "param_names": names})
        for at in () if uncut else group["params"]:
            for name, own in _states(save.flats[at], save.shares, at, group).items():
                state[ids[name]] = own
    return Gathered({"state": dict(sorted(state.items())), "param_groups": groups}, uncut)


def is_per_element(key: Any, value: Any) -> bool:
    """As opposed to a count or a factor, which a flat has one of."""
    is_single = type(value) in SCALARS or (isinstance(value, StoredTensor) and value.shape == ())
    return not is_single and not (key == "step" and number(value) is not None)


def _uncut_keys(save: Save) -> list[str]:
    found = (
        str(key)
        for at, flat in enumerate(save.flats)
        for key, value in save.shares[0].state.get(at, {}).items()
        if is_per_element(key, value) and flat.misfit([one.state[at][key] for one in save.shares]) is not None
    )
    return list(dict.fromkeys(found))


def _states(flat: Flat, shares: Sequence[Share], at: int, group: dict[Any, Any]) -> dict[str, dict[Any, Any]]:
    saved = shares[0].state.get(at)
    if not saved:
        return {}
    # torch wants each parameter's own count, and some of DeepSpeed's optimizers keep one for the group.
    counts = {"step": group["step"]} if "step" in group and "step" not in saved else {}
    states: dict[str, dict[Any, Any]] = {one.name: {} for one in flat.parameters}
    for key, value in (counts | saved).items():
        if is_per_element(key, value):
            values = flat.gather([share.state[at][key] for share in shares])
        else:
            values = _copies(value, list(states))
        for name, state in states.items():
            state[key] = values[name]
    return states


def _copies(value: Any, names: list[str]) -> dict[str, Any]:
    """torch counts steps in place, so parameters that shared a tensor would count each other's."""
    if not isinstance(value, StoredTensor):
        return dict.fromkeys(names, value)
    source = MemorySource(bytes(bytes_of(value).read(0, value.nbytes)))
    value.verify()
    return {name: StoredTensor.over(source, value.dtype, value.shape) for name in names}


def _in_scripts_order(names: list[str], save: Save) -> list[str]:
    """round_robin_gradients deals a group's parameters out to the ranks, and lists them rank by rank."""
    is_dealt = (
        save.zero_config.get("round_robin_gradients") is True and "loss_scaler" in save.shares[0].wrapper
    )
    if not is_dealt or save.is_stage_3:
        return names
    # Some versions ignore the setting at stage 1.
    members = set(names)
    in_models_order = [key for key in save.saved["module"] if key in members]
    if save.zero_config.get("stage") == 1 and names == in_models_order:
        return names
    dealt = sorted(range(len(names)), key=lambda position: position % save.ranks)
    return [name for _, name in sorted(zip(dealt, names, strict=True))]
