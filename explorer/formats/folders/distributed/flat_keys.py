"""Gives a tree back the nesting and the keys that torch.distributed.checkpoint flattened to text."""

from typing import Any

from explorer.core.errors import PastLimit
from explorer.core.messages import tr
from explorer.core.objects import Record
from explorer.core.tree import MAX_DEPTH, MAX_NODES
from explorer.formats.folders.distributed.flat_optimizer import is_flat, nest
from explorer.formats.pickles.names import named


def put_at(root: dict[Any, Any], path: Any, value: Any) -> int:
    """In a path, text is a dict's key and a number is a list's index. Gives how much the lists grew."""
    if not all(type(step) is str or (type(step) is int and step >= 0) for step in path):
        raise ValueError(tr("a path in it is garbled"))
    if len(path) > MAX_DEPTH:
        raise PastLimit(tr("it is nested more than {limit:,} levels deep", limit=MAX_DEPTH))
    container: Any = root
    grown = 0
    for step, following in zip(path, [*path[1:], None], strict=True):
        if type(container) is list:
            missing = max(0, step + 1 - len(container))
            grown += missing
            if grown > MAX_NODES:
                break
            container += [None] * missing
        elif step not in container:
            container[step] = None
        if following is None:
            container[step] = value
        elif container[step] is None:
            container[step] = {} if type(following) is str else []
        container = container[step]
    return grown


def restore(mappings: list[tuple[str, Any]], paths: dict[str, Any]) -> dict[str, bool]:
    """In place. Gives the path of each flattened optimizer, and whether its groups are settled."""
    flat = {}
    for path, mapping in mappings:
        if is_flat(mapping):
            # The index lists values by the rank that wrote them. Only the paths keep the script's order.
            steps = dict.fromkeys(step for one in paths.values() for step in one)
            schedulers = [one for _, one in mappings if isinstance(one, dict) and "last_epoch" in one]
            flat[path] = nest(mapping, {step: at for at, step in enumerate(steps)}, schedulers)
        _restore_numbers(mapping)
        _restore_milestones(mapping)
    return flat


def _restore_numbers(optimizer: Any) -> None:
    """Saving turns every key into text and drops empty dicts; `load_state_dict` needs both back."""
    groups = optimizer.get("param_groups") if type(optimizer) is dict else None
    if type(groups) is list and all(type(one) is dict and type(one.get("params")) is list for one in groups):
        state = optimizer.setdefault("state", {})
        numbers = {str(key): key for one in groups for key in one["params"] if type(key) is int}
        optimizer["state"] = {numbers.get(key, key): value for key, value in state.items()}


def _restore_milestones(scheduler: Any) -> None:
    """MultiStepLR looks its epoch up in a Counter, and would never find it among keys that are text."""
    counts = scheduler.get("milestones") if type(scheduler) is dict and "last_epoch" in scheduler else None
    if type(counts) is dict and all(
        type(key) is str and key.replace(".", "", 1).isdecimal() for key in counts
    ):
        epochs = {float(key) if "." in key else int(key): count for key, count in counts.items()}
        scheduler["milestones"] = Record(named("collections", "Counter"), (epochs,))
