"""Edits that change which parameters are in which group. State and scheduler lists follow."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from explorer.core import text
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Refused
from explorer.core.tensor import StoredTensor
from explorer.core.tree import clone
from explorer.edits import bases
from explorer.edits.draft import Draft, Edit
from explorer.edits.selection import name_matcher, whole_groups
from explorer.edits.state import fresh_adagrad_state
from explorer.training.groups.multipliers import OUR_KEYS
from explorer.training.naming.names import INFERRED_KEY, INFERRED_NOTE, Name
from explorer.training.optimizers.finding import LISTS_OF_PARAMETERS, MMENGINE_BASE, Group, Optimizer
from explorer.training.schedulers.finding import GROUP_LISTS
from explorer.training.trainers import trainer_of


class _Member(NamedTuple):
    key: Any
    name: Name | None


class _NewGroup(NamedTuple):
    # The group whose settings it takes.
    like: int
    members: list[_Member]
    name: str | None = None


def _members(draft: Draft, optimizer: Optimizer) -> list[_Member]:
    if optimizer.framework == "paddle":
        raise Refused("A Paddle file holds no groups; they exist only in the training script.")
    if optimizer.kind == "LBFGS":
        raise Refused("LBFGS works on a single group, so its parameters cannot be regrouped.")
    names = draft.naming(optimizer).names
    return [_Member(slot.key, name) for slot, name in zip(optimizer.slots, names, strict=True)]


def _as_they_are(draft: Draft, optimizer: Optimizer) -> list[_NewGroup]:
    members = _members(draft, optimizer)
    return [
        _NewGroup(number, members[part.start : part.stop]) for number, part in enumerate(optimizer.members)
    ]


def _in_model_order(members: list[_Member]) -> list[_Member]:
    weights = [member.name.weight for member in members if member.name and member.name.weight]
    if len(weights) < len(members) or len({weight.model for weight in weights}) != 1:
        return members
    order = {key: position for position, key in enumerate(weights[0].model.tensors)}
    return [
        member
        for _, member in sorted(zip(weights, members, strict=True), key=lambda pair: order[pair[0].key])
    ]


def _regroup(draft: Draft, optimizer: Optimizer, wanted: list[_NewGroup]) -> None:
    tuning, stages = draft.tuning(optimizer), draft.stages(optimizer)
    multipliers = {setting: bases.current(draft, optimizer, setting).factors for setting in OUR_KEYS}
    if not tuning.regrouped:
        tuning.regrouped = True
        for group in optimizer.groups:
            tuning.origins.update({key: (group.number, at) for at, key in enumerate(group.fields["params"])})
    # The new script builds its groups by these names, and shapes alone might no longer settle them.
    keep_names = all(member.name for new in wanted for member in new.members)
    built, factors = [], {}
    for new in wanted:
        like = optimizer.groups[new.like].fields
        fields = {key: None if key in LISTS_OF_PARAMETERS else clone(value) for key, value in like.items()}
        fields["params"] = [member.key for member in new.members]
        if keep_names:
            fields["param_names"] = [member.name.text for member in new.members if member.name]
            fields.pop(INFERRED_KEY, None)
            if any(member.name and member.name.certainty == "inferred" for member in new.members):
                fields[INFERRED_KEY] = True
                draft.note(INFERRED_NOTE)
        if new.name and type(fields.get("name")) is str:
            fields["name"] = new.name
        built.append(fields)
        factors[id(fields)] = tuning.factors.get(id(like), 1.0)
    tuning.factors = factors

    count, sources = len(optimizer.groups), [new.like for new in wanted]
    if MMENGINE_BASE in optimizer.fields and len(wanted) == 1:
        del optimizer.fields[MMENGINE_BASE]
    elif MMENGINE_BASE in optimizer.fields:
        sources.append(count)
    elif trainer_of(draft.checkpoint).schedules_defaults and count == 1 < len(wanted):
        # With several groups, mmengine schedules one more that stands for the optimizer's defaults.
        optimizer.fields[MMENGINE_BASE] = {
            **optimizer.groups[0].settings,
            "params": StoredTensor.holding(0, DTYPES["float32"], (1,)),
        }
        sources.append(0)
    # A composite scheduler shares some lists with its stages.
    for values in {id(values): values for stage in stages for _, values in stage.lists(GROUP_LISTS)}.values():
        if len(values) >= count:
            values[:] = [values[min(source, len(values) - 1)] for source in sources]

    kept = {member.key for new in wanted for member in new.members}
    for slot in optimizer.slots:
        if slot.key not in kept:
            optimizer.state.pop(slot.key, None)
    optimizer.fields["param_groups"][:] = built
    draft.refresh()
    regrouped = draft.optimizer(optimizer.path)
    for setting, old in multipliers.items():
        bases.record(draft, regrouped, setting, [old[new.like] for new in wanted])


def isolate(draft: Draft, path: str | None, selector: str) -> tuple[Optimizer, list[Group]]:
    """The groups that hold exactly what `selector` covers. A group covered in part is split first.

    The covered part becomes a new group at the end, so that the others keep their numbers.
    """
    optimizer = draft.optimizer(path)
    if (numbers := whole_groups(optimizer, selector)) is not None:
        return optimizer, [optimizer.groups[number] for number in numbers]
    covered = set(draft.select(optimizer, selector))
    touched = sorted({optimizer.slots[position].group for position in covered})
    numbers = [number for number in touched if covered.issuperset(optimizer.members[number])]
    if len(numbers) < len(touched):
        wanted = _as_they_are(draft, optimizer)
        for number in sorted(set(touched) - set(numbers)):
            pairs = list(zip(optimizer.members[number], wanted[number].members, strict=True))
            wanted[number] = _NewGroup(
                number, [member for position, member in pairs if position not in covered]
            )
            numbers.append(len(wanted))
            wanted.append(
                _NewGroup(number, [member for position, member in pairs if position in covered], selector)
            )
        _regroup(draft, optimizer, wanted)
        optimizer = draft.optimizer(optimizer.path)
    return optimizer, [optimizer.groups[number] for number in numbers]


@dataclass(frozen=True)
class Split(Edit):
    selector: str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return f"Split off {self.selector}"

    def apply(self, draft: Draft) -> None:
        isolate(draft, self.optimizer, self.selector)


@dataclass(frozen=True)
class OneGroupEach(Edit):
    """The groups that mmcv and mmengine build from a `paramwise_cfg`."""

    optimizer: str | None = None

    @property
    def label(self) -> str:
        return "One group per parameter"

    def apply(self, draft: Draft) -> None:
        optimizer = draft.optimizer(self.optimizer)
        group_of = {slot.key: slot.group for slot in optimizer.slots}
        members = _in_model_order(_members(draft, optimizer))
        _regroup(draft, optimizer, [_NewGroup(group_of[member.key], [member]) for member in members])


@dataclass(frozen=True)
class Merge(Edit):
    """The merged group takes the place and settings of the first one selected."""

    selector: str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return f"Merge groups {self.selector}"

    def apply(self, draft: Draft) -> None:
        optimizer, groups = isolate(draft, self.optimizer, self.selector)
        if len(groups) < 2:
            raise Refused("Merging takes at least two groups, such as 1,2.")
        wanted, first = _as_they_are(draft, optimizer), groups[0].number
        members = [member for group in groups for member in wanted[group.number].members]
        wanted[first] = _NewGroup(first, _in_model_order(members))
        absorbed = {group.number for group in groups[1:]}
        _regroup(draft, optimizer, [new for new in wanted if new.like not in absorbed])


@dataclass(frozen=True)
class DropGroups(Edit):
    """Takes parameters out of the optimizer, with their state. Their weights stay."""

    selectors: tuple[str, ...]
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return f"Drop groups {', '.join(self.selectors)}"

    def apply(self, draft: Draft) -> None:
        for selector in self.selectors:
            isolate(draft, self.optimizer, selector)
        dropped = {group.number for one in self.selectors for group in isolate(draft, self.optimizer, one)[1]}
        optimizer = draft.optimizer(self.optimizer)
        if len(dropped) == len(optimizer.groups):
            raise Refused(
                "An optimizer needs at least one group. To drop it altogether, export clean weights."
            )
        _regroup(draft, optimizer, [new for new in _as_they_are(draft, optimizer) if new.like not in dropped])


@dataclass(frozen=True)
class AddGroup(Edit):
    """Starts training weights that the optimizer does not have yet, with the base group's settings."""

    glob: str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return f"Add a group for {self.glob}"

    def apply(self, draft: Draft) -> None:
        optimizer = draft.optimizer(self.optimizer)
        wanted, naming = _as_they_are(draft, optimizer), draft.naming(optimizer)
        if not naming.complete or not optimizer.groups:
            raise Refused("A group can be added only when every parameter of the optimizer has a known name.")
        matches = name_matcher(self.glob)
        weights = list(
            {weight.key: weight for weight in reversed(naming.unclaimed()) if matches(weight.key)}.values()
        )
        if not weights:
            free = text.some([weight.key for weight in naming.unclaimed()]) or "none"
            raise Refused(f'"{self.glob}" matches no weight outside the optimizer. Outside it: {free}.')
        keys = [slot.key for slot in optimizer.slots]
        if not all(type(key) is int for key in keys):
            raise Refused("This optimizer was pickled whole, so a group cannot be added to it.")
        first = max((*keys, *draft.tuning(optimizer).origins), default=-1) + 1
        members = [
            _Member(first + at, Name(weight.key, "exact", weight))
            for at, weight in enumerate(reversed(weights))
        ]
        factors = bases.current(draft, optimizer, "lr").factors
        at_base = [group for group, factor in zip(optimizer.groups, factors, strict=True) if factor == 1]
        like = max(at_base or optimizer.groups, key=lambda group: group.size)
        _regroup(draft, optimizer, [*wanted, _NewGroup(like.number, members, self.glob)])
        if optimizer.kind == "Adagrad":
            for member, weight in zip(members, reversed(weights), strict=True):
                optimizer.state[member.key] = fresh_adagrad_state(like, weight.tensor)
            draft.refresh()
