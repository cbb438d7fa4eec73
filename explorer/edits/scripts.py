"""The code that builds an optimizer's groups. Torch pairs state by position, so new groups need a new script.

Text from the file enters the code only through repr().
"""

import math
import textwrap
from collections import defaultdict
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.formats.values import number
from explorer.training.groups.multipliers import MultipliedKey, bases_of
from explorer.training.naming.names import Naming, namings
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.trainers import all_trainers, trainer_of
from explorer.training.trainers.configs import GroupConfig, GroupHook, NamedGroup
from explorer.training.values.plain import is_editable, plain
from explorer.training.weights.wrappers import unwrapped

_FRAMEWORK_TITLES = {"torch": "PyTorch", "paddle": "Paddle"}
_TORCH_CLASSES = {kind.name for kind in catalog.TORCH_KINDS} | {"AdamW"}
_SHOWN = ("name", "lr", "weight_decay", "momentum", "betas", "lr_scale")
_WIDTH = 100
_INDENT = 8

# By a slot's key: the group that it was in when the file was saved, and its position there.
Origins = dict[Any, tuple[int, int]]


def group_scripts(checkpoint: Checkpoint, optimizer: Optimizer, origins: Origins | None) -> dict[str, str]:
    """Code for each framework and each trainer's config that can build the groups. The likeliest is first."""
    if not optimizer.saves_groups:
        return {}
    trainer = trainer_of(checkpoint)
    names = _names(optimizer, namings(checkpoint)[optimizer])
    if trainer.group_hook:
        return _hooked_scripts(
            trainer.group_hook, optimizer, names, origins or positions_in_groups(optimizer)
        )
    found = {"torch": _torch_script(optimizer, names, origins)}
    if names is not None:
        bases = bases_of(checkpoint, optimizer)
        groups = [
            NamedGroup(own, bases.lr_mult(group), bases.decay_mult(group))
            for own, group in zip(names, optimizer.groups, strict=True)
        ]
        found |= {key: config.write(groups) for key, config in _configs().items()}
        found["paddle"] = _paddle_equivalent(optimizer, groups)
    if own := trainer.group_config:
        found = {own.key: found.get(own.key), **found}
    return {key: code for key, code in found.items() if code}


def is_torch_class(optimizer: Optimizer) -> bool:
    """Whether its kind is the name of a class in torch.optim."""
    return optimizer.kind in _TORCH_CLASSES and not optimizer.library


def positions_in_groups(optimizer: Optimizer) -> Origins:
    return {
        key: (group.number, at) for group in optimizer.groups for at, key in enumerate(group.fields["params"])
    }


def script_title(key: str) -> str:
    """For a key of `group_scripts`."""
    hooks = {
        trainer.group_hook.key: trainer.group_hook.title for trainer in all_trainers() if trainer.group_hook
    }
    return _FRAMEWORK_TITLES.get(key) or hooks.get(key) or _configs()[key].title


def _hooked_scripts(
    hook: GroupHook, optimizer: Optimizer, names: list[list[str]] | None, origins: Origins
) -> dict[str, str]:
    """By position if it can, as such a trainer may rename weights for saving. Not translated: code."""
    if groups := _from_origins(optimizer, origins):
        names = None
    elif names:
        groups = f"model = {hook.model}\n{_from_names(optimizer, names)}"
    script = _torch_script(optimizer, names, origins)
    if groups is None or script is None:
        return {}
    before, _, after = hook.code.partition("{groups}\n")
    start, _, indent = before.rpartition("\n")
    return {hook.key: f"{start}\n{textwrap.indent(groups, indent)}{after}", "torch": script}


def _configs() -> dict[str, GroupConfig]:
    return {
        trainer.group_config.key: trainer.group_config for trainer in all_trainers() if trainer.group_config
    }


def _names(optimizer: Optimizer, naming: Naming) -> list[list[str]] | None:
    """Each group's names in the unwrapped model, if they are all known and belong to one model."""
    if not naming.complete or len(naming.models) > 1:
        return None
    names = [unwrapped(name.text) for name in naming.names if name]
    if len(set(names)) < len(names):
        return None
    return [names[part.start : part.stop] for part in optimizer.members]


def _listed(items: list[Any]) -> str:
    """`items` as the inside of a list, broken only between items."""
    lines = [""]
    for item in map(repr, items):
        if lines[-1] and _INDENT + len(lines[-1]) + len(item) > _WIDTH:
            lines.append("")
        lines[-1] += f"{item}, "
    return textwrap.indent("\n".join(line.rstrip() for line in lines), " " * _INDENT)


