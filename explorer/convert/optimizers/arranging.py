"""Settles the groups, and the order within them, of a torch optimizer for the template's model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from explorer.convert.optimizers import grouping
from explorer.convert.optimizers.buffers import is_unchanged
from explorer.convert.optimizers.grouping import ParamGroup, ScriptGroups
from explorer.convert.optimizers.matching import unmatched_slot
from explorer.convert.optimizers.neighbours import Neighbour
from explorer.convert.optimizers.order import ORDER_UNKNOWN, torch_could_mix_up
from explorer.convert.optimizers.owners import Owners
from explorer.convert.optimizers.parameters import Parameter, knows_order, parameters_of
from explorer.convert.optimizers.refusals import cannot_follow
from explorer.core.messages import tr
from explorer.core.shapes import Shape
from explorer.training.optimizers.base import Group, Optimizer, Slot
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

_OWN_ORDER = tr(
    "The source's script listed the parameters in an order of its own. If yours does too, state would land "
    "on other layers of the same shape. Load the optimizer with the code below, which goes by name. An empty "
    "last group makes any other loading fail."
)


@dataclass
class Arrangement:
    # For each group: the one whose settings it has, and its members. A slot is kept as it is.
    groups: list[tuple[Group, list[Parameter | Slot]]]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def parameters(self) -> list[Parameter]:
        return [one for _, members in self.groups for one in members if isinstance(one, Parameter)]

    @property
    def is_named(self) -> bool:
        return all(isinstance(one, Parameter) for _, members in self.groups for one in members)

    def moves_slots_of(self, optimizer: Optimizer) -> bool:
        """Whether any slot comes, goes or changes its place."""
        sizes = [(like.number, len(members)) for like, members in self.groups]
        if sizes != [(group.number, group.size) for group in optimizer.groups]:
            return True
        members = (one for _, own in self.groups for one in own)
        return any(
            isinstance(one, Parameter) and any(part is not slot for part in one.parts)
            for one, slot in zip(members, optimizer.slots, strict=True)
        )


def arrange(
    owners: Owners, template: StateDict, script: ScriptGroups | None, elsewhere: Iterable[Neighbour] = ()
) -> Arrangement | None:
    """None if the optimizer is right as it is. `elsewhere` has the weights that other optimizers train."""
    weights = owners.weights
    parameters = parameters_of(weights, owners.slots, template, script.listed if script else ())
    heirs = owners.heirs(template)
    changed = [one for one in parameters if not is_unchanged(one, weights.source)]
    if heirs is not None and not changed and _has_its_names(owners):
        return None
    if heirs is not None and not (script and script.names and not owners.strangers):
        return _in_place(owners, parameters, heirs, changed)

    _require_names(owners)
    groups = owners.optimizer.groups
    homes = grouping.homes_of(parameters, groups, [*elsewhere, *owners.gone(parameters)])
    dealt = (
        grouping.as_in_script(parameters, homes, script, groups[0])
        if script and not owners.strangers
        else None
    )
    if script and dealt:
        note = tr("The optimizer has the groups of the template's optimizer.")
        warnings = grouping.warnings_on_script(dealt, homes, script.optimizer)
        return Arrangement(_with_strangers(owners, dealt), [note, *grouping.notes_on_groups(dealt)], warnings)

    dealt = grouping.as_in_source(parameters, homes, groups)
    found = Arrangement(_with_strangers(owners, dealt), list(grouping.notes_on_groups(dealt)))
    if doubt := _doubt_about_order(owners, dealt, template):
        if owners.strangers:
            raise cannot_follow(
                tr(
                    "The optimizer trains more than this model, and the files do not show in which order "
                    "your script will list the parameters."
                )
            )
        found.groups.append((groups[0], []))
        found.notes.append(doubt)
    return found


def _has_its_names(owners: Owners) -> bool:
    """Renames by the user have reached the optimizer already."""
    return all(
        unwrapped(one.target) == unwrapped(key) for one in owners.weights.mappings for key in one.sources[:1]
    )


def _in_place(
    owners: Owners, parameters: list[Parameter], heirs: dict[str, str], changed: list[Parameter]
) -> Arrangement:
    optimizer, by_name = owners.optimizer, {one.name: one for one in parameters}
    members = [
        by_name.get(heirs[key], slot) if key is not None and key in heirs else slot
        for key, slot in zip(owners.old_keys, optimizer.slots, strict=True)
    ]
    # Only the weights that change need their slots found.
    old_keys = {name: key for key, name in heirs.items()}
    placed = {one.name for one in members if isinstance(one, Parameter)}
    unplaced = {
        owners.model.tensors[old_keys[one.name]].shape
        for one in changed
        if one.name in old_keys and one.name not in placed
    }
    for position in owners.strangers:
        slot, name = optimizer.slots[position], owners.naming.names[position]
        if unplaced and slot.state and not (name and name.weight) and slot.shape in (None, *unplaced):
            raise unmatched_slot(owners.naming, position)
    return Arrangement(
        [
            (group, members[run.start : run.stop])
            for group, run in zip(optimizer.groups, optimizer.members, strict=True)
        ]
    )


def _require_names(owners: Owners) -> None:
    for position in owners.strangers:
        name = owners.naming.names[position]
        if not (name and name.weight):
            raise unmatched_slot(owners.naming, position)


def _with_strangers(owners: Owners, dealt: list[ParamGroup]) -> list[tuple[Group, list[Parameter | Slot]]]:
    """Another model's parameters stay in their groups, before or after this model's."""
    if not owners.strangers:
        return [(like, list(members)) for like, members in dealt]
    optimizer, found = owners.optimizer, []
    for group, run in zip(optimizer.groups, optimizer.members, strict=True):
        first = next((at for at in run if owners.old_keys[at] is not None), run.stop)
        members: list[Parameter | Slot] = list(optimizer.slots[run.start : first])
        members += [one for like, own in dealt if like.number == group.number for one in own]
        members += [optimizer.slots[at] for at in range(first, run.stop) if owners.old_keys[at] is None]
        if members or not run:
            found.append((group, members))
    return found


def _doubt_about_order(owners: Owners, dealt: list[ParamGroup], template: StateDict) -> str | None:
    """A note, if the new script may list the parameters in another order and nothing would fail."""
    runs = [group.members for group in dealt]
    if grouping.has_one_group_each(owners.optimizer.groups):
        # Each has its own rate and decay, which matter even where there is no state.
        runs = [[one for members in runs for one in members]]
    elif not owners.optimizer.state:
        return None
    if not knows_order(template):
        return ORDER_UNKNOWN if any(torch_could_mix_up(_shapes(run)) for run in runs) else None
    if not owners.has_own_order:
        return None
    positions = {slot.key: position for position, slot in enumerate(owners.optimizer.slots)}
    is_alphabetical = owners.rises(sorted(owners.model.tensors))

    def place(one: Parameter) -> Any:
        if is_alphabetical:
            return one.name
        return positions.get(one.parts[0].key if one.parts else None, len(positions))

    others = [sorted(run, key=place) for run in runs]
    pairs = [pair for run, other in zip(runs, others, strict=True) for pair in zip(run, other, strict=True)]
    swapped = [(ours, theirs) for ours, theirs in pairs if ours is not theirs and _has_state(ours)]
    return _OWN_ORDER if swapped and all(a.weight.shape == b.weight.shape for a, b in swapped) else None


def _has_state(parameter: Parameter) -> bool:
    return any(part.state for part in parameter.parts)


def _shapes(parameters: list[Parameter]) -> dict[str, Shape | None]:
    return {one.name: one.weight.shape if _has_state(one) else None for one in parameters}
