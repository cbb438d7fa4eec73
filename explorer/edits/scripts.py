"""The code that builds an optimizer's groups. Torch pairs state by position, so new groups need a new script.

Text from the file enters the code only through repr().
"""

import math
import textwrap
from collections import defaultdict
from typing import Any

from explorer.edits.draft import Tuning
from explorer.formats.values import number
from explorer.training.groups.multipliers import Bases
from explorer.training.naming.names import Naming
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import Group, Optimizer
from explorer.training.typed import is_editable, plain
from explorer.training.weights.wrappers import unwrapped

_CLASSES = {kind.name for kind in catalog.TORCH_KINDS} | {"AdamW"}
_SHOWN = ("name", "lr", "weight_decay", "momentum", "betas", "lr_scale")
_WIDTH = 100


def _names(optimizer: Optimizer, naming: Naming) -> list[list[str]] | None:
    """Each group's names in the unwrapped model, if they are all known and belong to one model."""
    if not naming.complete or len(naming.models) > 1:
        return None
    names = [unwrapped(name.text) for name in naming.names if name]
    return (
        [names[part.start : part.stop] for part in optimizer.members]
        if len(set(names)) == len(names)
        else None
    )


def _listed(items: list[Any], indent: int) -> str:
    """`items` as the inside of a list, broken only between items."""
    lines = [""]
    for item in map(repr, items):
        if lines[-1] and indent + len(lines[-1]) + len(item) > _WIDTH:
            lines.append("")
        lines[-1] += f"{item}, "
    return textwrap.indent("\n".join(line.rstrip() for line in lines), " " * indent)


def _groups_code(variable: str, lookup: str, groups: list[tuple[list[Any], str]]) -> str:
    entries = [
        f'    {{"params": [{lookup} in [\n{_listed(keys, 8)}\n    ]]{settings}}},\n'
        for keys, settings in groups
    ]
    return f"{variable} = [\n{''.join(entries)}]\n"


def _by_name(groups: list[tuple[list[Any], str]]) -> str:
    lookup = "parameters = dict(model.named_parameters())  # the model itself, not a wrapper around it\n"
    return lookup + _groups_code("param_groups", "parameters[name] for name", groups)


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


def torch_script(optimizer: Optimizer, naming: Naming, tuning: Tuning | None) -> str | None:
    settings = [_torch_settings(group) for group in optimizer.groups]
    if names := _names(optimizer, naming):
        code = _by_name(list(zip(names, settings, strict=True)))
    elif tuning and all(slot.key in tuning.origins for slot in optimizer.slots):
        places = [[tuning.origins[key] for key in group.fields["params"]] for group in optimizer.groups]
        code = (
            'before = [group["params"] for group in optimizer.param_groups]  # as the script builds them '
            "now\n"
        )
        code += _groups_code(
            "param_groups", "before[group][at] for group, at", list(zip(places, settings, strict=True))
        )
    else:
        return None
    if optimizer.kind not in _CLASSES:
        return code + "# Pass param_groups to your optimizer, and build the scheduler after it."
    return (
        code
        + f"optimizer = torch.optim.{optimizer.kind}(param_groups)  # loading restores the other settings"
    )


def paddle_script(groups: list[tuple[list[str], float | None, str | None]]) -> str:
    """`groups` holds names, the lr multiplier, and an expression for the weight decay."""
    entries: list[tuple[list[Any], str]] = [
        (
            names,
            f', "learning_rate": {factor!r}' * (factor is not None)
            + f', "weight_decay": {decay}' * bool(decay),
        )
        for names, factor, decay in groups
    ]
    return (
        _by_name(entries)
        + "# Pass parameters=param_groups. In Paddle a group's learning_rate is a multiplier."
    )


def paddle_equivalent(optimizer: Optimizer, naming: Naming, bases: Bases) -> str | None:
    names = _names(optimizer, naming)
    if names is None:
        return None
    decays = [
        None if group.weight_decay is None else repr(float(group.weight_decay)) for group in optimizer.groups
    ]
    return paddle_script(list(zip(names, map(bases.lr_mult, optimizer.groups), decays, strict=True)))


def paddle_wishes(naming: Naming, wishes: dict[int, dict[str, float]]) -> str:
    """Groups for the multipliers that a Paddle file cannot hold."""
    if not naming.complete:
        factors = {key: value for wish in wishes.values() for key, value in wish.items()}
        return "\n".join(f"# Multiply the optimizer's {key} by {value!r}." for key, value in factors.items())
    groups: dict[tuple[float, float | None], list[str]] = defaultdict(list)
    for position, name in enumerate(naming.names):
        wish = wishes.get(position, {})
        groups[wish.get("lr", 1.0), wish.get("decay")].append(name.text if name else "")
    return paddle_script(
        [
            (names, lr, None if decay is None else f"{decay!r} * weight_decay" if decay else "0.0")
            for (lr, decay), names in groups.items()
        ]
    )


def paramwise_config(optimizer: Optimizer, naming: Naming, bases: Bases) -> str | None:
    """mmcv and mmengine give each parameter its own group, and take the longest key found in its name."""
    names = _names(optimizer, naming)
    if names is None or any(len(group) != 1 for group in names):
        return None
    wanted: dict[str, dict[str, float | None]] = {}
    for (name,), group in zip(names, optimizer.groups, strict=True):
        found = {"lr_mult": bases.lr_mult(group), "decay_mult": bases.decay_mult(group)}
        wanted[name] = {key: value for key, value in found.items() if value not in (None, 1)}
    keys = _covering_keys(wanted)
    while wrong := [name for name in wanted if name not in keys and _lookup(keys, name) != wanted[name]]:
        keys.update({name: wanted[name] for name in wrong})
    # An empty paramwise_cfg would switch the feature off, and leave one group.
    entries = "".join(
        f"    {key!r}: {factors!r},\n" for key, factors in (keys or {names[0][0]: {"lr_mult": 1.0}}).items()
    )
    return f"paramwise_cfg = dict(custom_keys={{\n{entries}}})"


def _covering_keys(wanted: dict[str, dict[str, float | None]]) -> dict[str, dict[str, float | None]]:
    """For each changed parameter, the outermost module in which all are changed alike."""

    def prefixes(name: str) -> list[str]:
        return [name[: at + 1] for at, letter in enumerate(name) if letter == "."] + [name]

    variety: dict[str, set[str]] = defaultdict(set)
    for name, factors in wanted.items():
        for prefix in prefixes(name):
            variety[prefix].add(repr(factors))
    return {
        next(p for p in prefixes(name) if len(variety[p]) == 1): factors
        for name, factors in wanted.items()
        if factors
    }


def _lookup(keys: dict[str, dict[str, float | None]], name: str) -> dict[str, float | None]:
    found = min((key for key in keys if key in name), key=lambda key: (-len(key), key), default=None)
    return {} if found is None else keys[found]
