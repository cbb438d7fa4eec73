"""What edits change, by parameter and not by field: "57 tensors: lr 7.3e-4 → 7.3e-5"."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import ABSENT, Change, differs
from explorer.core.messages import tr, tr_count
from explorer.core.progress import checking
from explorer.core.tensor import Tensor
from explorer.core.tree import join
from explorer.edits.edited import Edited
from explorer.training.groups.multipliers import NOTE_KEYS, SCRIPT_KEYS
from explorer.training.naming.results import INFERRED_KEY
from explorer.training.optimizers import optim_wrapper
from explorer.training.optimizers.base import LISTS_OF_PARAMETERS, Group, Optimizer
from explorer.training.optimizers.discovery import copied_optimizers, optimizers
from explorer.training.schedulers.base import with_nested
from explorer.training.schedulers.catalog import GROUP_LISTS
from explorer.training.schedulers.discovery import schedulers
from explorer.training.values.plain import describe_plain
from explorer.training.weights.name_table import is_name_table

_NOTES = {*NOTE_KEYS, INFERRED_KEY}
# By setting: those that move with it, and are worth a line only if it stays.
_FOLLOWING = {
    "lr": ("initial_lr", "max_lr", "min_lr", "swa_lr", *SCRIPT_KEYS["lr"]),
    "weight_decay": ("initial_weight_decay", *SCRIPT_KEYS["decay"]),
}
_MAX_STEPS = 4
_NUMBER = re.compile(r"\d+(\.\d+)?(e-?\d+)?")
_DIGITS, _ALL_DIGITS = 3, 15


class _Step(NamedTuple):
    key: str
    old: str
    new: str


def summary(edited: Edited) -> list[str]:
    """A line for each change. The fields that only follow the groups' settings get none."""
    before = {optimizer.path: optimizer for optimizer in optimizers(edited.original)}
    copies = copied_optimizers(edited.checkpoint)
    pairs = [(before[one.path], one) for one in optimizers(edited.checkpoint) if one.path in before]
    lines, told = [], set[str]()
    for old, new in pairs if edited.changes else ():
        settings, state = list(_of_groups(old, new)), list(_of_state(old, new))
        told.update(join(new.path, key) for key in ("param_groups", optim_wrapper.BASE_KEY) if settings)
        told.update(_lists_of_groups(edited.checkpoint) if settings else ())
        told.update(_state_paths(old) if state else ())
        if new not in copies:
            lines += [
                f"{new.path}: {line}" if len(pairs) - len(copies) > 1 else line
                for line in (*settings, *state)
            ]
    return lines + list(_of_others([change for change in edited.changes if not _lies_in(change.path, told)]))


def _lies_in(path: str, places: set[str]) -> bool:
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def _lists_of_groups(checkpoint: Checkpoint) -> Iterator[str]:
    return (join(one.path, name) for one in with_nested(schedulers(checkpoint)) for name in GROUP_LISTS)


def _state_paths(optimizer: Optimizer) -> Iterator[str]:
    yield join(optimizer.path, "state")
    yield from (slot.buffer_path(buffer) for slot in optimizer.slots for buffer in slot.buffer_keys or ())


def _of_groups(old: Optimizer, new: Optimizer) -> Iterator[str]:
    if not new.saves_groups:
        return
    came_from = {slot.key: slot.group for slot in old.slots}
    moves = Counter((came_from.pop(slot.key, None), slot.group) for slot in new.slots)
    steps: Counter[_Step] = Counter()
    for (source, target), count in checking(moves.items()):
        if source is not None:
            steps.update(
                dict.fromkeys(
                    _steps(old.groups[source], new.groups[target], edited_name=old.members == new.members),
                    count,
                )
            )
    for key in sorted({step.key for step in steps}, key=lambda key: (key != "lr", key)):
        yield from _of_setting({step: count for step, count in steps.items() if step.key == key})
    if added := sum(count for (source, _), count in moves.items() if source is None):
        yield tr_count("{count:,} tensor: now trained", "{count:,} tensors: now trained", added)
    if came_from:
        yield tr_count(
            "{count:,} tensor: no longer trained", "{count:,} tensors: no longer trained", len(came_from)
        )
    if len(old.groups) != len(new.groups):
        yield tr("Groups: {old:,} → {new:,}", old=len(old.groups), new=len(new.groups))
    elif any(source != target for source, target in moves):
        yield tr("Parameters move between the groups")


