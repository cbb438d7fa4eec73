"""Builds an optimizer's groups anew. Its state and its schedulers' lists follow."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.core.tensor import Tensor
from explorer.core.tree import clone
from explorer.edits.draft import Draft
from explorer.edits.param_groups import bases
from explorer.edits.param_groups.state import copied
from explorer.edits.selection import whole_groups
from explorer.training.groups.multipliers import GROUP_KEYS
from explorer.training.naming.results import INFERRED_KEY, INFERRED_NOTE, MAX_CANDIDATES_LISTED, Name
from explorer.training.optimizers import optim_wrapper
from explorer.training.optimizers.base import CANDIDATES_KEY, LISTS_OF_PARAMETERS, Group, Optimizer
from explorer.training.schedulers.base import Scheduler, with_nested
from explorer.training.schedulers.catalog import GROUP_LISTS
from explorer.training.trainers import trainer_of
from explorer.training.verdict import Verdict


class GroupMember(NamedTuple):
    key: Any
    name: Name | None
    candidates: tuple[str, ...] = ()


class NewGroup(NamedTuple):
    # The number of the group whose settings it takes.
    like: int
    members: list[GroupMember]
    name: str | None = None


def all_members(draft: Draft, optimizer: Optimizer) -> list[GroupMember]:
    """Every regrouping starts here, so this refuses an optimizer that cannot be regrouped."""
    if not optimizer.saves_groups:
        raise Refused(tr("A Paddle file holds no groups; they exist only in the training script."))
    if optimizer.kind == "LBFGS":
        raise Refused(tr("LBFGS works on a single group, so its parameters cannot be regrouped."))
    naming = draft.naming(optimizer)
    return [
        GroupMember(slot.key, naming.names[position], naming.candidates.get(position, ()))
        for position, slot in enumerate(optimizer.slots)
    ]


def present_groups(draft: Draft, optimizer: Optimizer) -> list[NewGroup]:
    members = all_members(draft, optimizer)
    return [
        NewGroup(number, members[part.start : part.stop]) for number, part in enumerate(optimizer.members)
    ]


def in_model_order(members: list[GroupMember]) -> list[GroupMember]:
    """As they are, unless all are known weights of one model."""
    weights = [member.name.weight for member in members if member.name and member.name.weight]
    if len(weights) < len(members) or len({weight.model for weight in weights}) != 1:
        return members
    order = {key: position for position, key in enumerate(weights[0].model.tensors)}
    pairs = sorted(zip(weights, members, strict=True), key=lambda pair: order[pair[0].key])
    return [member for _, member in pairs]


def isolate(
    draft: Draft, optimizer: Optimizer, selector: str, by_hand: bool = False
) -> tuple[Optimizer, list[Group]]:
    """The groups that hold exactly what `selector` covers, and the optimizer as it is with those.

    `by_hand` says that the user asked for groups, and not just for their settings.
    """
    if (numbers := whole_groups(optimizer, selector)) is not None:
        return optimizer, [optimizer.groups[number] for number in numbers]
    labels = dict.fromkeys(draft.select(optimizer, selector), selector)
    optimizer, labelled = divide(draft, optimizer, labels, by_hand)
    return optimizer, [optimizer.groups[number] for number in labelled]


def divide(
    draft: Draft, optimizer: Optimizer, labels: Mapping[int, str], by_hand: bool = False
) -> tuple[Optimizer, dict[int, str]]:
    """Splits each group whose slots have different labels. Also gives the label of each group that has one.

    The slots without a label stay. The other parts go to the end, so that all groups keep their numbers.
    """
    parts: list[tuple[int, str | None, list[int]]] = []
    leaving = []
    for number, positions in enumerate(optimizer.members):
        by_label: dict[str | None, list[int]] = {}
        for position in positions:
            by_label.setdefault(labels.get(position), []).append(position)
        staying = None if None in by_label else next(iter(by_label), None)
        parts.append((number, staying, by_label.pop(staying, [])))
        leaving += [(number, label, own) for label, own in by_label.items()]
    labelled = {at: label for at, (_, label, _) in enumerate([*parts, *leaving]) if label is not None}
    if not leaving:
        return optimizer, labelled
    members = all_members(draft, optimizer)
    wanted = [NewGroup(number, [members[at] for at in own]) for number, _, own in parts]
    wanted += [NewGroup(number, [members[at] for at in own], label) for number, label, own in leaving]
    if not by_hand:
        draft.edits_of(optimizer).was_divided = True
    return regroup(draft, optimizer, wanted), labelled


def regroup(draft: Draft, optimizer: Optimizer, wanted: list[NewGroup]) -> Optimizer:
    """Returns the optimizer with its new groups."""
    edits = draft.edits_of(optimizer)
    schedulers = with_nested(draft.schedulers(optimizer))
    multipliers = {key: bases.current(draft, optimizer, key).factors for key in GROUP_KEYS}
    if not edits.regrouped:
        edits.regrouped = True
        edits.own_groups = [dict(group.fields) for group in optimizer.groups]
        for group in optimizer.groups:
            edits.origins.update({key: (group.number, at) for at, key in enumerate(group.fields["params"])})

    # The new script builds its groups by these names, and shapes alone might not settle them again.
    members = [member for new in wanted for member in new.members]
    keep_names = all(member.name for member in members)
    built = [_fields_for(draft, optimizer.groups[new.like], new, keep_names) for new in wanted]
    edits.given_names.update(new.name for new in wanted if new.name)
    if any(member.candidates for member in members):
        for fields, new in zip(built, wanted, strict=True):
            fields[CANDIDATES_KEY] = [_possible_names(member) for member in new.members]
    edits.factors = {
        id(fields): edits.factor_of(optimizer.groups[new.like])
        for fields, new in zip(built, wanted, strict=True)
    }

    sources = [new.like for new in wanted]
    is_wrapped = trainer_of(draft.checkpoint).wraps_optimizer
    if (extra := optim_wrapper.follow_regrouping(optimizer, len(wanted), is_wrapped)) is not None:
        sources.append(extra)
    _follow_in_lists(schedulers, len(optimizer.groups), sources)

    kept = {member.key for new in wanted for member in new.members}
    for slot in optimizer.slots:
        if slot.key not in kept:
            optimizer.state.pop(slot.key, None)
    optimizer.fields["param_groups"][:] = built
    draft.refresh()

    regrouped = draft.optimizer(optimizer.path)
    for key, old in multipliers.items():
        bases.record(draft, regrouped, key, [old[new.like] for new in wanted])
    return regrouped


def _fields_for(draft: Draft, like: Group, new: NewGroup, keep_names: bool) -> dict[Any, Any]:
    # The lists are filled in below. Setting them here keeps the order of the keys.
    fields = {key: None if key in LISTS_OF_PARAMETERS else clone(value) for key, value in like.fields.items()}
    # A scheduler fills a rate that is a tensor in place, so two groups must not share one.
    if isinstance(rate := fields.get("lr"), Tensor):
        fields["lr"] = copied(rate)
    fields["params"] = [member.key for member in new.members]
    fields.pop(CANDIDATES_KEY, None)
    if keep_names:
        names = [member.name for member in new.members if member.name]
        fields["param_names"] = [name.text for name in names]
        fields.pop(INFERRED_KEY, None)
        if any(name.certainty == "inferred" for name in names):
            fields[INFERRED_KEY] = True
            draft.note(INFERRED_NOTE)
    if new.name and type(fields.get("name")) is str:
        fields["name"] = new.name
    return fields


def _possible_names(member: GroupMember) -> tuple[str, ...]:
    if member.name:
        return (member.name.text,)
    return member.candidates if len(member.candidates) <= MAX_CANDIDATES_LISTED else ()


def _follow_in_lists(schedulers: list[Scheduler], old_count: int, sources: list[int]) -> None:
    """`sources` has, for each new group, the old group whose entries it takes."""
    # A composite scheduler shares some lists with those inside it.
    lists = {id(values): values for scheduler in schedulers for _, values in scheduler.lists(GROUP_LISTS)}
    for values in lists.values():
        if len(values) >= old_count:
            values[:] = [values[min(source, len(values) - 1)] for source in sources]


def note_regrouping(draft: Draft, optimizer: Optimizer) -> None:
    draft.note(
        tr("The groups changed. Torch pairs state by position, so the script must build the same groups.")
    )
    trainer = trainer_of(draft.checkpoint)
    if trainer.group_config and (
        advice := trainer.group_config.advice([group.size for group in optimizer.groups])
    ):
        draft.note(advice)
    if trainer.group_hook and draft.verdicts:
        holds, reason = draft.verdicts[-1]
        draft.verdicts[-1] = Verdict(holds, sentences(reason, trainer.group_hook.requirement))
    elif trainer.group_hook:
        draft.note(trainer.group_hook.requirement)