def _groups_code(lookup: str, groups: list[tuple[list[Any], str]]) -> str:
    """Each group is the keys to look up, and the code for its settings. Not translated: code."""
    entries = [
        f'    {{"params": [{lookup} in [\n{_listed(keys)}\n    ]]{settings}}},\n' for keys, settings in groups
    ]
    return f"param_groups = [\n{''.join(entries)}]\n"


def _by_name(groups: list[tuple[list[Any], str]]) -> str:
    """Not translated: code."""
    lookup = "parameters = dict(model.named_parameters())  # the model itself, not a wrapper around it\n"
    return lookup + _groups_code("parameters[name] for name", groups)


def _by_position(groups: list[tuple[list[Any], str]]) -> str:
    """Not translated: code."""
    lookup = (
        'before = [group["params"] for group in optimizer.param_groups]  # as the script builds them now\n'
    )
    return lookup + _groups_code("before[group][at] for group, at", groups)


def _torch_settings(group: Group) -> str:
    values = {
        key: plain(group.fields[key])
        for key in _SHOWN
        if key in group.fields and is_editable(group.fields[key])
    }
    if (start := number(group.fields.get("initial_lr"))) is not None:
        values["lr"] = start
    return "".join(f", {key!r}: {value!r}" for key, value in values.items() if _has_literal(value))


def _has_literal(value: Any) -> bool:
    return not isinstance(value, float) or math.isfinite(value)


def _from_names(optimizer: Optimizer, names: list[list[str]]) -> str:
    return _by_name(list(zip(names, map(_torch_settings, optimizer.groups), strict=True)))


def _from_origins(optimizer: Optimizer, origins: Origins | None) -> str | None:
    if origins is None or not all(slot.key in origins for slot in optimizer.slots):
        return None
    return _by_position(
        [
            ([origins[key] for key in group.fields["params"]], _torch_settings(group))
            for group in optimizer.groups
        ]
    )


def _torch_script(optimizer: Optimizer, names: list[list[str]] | None, origins: Origins | None) -> str | None:
    """Not translated: code."""
    code = _from_names(optimizer, names) if names else _from_origins(optimizer, origins)
    if code is None:
        return None
    if not is_torch_class(optimizer):
        return code + "# Pass param_groups to your optimizer, and build the scheduler after it."
    return (
        code
        + f"optimizer = torch.optim.{optimizer.kind}(param_groups)  # loading restores the other settings"
    )


def paddle_script(groups: list[tuple[list[str], float | None, str | None]]) -> str:
    """Each group is its names, its lr multiplier, and an expression for its decay. Not translated: code."""
    entries: list[tuple[list[Any], str]] = []
    for names, factor, decay in groups:
        settings = ""
        if factor is not None:
            settings += f', "learning_rate": {factor!r}'
        if decay:
            settings += f', "weight_decay": {decay}'
        entries.append((names, settings))
    advice = "# Pass parameters=param_groups. In Paddle a group's learning_rate is a multiplier."
    return _by_name(entries) + advice


def _paddle_equivalent(optimizer: Optimizer, groups: list[NamedGroup]) -> str:
    entries = []
    for named, group in zip(groups, optimizer.groups, strict=True):
        decay = None if group.weight_decay is None else repr(float(group.weight_decay))
        entries.append((named.parameters, named.lr_mult, decay))
    return paddle_script(entries)


def paddle_multipliers(naming: Naming, by_slot: dict[int, dict[MultipliedKey, float]]) -> str:
    """Groups for the multipliers that a Paddle file cannot hold. Not translated: code."""
    if not naming.complete:
        factors = {key: value for wanted in by_slot.values() for key, value in wanted.items()}
        return "\n".join(f"# Multiply the optimizer's {key} by {value!r}." for key, value in factors.items())
    groups: dict[tuple[float, float | None], list[str]] = defaultdict(list)
    for position, name in enumerate(naming.names):
        wanted = by_slot.get(position, {})
        groups[wanted.get("lr", 1.0), wanted.get("decay")].append(name.text if name else "")
    return paddle_script([(names, lr, _decay_expression(decay)) for (lr, decay), names in groups.items()])


def _decay_expression(multiplier: float | None) -> str | None:
    if multiplier is None:
        return None
    return f"{multiplier!r} * weight_decay" if multiplier else "0.0"
