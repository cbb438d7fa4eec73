"""After edits have divided groups, joins those that nothing tells apart."""

import math
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from explorer.core.tree import SCALARS
from explorer.edits.draft import Draft, OptimizerEdits
from explorer.edits.param_groups.regrouping import (
    GroupMember,
    NewGroup,
    all_members,
    in_model_order,
    present_groups,
    regroup,
)
from explorer.formats.values import number
from explorer.training.groups.multipliers import NOTE_KEYS, start_rate
from explorer.training.naming.results import INFERRED_KEY
from explorer.training.optimizers.base import LISTS_OF_PARAMETERS, Group, Optimizer
from explorer.training.schedulers.base import with_nested
from explorer.training.schedulers.catalog import GROUP_LISTS
from explorer.training.trainers import trainer_of

# These say what is in a group, and nothing of how it is trained.
_ABOUT_MEMBERS = ("name", INFERRED_KEY, *LISTS_OF_PARAMETERS)
_NOT_COMPARED = {*_ABOUT_MEMBERS, *NOTE_KEYS}


def join_alike(draft: Draft, path: str) -> None:
    edits = draft.optimizer_edits[path]
    if not edits.was_divided:
        return
    optimizer = draft.optimizer(path)
    likeness = _Likeness(draft, optimizer)
    alike: dict[Hashable, list[Group]] = defaultdict(list)
    for group in optimizer.groups:
        alike[likeness.of(group)].append(group)
    sets = list(alike.values())
    if not _restore_own_groups(draft, optimizer, sets):
        sets = [groups for groups in sets if groups[0].size]
        if edits.is_layered:
            # A script can then build them without listing them.
            sets.sort(
                key=lambda groups: (start_rate(groups[0]) or 0, groups[0].weight_decay or 0), reverse=True
            )
        _join(draft, optimizer, sets)


def _join(draft: Draft, optimizer: Optimizer, sets: list[list[Group]]) -> None:
    if [groups[0].number for groups in sets] == list(range(len(optimizer.groups))):
        return
    edits, present = draft.edits_of(optimizer), present_groups(draft, optimizer)
    # Such a trainer's script starts from the groups that the trainer builds.
    goes_by_origin = trainer_of(draft.checkpoint).group_hook is not None
    wanted = []
    for groups in sets:
        members = [member for group in groups for member in present[group.number].members]
        if len(groups) > 1 and all(member.key in edits.origins for member in members):
            members.sort(key=lambda member: edits.origins[member.key])
            if not goes_by_origin and _source(edits, members[0]) != _source(edits, members[-1]):
                members = in_model_order(members)
        _share_factor(edits, groups)
        wanted.append(NewGroup(groups[0].number, members))
    regroup(draft, optimizer, wanted)


def _restore_own_groups(draft: Draft, optimizer: Optimizer, sets: list[list[Group]]) -> bool:
    """Where the file's own groups can hold the edits, the script need not change."""
    edits = draft.edits_of(optimizer)
    if edits.set_apart or {slot.key for slot in optimizer.slots} != edits.origins.keys():
        return False
    first_alike = {group.number: groups[0].number for groups in sets for group in groups}
    empty = [group.number for group in optimizer.groups if not group.size]
    likes = [set() if own["params"] else {empty.pop(0) if empty else 0} for own in edits.own_groups]
    for slot in optimizer.slots:
        likes[edits.origins[slot.key][0]].add(first_alike[slot.group])
    if any(len(like) != 1 for like in likes):
        return False
    for groups in sets:
        _share_factor(edits, groups)
    by_key = {member.key: member for member in all_members(draft, optimizer)}
    wanted = [
        NewGroup(like.pop(), [by_key[key] for key in own["params"]])
        for like, own in zip(likes, edits.own_groups, strict=True)
    ]
    for group, own in zip(regroup(draft, optimizer, wanted).groups, edits.own_groups, strict=True):
        for key in _ABOUT_MEMBERS:
            if key in own:
                group.fields[key] = own[key]
            else:
                group.fields.pop(key, None)
    edits.regrouped = edits.was_divided = edits.is_layered = False
    edits.origins.clear()
    draft.refresh()
    return True


def _source(edits: OptimizerEdits, member: GroupMember) -> int:
    return edits.origins[member.key][0]


def _share_factor(edits: OptimizerEdits, groups: list[Group]) -> None:
    """Groups that came to one rate by different factors have moved by no single one."""
    if not all(math.isclose(edits.factor_of(group), edits.factor_of(groups[0])) for group in groups):
        edits.set_factor(groups[0], math.inf)


class _Likeness:
    """Equal for groups that train alike, now and at every later step."""

    def __init__(self, draft: Draft, optimizer: Optimizer) -> None:
        self._edits = draft.edits_of(optimizer)
        schedulers = with_nested(draft.schedulers(optimizer))
        self._lists = [values for scheduler in schedulers for _, values in scheduler.lists(GROUP_LISTS)]
        # A script may give each of its groups a schedule that the file does not hold.
        is_hidden = any(not one.is_known or one.rule == "LambdaLR" for one in schedulers) or (
            not schedulers and any("initial_lr" in group.fields for group in optimizer.groups)
        )
        self._keeps_sources_apart = is_hidden and not trainer_of(draft.checkpoint).group_hook

    def of(self, group: Group) -> Hashable:
        edits = self._edits
        first = next(iter(group.fields["params"]), None)
        if first not in edits.origins:
            return group.number
        source = edits.origins[first][0]
        name = (
            edits.own_groups[source].get("name")
            if group.name in edits.given_names
            else group.fields.get("name")
        )
        settings = {key: value for key, value in group.fields.items() if key not in _NOT_COMPARED}
        scheduled = [values[group.number] for values in self._lists if group.number < len(values)]
        return (
            edits.set_apart.get(first),
            source if self._keeps_sources_apart else None,
            _comparable([name, settings, scheduled], source),
        )


def _comparable(value: Any, source: int, levels: int = 6) -> Hashable:
    """Numbers lose the noise of their arithmetic. An object is only known to equal its own copies."""
    if type(value) is not int and (held := number(value)) is not None:
        return f"{held:.11g}"
    if type(value) in SCALARS:
        return str(value) if type(value) is int else (value,)
    if levels and isinstance(value, dict):
        return frozenset((key, _comparable(item, source, levels - 1)) for key, item in value.items())
    if levels and isinstance(value, list | tuple):
        return tuple(_comparable(item, source, levels - 1) for item in value)
    return source
