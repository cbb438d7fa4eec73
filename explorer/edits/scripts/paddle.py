"""Code for Paddle, which pairs state by name. So the order of groups and their members is free."""

from collections import defaultdict
from typing import Any

from explorer.edits.depths import ParameterDepths
from explorer.edits.scripts.parameters import layer_decay_in, parameter_ranks
from explorer.edits.scripts.rules import Code, ScriptGroup, groups_by_rule
from explorer.training.groups.multipliers import MultipliedKey
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Optimizer
from explorer.training.weights.wrappers import unwrapped

# Not translated: code.
_NAMED = "named = [(name, p) for name, p in model.named_parameters() if p.trainable]"
# Not translated: code.
_ADVICE = "# Pass parameters=param_groups. In Paddle a group's learning_rate is a multiplier."

# A group's names, its lr multiplier, and an expression for its decay.
PaddleGroup = tuple[list[str], float | None, str | None]


def paddle_script(groups: list[PaddleGroup]) -> str:
    """By name, for a model that is known only by these names. Not translated: code."""
    listed = [ScriptGroup(names, _settings(factor, decay), None) for names, factor, decay in groups]
    return "\n".join(["named = list(model.named_parameters())", groups_by_rule({}, listed, None), _ADVICE])


def paddle_by_rule(optimizer: Optimizer, naming: Naming, groups: list[PaddleGroup]) -> str:
    """`groups` have the names of all the optimizer's parameters, without wrappers."""
    ranks = parameter_ranks(naming)
    if ranks is None:
        return paddle_script(groups)
    order = {name: position for position, name in enumerate(ranks)}
    joined: dict[tuple[float | None, str | None], list[str]] = defaultdict(list)
    for names, factor, decay in groups:
        joined[factor, decay] += names
    listed = [
        ScriptGroup(sorted(names, key=order.__getitem__), _settings(*key))
        for key, names in joined.items()
        if names
    ]
    layered = layer_decay_in(ParameterDepths(optimizer, naming), naming, listed, "learning_rate")
    return "\n".join([_NAMED, groups_by_rule(ranks, listed, layered, in_any_order=True), _ADVICE])


def paddle_multipliers(
    optimizer: Optimizer, naming: Naming, by_slot: dict[int, dict[MultipliedKey, float]]
) -> str:
    """Groups for the multipliers that a Paddle file cannot hold. Not translated: code."""
    if not naming.complete:
        factors = {key: value for wanted in by_slot.values() for key, value in wanted.items()}
        return "\n".join(f"# Multiply the optimizer's {key} by {value!r}." for key, value in factors.items())
    sets_decay = any("decay" in wanted for wanted in by_slot.values())
    groups: dict[tuple[float, str | None], list[str]] = defaultdict(list)
    for position, name in enumerate(naming.names):
        wanted = by_slot.get(position, {})
        decay = _decay_expression(wanted.get("decay", 1.0)) if sets_decay else None
        groups[wanted.get("lr", 1.0), decay].append(unwrapped(name.text) if name else "")
    return paddle_by_rule(optimizer, naming, [(names, *key) for key, names in groups.items()])


def _settings(factor: float | None, decay: str | None) -> dict[str, Any]:
    settings = {"learning_rate": factor, "weight_decay": None if decay is None else Code(decay)}
    return {key: value for key, value in settings.items() if value is not None}


def _decay_expression(multiplier: float) -> str:
    if multiplier == 1:
        return "weight_decay"
    return f"{multiplier!r} * weight_decay" if multiplier else "0.0"
