"""Edits that change which parameters are in which group."""

from dataclasses import dataclass

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.edits.draft import Draft, Edit
from explorer.edits.param_groups import bases
from explorer.edits.param_groups.regrouping import (
    GroupMember,
    NewGroup,
    all_members,
    in_model_order,
    isolate,
    present_groups,
    regroup,
)
from explorer.edits.param_groups.state import fresh_adagrad_state
from explorer.edits.untrained import untrained_weights
from explorer.training.naming.results import Name
from explorer.training.optimizers.base import Group, Optimizer


@dataclass(frozen=True)
class Split(Edit):
    selector: str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return tr("Split off {selector}", selector=self.selector)

    def apply(self, draft: Draft) -> None:
        optimizer, groups = isolate(draft, draft.optimizer(self.optimizer), self.selector, by_hand=True)
        draft.edits_of(optimizer).keep_apart(groups)


@dataclass(frozen=True)
class OneGroupEach(Edit):
    """Some trainers build groups like this from their config."""

    optimizer: str | None = None

    @property
    def label(self) -> str:
        return tr("One group per parameter")

    def apply(self, draft: Draft) -> None:
        optimizer = draft.optimizer(self.optimizer)
        group_of = {slot.key: slot.group for slot in optimizer.slots}
        members = in_model_order(all_members(draft, optimizer))
        optimizer = regroup(
            draft, optimizer, [NewGroup(group_of[member.key], [member]) for member in members]
        )
        edits = draft.edits_of(optimizer)
        edits.keep_apart(optimizer.groups)
        edits.is_layered = False


@dataclass(frozen=True)
class Merge(Edit):
    """The merged group takes the place and settings of the first one selected."""

    selector: str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return tr("Merge groups {selector}", selector=self.selector)

    def apply(self, draft: Draft) -> None:
        optimizer, groups = isolate(draft, draft.optimizer(self.optimizer), self.selector, by_hand=True)
        if len(groups) < 2:
            raise Refused(tr("Merging takes at least two groups, such as 1,2."))
        wanted, first = present_groups(draft, optimizer), groups[0].number
        members = [member for group in groups for member in wanted[group.number].members]
        wanted[first] = NewGroup(first, in_model_order(members))
        draft.edits_of(optimizer).set_apart.update(dict.fromkeys((one.key for one in members), object()))
        absorbed = {group.number for group in groups[1:]}
        regroup(draft, optimizer, [new for new in wanted if new.like not in absorbed])


@dataclass(frozen=True)
class DropGroups(Edit):
    """Takes parameters out of the optimizer, with their state. Their weights stay."""

    selectors: tuple[str, ...]
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return tr("Drop groups {selectors}", selectors=text.listed(self.selectors))

    def apply(self, draft: Draft) -> None:
        optimizer = draft.optimizer(self.optimizer)
        # All are split off before any is looked up, as a later split may divide an earlier one's group.
        for selector in self.selectors:
            optimizer, _ = isolate(draft, optimizer, selector, by_hand=True)
        dropped: set[int] = set()
        for selector in self.selectors:
            optimizer, groups = isolate(draft, optimizer, selector, by_hand=True)
            dropped.update(group.number for group in groups)
        if len(dropped) == len(optimizer.groups):
            raise Refused(
                tr("An optimizer needs at least one group. To drop it altogether, export clean weights.")
            )
        regroup(
            draft, optimizer, [new for new in present_groups(draft, optimizer) if new.like not in dropped]
        )


@dataclass(frozen=True)
class AddGroup(Edit):
    """Starts training weights that the optimizer does not have yet, with the base group's settings."""

    glob: str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return tr("Add a group for {glob}", glob=self.glob)

    def apply(self, draft: Draft) -> None:
        optimizer = draft.optimizer(self.optimizer)
        present, naming = present_groups(draft, optimizer), draft.naming(optimizer)
        if not naming.complete or not optimizer.groups:
            raise Refused(
                tr("A group can be added only when every parameter of the optimizer has a known name.")
            )
        weights = untrained_weights(naming, self.glob)
        keys = [slot.key for slot in optimizer.slots]
        if not all(type(key) is int for key in keys):
            raise Refused(tr("This optimizer was pickled whole, so a group cannot be added to it."))
        first_key = max((*keys, *draft.edits_of(optimizer).origins), default=-1) + 1
        members = [
            GroupMember(key, Name(weight.key, "exact", weight))
            for key, weight in enumerate(weights, first_key)
        ]
        like = _group_at_base_rate(draft, optimizer)
        regroup(draft, optimizer, [*present, NewGroup(like.number, members, self.glob)])
        if optimizer.kind == "Adagrad":
            for member, weight in zip(members, weights, strict=True):
                optimizer.state[member.key] = fresh_adagrad_state(like, weight.tensor)
            draft.refresh()


def _group_at_base_rate(draft: Draft, optimizer: Optimizer) -> Group:
    factors = bases.current(draft, optimizer, "lr").factors
    at_base = [group for group, factor in zip(optimizer.groups, factors, strict=True) if factor == 1]
    return max(at_base or optimizer.groups, key=lambda group: group.size)
