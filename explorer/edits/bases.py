"""Keeps multipliers reading back as they were set."""

from explorer.core import text
from explorer.core.errors import Refused
from explorer.edits.draft import Draft
from explorer.formats.values import number
from explorer.training.groups.multipliers import OUR_KEYS, Multipliers, Setting, multipliers
from explorer.training.optimizers.finding import Group, Optimizer
from explorer.training.typed import store, tidy


def current(draft: Draft, optimizer: Optimizer, setting: Setting) -> Multipliers:
    """Once every group is at 0, only the draft still knows the base."""
    found, remembered = multipliers(draft.checkpoint, optimizer, setting), draft.tuning(optimizer).bases
    if found.base and any(found.base):
        remembered[setting] = found.base
    return found._replace(base=remembered.get(setting, found.base))


def with_base(draft: Draft, optimizer: Optimizer, setting: Setting, factor: float) -> Multipliers:
    """The multipliers, if there is a base for `factor` to multiply."""
    found = current(draft, optimizer, setting)
    key = "lr" if setting == "lr" else "weight_decay"
    if found.base is None:
        raise Refused(f"This optimizer ({optimizer.title}) has no {key} to multiply.")
    if factor and not any(found.base):
        raise Refused(
            f"The base {setting} is 0, so a multiplier of {text.number(factor)} changes nothing. Set the "
            f"value itself (--set GROUP:{key}=X)."
        )
    return found


def follow_in_script_key(group: Group, key: str, before: float | None, factor: float) -> None:
    """Some scripts keep the multiplier in the group, and apply it again every epoch."""
    if (own := number(group.fields.get(key))) is not None and before != factor:
        store(group.fields, key, tidy(own * factor / before) if before else factor)


def record(draft: Draft, optimizer: Optimizer, setting: Setting, factors: list[float | None]) -> None:
    """Notes the multipliers in the groups, unless the file shows them without that."""
    key = OUR_KEYS[setting]
    for group in optimizer.groups:
        group.fields.pop(key, None)
    # A resumed run saves its own config, which may be another.
    readings = (multipliers(draft.checkpoint, optimizer, setting, config) for config in (True, False))
    if all(reading.agrees_with(factors) for reading in readings):
        return
    for group, factor in zip(optimizer.groups, factors, strict=True):
        if factor is not None:
            group.fields[key] = float(factor)
