"""Keeps multipliers reading back as they were set."""

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.edits.draft import Draft
from explorer.formats.values import number
from explorer.training.groups.multipliers import GROUP_KEYS, OUR_KEYS, MultipliedKey, Multipliers, multipliers
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.values.plain import store, tidy

_SETTING_NAMES: dict[MultipliedKey, str] = {"lr": tr("lr"), "decay": tr("decay")}


def current(draft: Draft, optimizer: Optimizer, setting: MultipliedKey) -> Multipliers:
    """Once every group is at 0, only the draft still knows the base."""
    found = multipliers(draft.checkpoint, optimizer, setting)
    remembered = draft.edits_of(optimizer).bases
    if found.base and any(found.base):
        remembered[setting] = found.base
    return found._replace(base=remembered.get(setting, found.base))


def require_base(draft: Draft, optimizer: Optimizer, setting: MultipliedKey, factor: float) -> None:
    """Refuses unless there is a base for `factor` to multiply."""
    base, key = current(draft, optimizer, setting).base, GROUP_KEYS[setting]
    if base is None:
        raise Refused(
            tr("This optimizer ({title}) has no {key} to multiply.", title=optimizer.title, key=key)
        )
    if factor and not any(base):
        raise Refused(
            tr(
                "The base {setting} is 0, so a multiplier of {factor} changes nothing. Set the value itself "
                "({remedy}).",
                setting=_SETTING_NAMES[setting],
                factor=text.number(factor),
                remedy=Remedy("set", blank=f"GROUP:{key}=X"),
            )
        )


def follow_in_script_key(group: Group, key: str, before: float | None, factor: float) -> None:
    """Some scripts keep the multiplier in the group, and apply it again every epoch."""
    if (own := number(group.fields.get(key))) is not None and before != factor:
        store(group.fields, key, tidy(own * factor / before) if before else factor)


def record(draft: Draft, optimizer: Optimizer, setting: MultipliedKey, factors: list[float | None]) -> None:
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
