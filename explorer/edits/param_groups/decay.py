"""Changes the groups' weight decay, and the schedule of it if there is one."""

import math

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.edits.draft import Draft
from explorer.edits.param_groups import bases
from explorer.edits.param_groups.rate_fields import ValuePlace, scale
from explorer.edits.param_groups.verdicts import setting_verdict
from explorer.training.groups.multipliers import SCRIPT_KEYS, ScheduledValue
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.schedulers.catalog import RATE_LISTS
from explorer.training.values.plain import store, tidy


def _store(draft: Draft, optimizer: Optimizer, group: Group, decay: float) -> None:
    old = group.weight_decay
    if old is None:
        raise Refused(
            tr(
                "Group {number} has no weight decay: this optimizer ({title}) uses none.",
                number=group.number,
                title=optimizer.title,
            )
        )
    if math.isclose(old, decay, rel_tol=1e-12):
        return
    store(group.fields, "weight_decay", decay)
    scheduled = draft.schedulers_of(optimizer, "weight_decay")
    if not scheduled:
        draft.judge(*setting_verdict(draft, optimizer, "weight_decay"))
        return
    places: list[ValuePlace] = [
        (values, group.number) for scheduler in scheduled for _, values in scheduler.lists(RATE_LISTS)
    ]
    if "initial_weight_decay" in group.fields:
        places.append((group.fields, "initial_weight_decay"))
    if old:
        for place in places:
            scale(place, decay / old)
    draft.judge(
        "approximately", tr("Weight decay is scheduled, and its schedule goes on towards the same end.")
    )


def set_multipliers(draft: Draft, optimizer: Optimizer, wanted: dict[int, float]) -> None:
    """`wanted` goes by the groups' numbers."""
    found = bases.current(draft, optimizer, "decay")
    assert found.base is not None
    for number, factor in wanted.items():
        group, before = optimizer.groups[number], found.factors[number]
        _store(draft, optimizer, group, tidy(found.base.now * factor))
        for key in SCRIPT_KEYS["decay"]:
            bases.follow_in_script_key(group, key, before, factor)
    bases.record(draft, optimizer, "decay", [wanted.get(at, old) for at, old in enumerate(found.factors)])


def move_base(draft: Draft, optimizer: Optimizer, value: float) -> None:
    found = bases.current(draft, optimizer, "decay")
    if found.base is None:
        raise Refused(tr("This optimizer ({title}) has no weight decay.", title=optimizer.title))
    old = found.base.now
    for group in optimizer.scheduled_groups:
        if group.weight_decay is not None:
            _store(draft, optimizer, group, tidy(group.weight_decay * value / old) if old else value)
    draft.edits_of(optimizer).bases["decay"] = ScheduledValue(value, None)
    bases.record(draft, optimizer, "decay", found.factors if old and value else [None] * len(found.factors))


def set_decays(draft: Draft, optimizer: Optimizer, groups: list[Group], decay: float) -> None:
    if len(groups) == len(optimizer.groups):
        move_base(draft, optimizer, decay)
    base = bases.current(draft, optimizer, "decay").base
    if base and base.now:
        set_multipliers(draft, optimizer, {group.number: decay / base.now for group in groups})
    for group in groups:
        _store(draft, optimizer, group, decay)
