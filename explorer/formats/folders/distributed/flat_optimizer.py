"""An optimizer saved with `flatten_optimizer_state_dict`: `state.NAME.step`, `param_groups.NAME.lr`.

Such a save has each parameter's settings, but not which parameters formed a group.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations, groupby, pairwise
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.core.objects import fields_of
from explorer.core.tree import SCALARS, clone
from explorer.formats.values import describe, number

Fields = dict[Any, Any]
# The names of each group's parameters.
Grouping = list[list[str]]

GROUPS_PREFIX = "param_groups."
_STATE_PREFIX = "state."
# A scheduler's list with a rate for each group, and the groups' own key for that rate.
_RATE_LISTS = {"base_lrs": "initial_lr", "_last_lr": "lr"}
UNSETTLED = tr(
    "Some groups of the flattened optimizer have the same settings, and the save does not say where one "
    "ends. Their parameters are listed under the first, and the others are shown empty."
)


def is_optimizer(fields: Any) -> bool:
    """Whether this is an ordinary state_dict of one, whose parameters go by position or by name."""
    groups = fields.get("param_groups") if isinstance(fields, dict) else None
    if type(groups) is not list or not isinstance(fields.get("state", {}), dict):
        return False
    lists = [group.get("params") if isinstance(group, dict) else None for group in groups]
    return all(type(keys) is list and {str, int}.issuperset(map(type, keys)) for keys in lists)


def is_flat(fields: Any) -> bool:
    if type(fields) is not dict or "param_groups" in fields or "state" in fields:
        return False
    return any(type(key) is str and key.startswith(GROUPS_PREFIX) and key.endswith(".lr") for key in fields)


def nest(fields: Fields, order: Mapping[str, int], schedulers: Sequence[Fields]) -> bool:
    """Turns `fields` into an ordinary optimizer's. Returns whether its groups are settled.

    `order` has the place of each key, the weights' too, in the dicts that the script saved.
    """
    keys = sorted((key for key in fields if type(key) is str), key=lambda key: order.get(key, len(order)))
    settings: dict[str, Fields] = {}
    for key in keys:
        name, _, setting = key.removeprefix(GROUPS_PREFIX).rpartition(".")
        if key.startswith(GROUPS_PREFIX) and name:
            settings.setdefault(name, {})[setting] = fields.pop(key)
    state: dict[str, Fields] = {}
    for key in (key for key in keys if key.startswith(_STATE_PREFIX)):
        name = rest = key.removeprefix(_STATE_PREFIX)
        # The state of Shampoo and its like is nested, so a buffer's name may have dots too.
        while (name := name.rpartition(".")[0]) and name not in settings:
            pass
        if name:
            state.setdefault(name, {})[rest[len(name) + 1 :]] = fields.pop(key)
    groups, is_settled = _groups(settings, order, schedulers)
    fields.update(state=state, param_groups=groups)
    return is_settled


def flattened(fields: Fields) -> Fields:
    """The reverse of `nest`, as a new dict."""
    flat = {key: value for key, value in fields.items() if key not in ("state", "param_groups")}
    for name, buffers in fields.get("state", {}).items():
        flat |= {f"{_STATE_PREFIX}{name}.{key}": value for key, value in (fields_of(buffers) or {}).items()}
    for group in fields.get("param_groups", ()):
        for name in group.get("params", ()):
            flat |= {f"{GROUPS_PREFIX}{name}.{key}": value for key, value in group.items() if key != "params"}
    return flat


def flattened_as_in(other: Checkpoint, checkpoint: Checkpoint) -> Checkpoint:
    """For a comparison with a single file, such as dcp_to_torch_save's, whose optimizers are still flat."""
    flat = [path for path, fields in other.index.mappings if is_flat(fields)]
    if not flat:
        return checkpoint
    nested = {id(one) for path, one in checkpoint.index.mappings if path in flat and is_optimizer(one)}
    return checkpoint.with_root(
        clone(checkpoint.root, lambda one: flattened(one) if id(one) in nested else None)
    )


def _groups(
    settings: dict[str, Fields], order: Mapping[str, int], schedulers: Sequence[Fields]
) -> tuple[list[Fields], bool]:
    """The parameters are saved group by group, and a scheduler has a rate for each group."""
    kinds = {name: _signature(own) for name, own in settings.items()}
    runs = [list(names) for _, names in groupby(settings, kinds.get)]
    # The stages of a pipeline each list all groups again.
    alike: dict[Hashable, list[str]] = {}
    for name, kind in kinds.items():
        alike.setdefault(kind, []).append(name)
    merged = list(alike.values())

    def built(grouping: Grouping) -> list[Fields]:
        return [{**settings[names[0]], "params": names} for names in grouping]

    lists = [
        (key, [number(rate) for rate in scheduler[listed]])
        for listed, key in _RATE_LISTS.items()
        for scheduler in schedulers
        if type(scheduler.get(listed)) is list
    ]
    for key, rates in lists:
        for grouping in (runs, _split_where_order_restarts(runs, order), merged):
            if [number(settings[names[0]].get(key)) for names in grouping] == rates:
                return built(grouping), True
    for key, rates in lists:
        if padded := _padded(built(merged), key, rates):
            return padded, False
    return built(runs if any(len(rates) == len(runs) for _, rates in lists) else merged), True


def _split_where_order_restarts(runs: Grouping, order: Mapping[str, int]) -> Grouping:
    """Within a group, parameters nearly always follow the model's order."""
    groups: Grouping = []
    for run in runs:
        groups.append(run[:1])
        for last, name in pairwise(run):
            if last in order and name in order and order[name] < order[last]:
                groups.append([])
            groups[-1].append(name)
    return groups


def _padded(groups: list[Fields], key: str, rates: list[float | None]) -> list[Fields] | None:
    """With an empty group for each that only the scheduler shows, so that its lists line up."""
    own = [number(group.get(key)) for group in groups]
    if set(own) != set(rates) or not Counter(own) <= Counter(rates):
        return None
    padded, seen = [], Counter[float | None]()
    for rate in rates:
        fitting = [group for group, its in zip(groups, own, strict=True) if its == rate]
        padded.append(fitting[seen[rate]] if seen[rate] < len(fitting) else {**fitting[-1], "params": []})
        seen[rate] += 1
    return padded


def require_alike_changed_alike(old: list[Fields], new: list[Fields]) -> None:
    """Where the groups are not settled, an edit must not depend on which parameter is in which."""
    for (a, new_a), (b, new_b) in combinations(zip(old, new, strict=True), 2):
        keys = [key for key in new_a if key != "params"] if _signature(a) == _signature(b) else ["lr"]
        were_alike = _signature(a.get("lr")) == _signature(b.get("lr"))
        if were_alike and any(_signature(new_a.get(key)) != _signature(new_b.get(key)) for key in keys):
            raise Refused(sentences(UNSETTLED, tr("So those groups can only be edited together.")))


def _signature(value: Any) -> Hashable:
    if (fields := fields_of(value)) is not None:
        return frozenset((key, _signature(one)) for key, one in fields.items() if key != "params")
    if type(value) in (list, tuple):
        return tuple(map(_signature, value))
    held = number(value)
    return (
        repr(value if held is None else held)
        if held is not None or type(value) in SCALARS
        else describe(value)
    )
