"""Deals the parameters of the output's model to param groups: the template's, or else the source's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from explorer.convert.optimizers.neighbours import Neighbour, Neighbours
from explorer.convert.optimizers.parameters import Parameter
from explorer.convert.optimizers.refusals import cannot_follow
from explorer.convert.optimizers.rules import ADAMS
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.formats.values import number
from explorer.training.naming.names import namings
from explorer.training.naming.results import INFERRED_KEY
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer, Slot
from explorer.training.optimizers.discovery import copied_optimizers
from explorer.training.values.plain import plain, ratio
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped


class ParamGroup(NamedTuple):
    # The source's group whose settings it has.
    like: Group
    members: list[Parameter]


class ScriptGroups(NamedTuple):
    """The optimizer that was saved with the template, and so shows how the new script builds its own."""

    optimizer: Optimizer
    # For each group. None if the file does not settle them.
    names: list[list[str]] | None

    @property
    def listed(self) -> set[str]:
        return {name for group in self.names or () for name in group}


def script_groups(template: Checkpoint, model: StateDict) -> ScriptGroups | None:
    """None unless the template has just one torch optimizer that may be its model's."""
    copies = copied_optimizers(template)
    found = [
        (optimizer, naming)
        for optimizer, naming in namings(template).items()
        if optimizer.saves_groups and optimizer not in copies and optimizer.slots
    ]
    if len(found) != 1:
        return None
    ((optimizer, naming),) = found
    keys = [name.weight.key for name in naming.names if name and name.weight]
    if len(keys) < len(optimizer.slots) or not model.tensors.keys() >= set(keys):
        return ScriptGroups(optimizer, None)
    # A tied weight may be listed under any of its names.
    first = [unwrapped(model.identities[model.tensors[key].identity]) for key in keys]
    return ScriptGroups(optimizer, [first[part.start : part.stop] for part in optimizer.members])


def homes_of(
    parameters: Sequence[Parameter], groups: Sequence[Group], others: Iterable[Neighbour] = ()
) -> dict[str, Group]:
    """By name: the group that each trained parameter was in, and the one that each new parameter joins."""
    homes = {one.name: _home_of_parts(one, groups) for one in parameters if one.parts}
    if new := [one for one in parameters if one.is_new]:
        known = [Neighbour(one.name, one.weight.shape, homes[one.name]) for one in parameters if one.parts]
        neighbours = Neighbours([*others, *known])
        homes |= {one.name: home for one in new if (home := neighbours.group_for(one.name, one.weight.shape))}
    return homes


def gone_from(
    weights: ConvertedWeights, slots: Mapping[str, Slot], groups: Sequence[Group]
) -> list[Neighbour]:
    """The trained weights of the source that the output has no place for."""
    used = {id(slots.get(key)) for mapping in weights.mappings for key in mapping.sources}
    return [
        Neighbour(key, weights.source.tensors[key].shape, groups[slot.group], is_gone=True)
        for key, slot in slots.items()
        if id(slot) not in used
    ]


def as_in_source(
    parameters: Sequence[Parameter], homes: Mapping[str, Group], groups: Sequence[Group]
) -> list[ParamGroup]:
    """A group that has lost all its parameters goes."""
    trained = [one for one in parameters if one.name in homes]
    if has_one_group_each(groups):
        return [ParamGroup(homes[one.name], [one]) for one in trained]
    members = defaultdict(list)
    for one in trained:
        members[homes[one.name].number].append(one)
    return [ParamGroup(one, members[one.number]) for one in groups if members[one.number] or not one.size]


def as_in_script(
    parameters: Sequence[Parameter], homes: Mapping[str, Group], script: ScriptGroups, usual: Group
) -> list[ParamGroup] | None:
    """Each has the settings that most of its parameters had. None if the script's are not known."""
    by_name = {unwrapped(one.name): one for one in parameters}
    if script.names is None or not by_name.keys() >= script.listed:
        return None
    dealt = []
    for listed in script.names:
        members = [by_name[name] for name in listed]
        voters = [one for one in members if one.parts] or members
        own = [homes[one.name] for one in voters if one.name in homes] or [usual]
        commonest = Counter(group.number for group in own).most_common(1)[0][0]
        dealt.append(ParamGroup(next(group for group in own if group.number == commonest), members))
    return dealt


