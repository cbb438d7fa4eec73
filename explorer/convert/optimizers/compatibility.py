"""Which of Paddle's optimizers can go on from a torch one, or why none can."""

from collections.abc import Mapping
from typing import Any

from explorer.convert.optimizers.refusals import no_equivalent, which_adam
from explorer.convert.optimizers.rules import ADAMS, MOMENTUM, OPTIMIZER_RULES, PLAIN_SGD, OptimizerRule
from explorer.convert.optimizers.scaling import damping
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.formats.values import describe, number
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Optimizer
from explorer.training.values.plain import plain

# A setting below this can be squared without overflow.
_LARGEST_SETTING = 1e100


def paddle_rule_for(optimizer: Optimizer, given_kind: str | None) -> OptimizerRule:
    """`given_kind` is the user's word, for a file that does not say which Adam it has."""
    kind = _kind(optimizer, given_kind)
    groups = [{key: plain(value) for key, value in group.settings.items()} for group in optimizer.groups]
    rule = _rule(kind, groups)
    for group in groups:
        if feature := _missing_feature(rule, group):
            raise no_equivalent(
                tr(
                    "Paddle's {optimizer} has no {feature}, so training would go another way.",
                    optimizer=rule.paddle,
                    feature=feature,
                )
            )
        _require_alike(rule, group, groups[0])
    _require_usable(optimizer, rule)
    return rule


def _kind(optimizer: Optimizer, given: str | None) -> str:
    if given:
        given = {adam.lower(): adam for adam in ADAMS}.get(given.strip().lower(), given)
    if optimizer.kind == catalog.ADAM_OR_ADAMW:
        if given is None or given not in ADAMS:
            raise which_adam(
                tr("This file has weight decay, and is too old to say whether it is Adam's or AdamW's.")
            )
        return given
    if given is None or given == optimizer.kind:
        return optimizer.kind
    # Without weight decay, Adam and AdamW are the same optimizer.
    if given in ADAMS and optimizer.kind in ADAMS and not any(one.weight_decay for one in optimizer.groups):
        return given
    raise Refused(
        tr(
            "The optimizer is {actual}, so it cannot be converted as {given}.",
            actual=optimizer.title,
            given=given,
        )
    )


def _rule(kind: str, groups: list[dict[str, Any]]) -> OptimizerRule:
    if kind == "SGD":
        return MOMENTUM if any(group.get("momentum") for group in groups) else PLAIN_SGD
    for rule in OPTIMIZER_RULES:
        if rule.torch == kind:
            return rule
    if kind == catalog.UNKNOWN:
        raise no_equivalent(tr("Paddle has no equivalent of this optimizer."))
    raise no_equivalent(tr("Paddle has no equivalent of {optimizer}.", optimizer=kind))


def _missing_feature(rule: OptimizerRule, group: Mapping[str, Any]) -> str | None:
    for setting in ("maximize", "lr_decay"):
        if group.get(setting):
            return setting
    if rule.torch in ("NAdam", "RAdam") and group.get("decoupled_weight_decay") and group.get("weight_decay"):
        return tr("decoupled decay")
    if group.get("dampening") == 1:
        return tr("full dampening")
    return None


def _require_alike(rule: OptimizerRule, group: Mapping[str, Any], first: Mapping[str, Any]) -> None:
    """Paddle's groups may differ only in their rate and their weight decay."""
    shared = [key for key in (*rule.defaults, "amsgrad") if key != "weight_decay"]
    if different := [key for key in shared if group.get(key) != first.get(key)]:
        raise no_equivalent(
            tr(
                "The groups differ in {settings}, which Paddle's groups cannot.",
                settings=text.some(different),
            )
        )


def _require_usable(optimizer: Optimizer, rule: OptimizerRule) -> None:
    """The conversion computes with the settings, so each must be what torch could have trained with."""
    for group in optimizer.groups:
        for key, default in rule.defaults.items():
            value = group.fields.get(key, None if key == "betas" else default)
            if not _is_usable(value, default, limit=1 if key == "betas" else _LARGEST_SETTING):
                raise Refused(
                    tr(
                        "The {key} of group {group} is {value}, so the optimizer cannot be converted. "
                        "Correct it with {set}, or add {weights_only}.",
                        key=key,
                        group=group.number,
                        value=describe(value),
                        set=Remedy("set", blank=f"{key}=VALUE"),
                        weights_only=Remedy("weights_only", True),
                    )
                )
    if not all(map(damping, optimizer.groups)) or any((slot.step or 0) < 0 for slot in optimizer.slots):
        raise no_equivalent(tr("The optimizer has a dampening of 1 or a negative step."))


def _is_usable(value: Any, default: Any, limit: float) -> bool:
    def in_range(one: Any) -> bool:
        held = number(one)
        return held is not None and 0 <= held < limit

    if type(default) is bool:
        return True
    if type(default) is tuple:
        return isinstance(value, list | tuple) and len(value) == len(default) and all(map(in_range, value))
    return in_range(value)
