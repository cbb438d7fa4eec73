"""Reads what the user says of a Paddle optimizer, in the words of either framework."""

import math
from collections.abc import Mapping
from typing import Any

from explorer.convert.optimizers.refusals import no_equivalent, which_adam
from explorer.convert.optimizers.rules import (
    ADAMS,
    BETA_NAMES,
    OPTIMIZER_RULES,
    PADDLE_ARGUMENTS,
    PLAIN_SGD,
    OptimizerRule,
)
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import either, tr
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Optimizer
from explorer.training.values.parsing import parsed_like, rate

# What Paddle's rho and epsilon are in torch depends on the optimizer.
_TORCH_WORDS = {
    "learning_rate": "lr",
    "optimizer": "kind",
    **{paddle: torch for torch, paddle in PADDLE_ARGUMENTS.items() if paddle not in ("rho", "epsilon")},
}


def read_given(optimizer: Optimizer | None, given: Mapping[str, Any]) -> tuple[OptimizerRule, dict[str, Any]]:
    """The rule that fits the saved state and the user's word, and the user's settings in torch's terms."""
    settings = _renamed(given, _TORCH_WORDS)
    if "decoupled_weight_decay" in settings:
        is_decoupled = parsed_like(False, settings.pop("decoupled_weight_decay"), "decoupled_weight_decay")
        settings.setdefault("kind", "AdamW" if is_decoupled else "Adam")
    rule = _rule(optimizer, settings)
    if rule.paddle == "RMSProp":
        settings = _renamed(settings, {"rho": "alpha"})
        if "epsilon" in settings:
            # Paddle's epsilon sits inside the square root.
            settings["eps"] = math.sqrt(rate(settings.pop("epsilon"), "epsilon"))
    else:
        settings = _renamed(settings, {"epsilon": "eps"})
    _require_known(rule, settings)
    return rule, settings


def _renamed(settings: Mapping[str, Any], words: Mapping[str, str]) -> dict[str, Any]:
    return {words.get(key, key): value for key, value in settings.items()}


def _rule(optimizer: Optimizer | None, settings: Mapping[str, Any]) -> OptimizerRule:
    saved = optimizer.kind if optimizer and optimizer.slots else None
    fitting = list(OPTIMIZER_RULES) if saved is None else _rules_that_save(saved)
    if "kind" in settings:
        return _named(fitting, str(settings["kind"]))
    if saved == "Adam" and rate(settings.get("weight_decay", 0), "weight_decay"):
        raise which_adam(tr("Adam and AdamW save the same state, but apply weight decay differently."))
    return fitting[0] if saved else PLAIN_SGD


def _rules_that_save(kind: str) -> list[OptimizerRule]:
    classes = ADAMS if kind == "Adam" else (kind,)
    if rules := [rule for rule in OPTIMIZER_RULES if rule.paddle in classes]:
        return rules
    if kind == catalog.UNKNOWN:
        raise no_equivalent(tr("torch has no equivalent of Paddle's optimizer here."))
    raise no_equivalent(tr("torch has no equivalent of Paddle's {optimizer}.", optimizer=kind))


def _named(rules: list[OptimizerRule], typed: str) -> OptimizerRule:
    """Paddle's class is looked for first, since torch's SGD is two of Paddle's."""
    word = typed.strip().lower()
    named = [rule for rule in rules if rule.paddle.lower() == word]
    named += [rule for rule in rules if rule.torch.lower() == word]
    if not named:
        raise no_equivalent(
            tr(
                "The saved state is not {given}'s. It fits {optimizers}.",
                given=typed,
                optimizers=either(rule.paddle for rule in rules),
            )
        )
    return named[0]


def _require_known(rule: OptimizerRule, settings: Mapping[str, Any]) -> None:
    known = {*rule.defaults, "lr", "kind", "step"}
    if rule.has_betas:
        known.update(BETA_NAMES)
    if unknown := [key for key in settings if key not in known]:
        raise Refused(
            tr(
                "{optimizer} has no setting called {unknown}. It has: {known}.",
                optimizer=rule.torch,
                unknown=text.some(unknown),
                known=text.listed(["lr", *rule.defaults]),
            )
        )