def warnings_on_script(dealt: list[ParamGroup], homes: Mapping[str, Group], script: Optimizer) -> list[str]:
    """`dealt` has the groups of `script`. Loading puts the saved settings in place of the script's."""
    warnings = []
    moved = [
        one.name
        for group in dealt
        for one in group.members
        if one.parts and _settings(homes[one.name]) != _settings(group.like)
    ]
    if moved:
        warnings.append(
            tr(
                "The template's optimizer groups {names} with parameters that had other settings, so they "
                "get those.",
                names=text.some(moved),
            )
        )
    listed = {one.name for group in dealt for one in group.members}
    if left_out := [name for name in homes if name not in listed]:
        warnings.append(
            tr(
                "The template's optimizer does not train {names}, so the output has no state for them.",
                names=text.some(left_out),
            )
        )
    if _proportions([group.like for group in dealt]) != _proportions(script.groups):
        warnings.append(
            tr(
                "The template's groups differ in rate or decay in another way than the source's. The output "
                "has the source's settings, and loading puts them in place of your script's."
            )
        )
    return warnings


def warnings_on_loading(script: Optimizer, kind: str, sizes: list[int]) -> Iterator[str]:
    """For an output whose optimizer is of this kind, and has groups of these sizes."""
    kinds = {script.kind, kind}
    if len(kinds) > 1 and catalog.UNKNOWN not in kinds and not kinds <= {*ADAMS, catalog.ADAM_OR_ADAMW}:
        yield tr(
            "The template's optimizer is {theirs}, which cannot go on from the state of {ours}.",
            theirs=script.title,
            ours=kind,
        )
    if sizes != (theirs := [group.size for group in script.groups]):
        yield tr(
            "The template's optimizer has groups of {theirs} parameters, and the output's has groups of "
            "{ours}. "
            "For the template's groups, save it with an optimizer that was given named_parameters().",
            theirs=text.some(list(map(str, theirs))),
            ours=text.some(list(map(str, sizes))),
        )


def notes_on_groups(dealt: list[ParamGroup]) -> Iterator[str]:
    """Which group each new parameter has joined, where there is a choice."""
    if len(dealt) > 1 and not all(len(group.members) == 1 for group in dealt):
        for position, group in enumerate(dealt):
            if new := [one.name for one in group.members if one.is_new]:
                yield tr("New in group {number}: {names}.", number=position, names=text.some(new))


def has_one_group_each(groups: Sequence[Group]) -> bool:
    """As mmengine and detectron2 build them."""
    return len(groups) > 2 and all(group.size == 1 for group in groups)


def _home_of_parts(parameter: Parameter, groups: Sequence[Group]) -> Group:
    first, *others = (groups[number] for number in dict.fromkeys(part.group for part in parameter.parts))
    if any(_settings(other) != _settings(first) for other in others):
        raise cannot_follow(
            tr(
                "The parts of {parameter} are in groups with different settings, and one parameter can be in "
                "only one group.",
                parameter=parameter.name,
            )
        )
    return first


def _settings(group: Group) -> dict[str, Any]:
    """Those that decide how it trains."""
    labels = ("name", "group_name", "param_name", INFERRED_KEY)
    return {key: plain(value) for key, value in group.settings.items() if key not in labels}


def _proportions(groups: Sequence[Group]) -> list[list[float | None]]:
    rates = [number(group.fields.get("initial_lr")) or group.lr or 0 for group in groups]
    decays = [group.weight_decay or 0 for group in groups]
    return [
        [ratio(value, max(values)) if any(values) else 1 for value in values] for values in (rates, decays)
    ]
