"""Code for torch, and for the trainers that build their groups from a config or by themselves."""

import math
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.speed import paused_gc
from explorer.edits.depths import ParameterDepths
from explorer.edits.scripts import parameters
from explorer.edits.scripts.paddle import paddle_by_rule
from explorer.edits.scripts.positions import Origins, groups_by_position, positions_in_groups
from explorer.edits.scripts.rules import ScriptGroup, groups_by_rule
from explorer.training.groups.folding import likeness
from explorer.training.groups.multipliers import bases_of, start_rate
from explorer.training.naming.by_shapes import keeps_order
from explorer.training.naming.evidence import Evidence
from explorer.training.naming.names import namings
from explorer.training.naming.results import Naming
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.trainers import all_trainers, trainer_of
from explorer.training.trainers.configs import GroupConfig, GroupHook, NamedGroup
from explorer.training.values.plain import is_editable, plain
from explorer.training.weights.wrappers import unwrapped

_FRAMEWORK_TITLES = {"torch": "PyTorch", "paddle": "Paddle"}
_TORCH_CLASSES = {kind.name for kind in catalog.TORCH_KINDS} | {"AdamW"}
_SHOWN = ("name", "lr", "weight_decay", "lr_scale")
_SHOWN_IF_UNEQUAL = ("momentum", "betas")
# Names that were found so take each group to list its parameters in the model's order.
_BY_ORDER = (Evidence.BLOCKS, Evidence.ARCHITECTURE, Evidence.MOMENTS)
# Not translated: code.
_WITHOUT_ADAPTERS_NAME = "name.replace('.modules_to_save', '').replace('.default', '')"


def group_scripts(
    checkpoint: Checkpoint, optimizer: Optimizer, origins: Origins | None, original: Checkpoint
) -> Iterator[tuple[str, str]]:
    """Code for each framework and each trainer's config that can build the groups. The likeliest is first.

    `origins` are the places that the parameters have in `original`, if they have moved.
    """
    if not optimizer.saves_groups:
        return
    trainer, scripts = trainer_of(checkpoint), _Scripts(checkpoint, optimizer, origins, original)
    writers: dict[str, Callable[[], str | None]] = {"torch": scripts.for_torch}
    if hook := trainer.group_hook:
        writers = {hook.key: partial(scripts.for_hook, hook), **writers}
    elif scripts.names is not None:
        bases = bases_of(checkpoint, optimizer)
        groups = [
            NamedGroup(own, bases.lr_mult(group), bases.decay_mult(group))
            for own, group in zip(scripts.names, optimizer.groups, strict=True)
        ]
        writers |= {key: partial(config.write, groups) for key, config in _configs().items()}
        writers["paddle"] = partial(_paddle_equivalent, optimizer, scripts.naming, groups)
    first = trainer.group_config and trainer.group_config.key
    for key in sorted(writers, key=lambda key: key != first):
        with paused_gc():
            code = writers[key]()
        if code:
            yield key, code


def is_torch_class(optimizer: Optimizer) -> bool:
    """Whether its kind is the name of a class in torch.optim."""
    return optimizer.kind in _TORCH_CLASSES and not optimizer.library


def script_title(key: str) -> str:
    """For a key of `group_scripts`."""
    hooks = {
        trainer.group_hook.key: trainer.group_hook.title for trainer in all_trainers() if trainer.group_hook
    }
    return _FRAMEWORK_TITLES.get(key) or hooks.get(key) or _configs()[key].title


def script_advice(key: str) -> str:
    """What to do with the code, for a key of `group_scripts`."""
    if key in _FRAMEWORK_TITLES:
        return tr("Build the optimizer with this code, then the scheduler, and then load the state of both.")
    if key in _configs():
        return tr("Put this into the run's config, and resume from the saved checkpoint.")
    return tr("Use this class in place of your trainer's, and resume from the saved checkpoint.")


def _configs() -> dict[str, GroupConfig]:
    return {
        trainer.group_config.key: trainer.group_config for trainer in all_trainers() if trainer.group_config
    }


