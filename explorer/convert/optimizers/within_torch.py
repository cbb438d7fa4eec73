"""Rebuilds a torch optimizer for the template's model, with the lists of its schedulers."""

from collections.abc import Hashable
from typing import Any

from explorer.convert.optimizers.arranging import Arrangement
from explorer.convert.optimizers.buffers import is_unchanged, notes_on_state
from explorer.convert.optimizers.owners import Owners
from explorer.convert.optimizers.parameters import Parameter
from explorer.convert.optimizers.refusals import cannot_follow
from explorer.convert.optimizers.torch_state import own_copy, state_of
from explorer.core import text
from explorer.core.errors import ChoiceNeeded
from explorer.core.messages import tr
from explorer.edits.draft import Draft
from explorer.edits.editors import editor_of
from explorer.edits.param_groups.regrouping import GroupMember, NewGroup, regroup
from explorer.training.naming.results import Name
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Optimizer, Slot
from explorer.training.optimizers.discovery import copied_optimizers
from explorer.training.weights.wrappers import unwrapped


def rebuild(draft: Draft, owners: Owners, arrangement: Arrangement) -> tuple[list[str], list[str]]:
    """Changes the optimizer in `draft`, which is that of `owners`. Returns notes and warnings."""
    optimizer, source = owners.optimizer, owners.weights.source
    parameters = arrangement.parameters
    moves = arrangement.moves_slots_of(optimizer)
    changed = [one for one in parameters if not is_unchanged(one, source)]
    if moves or changed:
        _require_separable(draft, optimizer)
    members = [(group, one) for group, own in arrangement.groups for one in own]
    state: dict[Any, Any] = {}
    keys = _keys(optimizer, [one for _, one in members], moves)
    taken: set[int] = set()
    for key, (group, one) in zip(keys, members, strict=True):
        own = (
            optimizer.state.get(one.key) if isinstance(one, Slot) else state_of(one, group, optimizer, source)
        )
        if own is not None:
            state[key] = own_copy(own) if id(own) in taken else own
            taken.add(id(own))

    is_named = arrangement.is_named
    if moves or (is_named and optimizer.class_name is None):
        _regroup(draft, owners, arrangement, keys, is_named)
    else:
        names = {unwrapped(key): one.target for one in owners.weights.mappings for key in one.sources[:1]}
        editor_of(draft, optimizer).rename_parameters(lambda name: names.get(unwrapped(name), name))
        state = {
            names.get(unwrapped(key), key) if type(key) is str else key: own for key, own in state.items()
        }
    # Some optimizers keep counts of their own there, which belong to no parameter.
    owned = {slot.key for slot in optimizer.slots}
    others = {key: own for key, own in optimizer.state.items() if type(key) is str and key not in owned}
    optimizer.fields["state"] = state | (others if all(type(key) is not str for key in owned) else {})
    draft.refresh()
    notes = [*notes_on_state(parameters, source), *arrangement.notes]
    return notes, [*arrangement.warnings, *_warnings(owners, parameters, changed)]


def _keys(optimizer: Optimizer, members: list[Parameter | Slot], moves: bool) -> list[Hashable]:
    """A distributed checkpoint keys its state by name, and torch by position."""
    by_name = all(type(slot.key) is str for slot in optimizer.slots)
    if by_name and (moves or all(isinstance(one, Parameter) for one in members)):
        return [one.name if isinstance(one, Parameter) else one.key for one in members]
    return list(range(len(members))) if moves else [slot.key for slot in optimizer.slots]


def _require_separable(draft: Draft, optimizer: Optimizer) -> None:
    if optimizer.kind == "LBFGS":
        raise cannot_follow(
            tr("LBFGS keeps one state for all parameters together, which cannot be rearranged.")
        )
    copies = [
        copy for copy, apart in copied_optimizers(draft.checkpoint).items() if apart.path == optimizer.path
    ]
    if pickled := [one.path for one in (optimizer, *copies) if one.class_name]:
        raise cannot_follow(
            tr(
                "{path} is an optimizer that was saved as an object, with the old model's parameters in it.",
                path=pickled[0],
            )
        )


def _regroup(
    draft: Draft, owners: Owners, arrangement: Arrangement, keys: list[Hashable], is_named: bool
) -> None:
    optimizer, unused = owners.optimizer, iter(keys)
    old_names = {slot.key: name for slot, name in zip(optimizer.slots, owners.naming.names, strict=True)}
    has_names = any("param_names" in group.fields for group in optimizer.groups)

    def member(one: Parameter | Slot) -> GroupMember:
        if isinstance(one, Slot):
            return GroupMember(next(unused), old_names[one.key] if has_names else None)
        name = Name(one.name, "inferred" if owners.naming.is_inferred else "exact", None)
        return GroupMember(next(unused), name if is_named or has_names else None)

    wanted = [NewGroup(group.number, [member(one) for one in own]) for group, own in arrangement.groups]
    if [new.like for new in wanted] == list(range(len(optimizer.groups))):
        # Their lists stay as they are, so it need not be known which schedulers are this optimizer's.
        draft.edits_of(optimizer).chosen_schedulers = ()
    try:
        regroup(draft, optimizer, wanted)
    except ChoiceNeeded:
        raise cannot_follow(
            tr(
                "The groups of {optimizer} change, and the file does not say which scheduler must follow "
                "them.",
                optimizer=optimizer.path,
            )
        ) from None


def _warnings(owners: Owners, parameters: list[Parameter], changed: list[Parameter]) -> list[str]:
    optimizer, warnings = owners.optimizer, []
    first: dict[Hashable, str] = {}
    untied = []
    for one in parameters:
        if len(one.parts) == 1 and is_unchanged(one, owners.weights.source):
            other = first.setdefault(one.parts[0].key, one.name)
            if other != one.name:
                untied.append(tr("{first} and {second}", first=other, second=one.name))
    if untied:
        warnings.append(
            tr(
                "The template holds apart what the source ties: {pairs}. Both get the same optimizer state, "
                "and then train apart.",
                pairs=text.some(untied),
            )
        )
    recut = [
        one.name
        for one in changed
        if one.parts and one.weight.numel != owners.weights.source.tensors[one.mapping.sources[0]].numel
    ]
    if recut and optimizer.kind in ("Muon", "Adafactor", catalog.TRANSFORMERS_ADAFACTOR):
        warnings.append(
            tr(
                "{optimizer} scales each step by the whole tensor. The state of {names} has followed, but "
                "their steps will not be those of the source's run.",
                optimizer=optimizer.title,
                names=text.some(recut),
            )
        )
    return warnings