def _of_setting(counts: dict[_Step, int]) -> Iterator[str]:
    """Many new values, as after a layer-wise decay, are told as their range."""
    steps = list(counts)
    if len(steps) > _MAX_STEPS and all(
        _NUMBER.fullmatch(one) for step in steps for one in (step.old, step.new)
    ):
        olds, news = _span([step.old for step in steps]), _span([step.new for step in steps])
        counts = {_Step(steps[0].key, olds, news): sum(counts.values())}
    for step, count in counts.items():
        yield tr_count(
            "{count:,} tensor: {setting} {old} → {new}",
            "{count:,} tensors: {setting} {old} → {new}",
            count,
            setting=step.key,
            old=step.old,
            new=step.new,
        )


def _span(numbers: list[str]) -> str:
    low, high = (text.number(pick(map(float, numbers)), _DIGITS) for pick in (min, max))
    return low if low == high else f"{low} … {high}"


def _steps(old: Group, new: Group, edited_name: bool) -> list[_Step]:
    """A group that was split off is named for its selector, which is no news."""
    was, now = old.settings, new.settings
    changed = [key for key in now if key not in _NOTES and differs(was.get(key, ABSENT), now[key])]
    passed_over = {one for key in changed for one in _FOLLOWING.get(key, ())}
    if not edited_name:
        passed_over.add("name")
    steps = (
        _Step(key, *_spelled_apart(was.get(key, ABSENT), now[key]))
        for key in changed
        if key not in passed_over
    )
    return [step for step in steps if step.old != step.new]


def _of_state(old: Optimizer, new: Optimizer) -> Iterator[str]:
    states = {slot.key: slot.state for slot in new.slots}
    kept = ((slot.state, states[slot.key]) for slot in old.slots if slot.key in states)
    if reset := sum(any(differs(value, now.get(key)) for key, value in was.items()) for was, now in kept):
        yield tr_count(
            "{count:,} tensor: momentum starts afresh", "{count:,} tensors: momentum starts afresh", reset
        )


def _of_others(changes: list[Change]) -> Iterator[str]:
    """A tensor that went under one key and came under another was renamed, as were the lists of names."""
    came = {id(change.new) for change in changes if change.old is ABSENT and isinstance(change.new, Tensor)}
    went = [change for change in changes if change.new is ABSENT and isinstance(change.old, Tensor)]
    renamed = {id(change.old) for change in went} & came
    if dropped := [change.path for change in went if id(change.old) not in renamed]:
        yield tr_count(
            "{count:,} tensor: dropped ({names})",
            "{count:,} tensors: dropped ({names})",
            len(dropped),
            names=text.some(dropped, 2),
        )
    if count := len(went) - len(dropped):
        yield tr_count("{count:,} tensor: renamed", "{count:,} tensors: renamed", count)
    for change in changes:
        is_counted = id(change.new) in renamed or (change.new is ABSENT and isinstance(change.old, Tensor))
        lists_names = any(key in LISTS_OF_PARAMETERS or is_name_table(key) for key in change.path.split("/"))
        if not is_counted and not (went and lists_names):
            yield _of_field(change)


def _of_field(change: Change) -> str:
    if change.new is ABSENT:
        return tr("{path}: dropped", path=change.path)
    old, new = _spelled_apart(change.old, change.new)
    return f"{change.path}: {old} → {new}"


def _spelled_apart(old: Any, new: Any) -> tuple[str, str]:
    """With three digits, if those show the difference."""
    if type(old) is not float or type(new) is not float:
        return describe_plain(old, 1), describe_plain(new, 1)
    digits = next((n for n in range(_DIGITS, _ALL_DIGITS) if f"{old:.{n}g}" != f"{new:.{n}g}"), _DIGITS)
    was, now = text.number(old, digits), text.number(new, digits)
    if old and new and math.isfinite(old + new) and ("e" in was) != ("e" in now):
        return _with_exponent(old, digits), _with_exponent(new, digits)
    return was, now


def _with_exponent(value: float, digits: int) -> str:
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{text.number(float(mantissa), digits)}e{int(exponent)}".removesuffix("e0")