class _Scripts:
    def __init__(
        self, checkpoint: Checkpoint, optimizer: Optimizer, origins: Origins | None, original: Checkpoint
    ) -> None:
        self._checkpoint, self._optimizer, self._original = checkpoint, optimizer, original
        self._has_moved = origins is not None
        self._origins = origins or positions_in_groups(optimizer)
        self._are_all_old = all(slot.key in self._origins for slot in optimizer.slots)
        held = {key: {likeness(one.fields.get(key)) for one in optimizer.groups} for key in _SHOWN_IF_UNEQUAL}
        shown = [*_SHOWN, *(key for key in held if len(held[key]) > 1)]
        self._settings = [_settings(group, shown) for group in optimizer.groups]
        self.naming = namings(checkpoint)[optimizer]
        self.names = _names(optimizer, self.naming)
        self._ranks = parameters.parameter_ranks(self.naming) if self.names else None
        self._is_adapter = parameters.holds_only_an_adapter(checkpoint)

    def for_torch(self) -> str | None:
        """Not translated: code."""
        if self.names:
            code: str | None = self._from_model("model")
        elif self._has_moved or trainer_of(self._checkpoint).group_hook:
            code = self._by_position()
        else:
            return None
        if code is None:
            return None
        if not is_torch_class(self._optimizer):
            return f"{code}\n# Pass param_groups to your optimizer, and build the scheduler after it."
        kind = self._optimizer.kind
        return f"{code}\noptimizer = torch.optim.{kind}(param_groups)  # loading restores the other settings"

    def for_hook(self, hook: GroupHook) -> str | None:
        """By position unless the names are sure, as such a trainer may rename weights for saving."""
        has_own_names = self._is_adapter or parameters.saves_own_names(self._checkpoint)
        if self._ranks and self._are_all_old and has_own_names:
            groups: str | None = self._from_optimizer(hook.model)
        elif self._are_all_old:
            groups = self._by_position()
        else:
            groups = self._from_model(hook.model) if self.names else None
        if groups is None:
            return None
        before, _, after = hook.code.partition("{groups}")
        start, _, indent = before.rpartition("\n")
        return f"{start}\n{textwrap.indent(groups, indent)}{after}"

    def _by_position(self) -> str | None:
        if not self._are_all_old:
            return None
        return groups_by_position(list(zip(self._places, self._settings, strict=True)))

    @cached_property
    def _places(self) -> list[list[tuple[int, int]]]:
        """Where each group's members were. One that is new comes after them all."""
        new = (len(self._origins), 0)
        return [
            [self._origins.get(key, new) for key in one.fields["params"]] for one in self._optimizer.groups
        ]

    def _from_model(self, model: str) -> str:
        """Not translated: code."""
        assert self.names is not None
        name = _WITHOUT_ADAPTERS_NAME if self._is_adapter else "name"
        # A frozen parameter has no state. So where all have, the script left such parameters out.
        states = (slot.state for slot in self._optimizer.slots if slot.key in self._origins)
        condition = " if p.requires_grad" if self._ranks and (self._is_adapter or all(states)) else ""
        named = f"named = [({name}, p) for name, p in {model}.named_parameters(){condition}]"
        sources = [self._source_of(*pair) for pair in zip(self.names, self._places, strict=True)]
        return f"{named}  # the model itself, not a wrapper\n{self._by_rule(self._ranks or {}, sources)}"

    def _source_of(self, names: list[str], places: list[tuple[int, int]]) -> str | None:
        """The list that is known to have these names in this order."""
        if not self._ranks:
            return None
        if keeps_order(self.naming.models[0]):
            is_in_order = _is_rising([self._file_order[name] for name in names])
        else:
            before = (
                naming for one, naming in namings(self._original).items() if one.path == self._optimizer.path
            )
            is_of_one_group = len({group for group, _ in places}) == 1 and _is_rising(places)
            is_in_order = len(names) == 1 or (
                is_of_one_group and any(one.basis in _BY_ORDER for one in before)
            )
        if is_in_order:
            return "named"
        return "sorted(named)" if _is_rising(names) else None

    @cached_property
    def _file_order(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self._ranks or ())}

    def _from_optimizer(self, model: str) -> str:
        """Not translated: code."""
        assert self.names is not None
        assert self._ranks is not None
        name = _WITHOUT_ADAPTERS_NAME if self._is_adapter else "name"
        lines = [
            f"names = {{p: {name} for name, p in {model}.named_parameters()}}",
            "named = [(names[p], p) for group in optimizer.param_groups for p in group['params']]",
        ]
        placed = sorted(pair for pairs in map(zip, self._places, self.names) for pair in pairs)
        ranks = {name: self._ranks[name] for _, name in placed}
        if len(placed) < len(self._origins):
            ranks |= {name: rank for name, rank in self._ranks.items() if name not in ranks}
        sources = ["named" if _is_rising(places) else None for places in self._places]
        return "\n".join([*lines, self._by_rule(ranks, sources)])

    def _by_rule(self, ranks: dict[str, int], sources: list[str | None]) -> str:
        groups = list(map(ScriptGroup, self.names or (), self._settings, sources))
        decays = (
            parameters.layer_decay_in(self._depths, self.naming, groups, key) for key in ("lr", "lr_scale")
        )
        return groups_by_rule(ranks, groups, next(filter(None, decays), None) if ranks else None)

    @cached_property
    def _depths(self) -> ParameterDepths:
        return ParameterDepths(self._optimizer, self.naming)


def _is_rising(values: list[Any]) -> bool:
    return all(earlier < later for earlier, later in pairwise(values))


def _names(optimizer: Optimizer, naming: Naming) -> list[list[str]] | None:
    """Each group's names in the unwrapped model, if they are all known and belong to one model."""
    if not naming.complete or len(naming.models) > 1:
        return None
    names = [unwrapped(name.text) for name in naming.names if name]
    if len(set(names)) < len(names):
        return None
    return [names[part.start : part.stop] for part in optimizer.members]


def _settings(group: Group, shown: list[str]) -> dict[str, Any]:
    values = {
        key: plain(group.fields[key])
        for key in shown
        if key in group.fields and is_editable(group.fields[key])
    }
    if (start := start_rate(group)) is not None:
        values["lr"] = start
    return {
        key: value for key, value in values.items() if not isinstance(value, float) or math.isfinite(value)
    }


def _paddle_equivalent(optimizer: Optimizer, naming: Naming, groups: list[NamedGroup]) -> str:
    entries = []
    for named, group in zip(groups, optimizer.groups, strict=True):
        decay = None if group.weight_decay is None else repr(float(group.weight_decay))
        entries.append((named.parameters, named.lr_mult, decay))
    return paddle_by_rule(optimizer, naming, entries)
