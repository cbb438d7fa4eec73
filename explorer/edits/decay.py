"""Weight-decay edits."""

import math
from dataclasses import dataclass

from explorer.core.errors import Refused, WouldNotHold
from explorer.edits import bases
from explorer.edits.draft import Draft, Edit
from explorer.edits.rate_fields import Cell, scale
from explorer.edits.verdicts import judge_setting
from explorer.training.groups.multipliers import SCRIPT_KEYS, Level
from explorer.training.optimizers.finding import Group, Optimizer
from explorer.training.schedulers.finding import RATE_LISTS
from explorer.training.typed import rate, store, tidy


def _store(draft: Draft, optimizer: Optimizer, group: Group, decay: float) -> None:
    old = group.weight_decay
    if old is None:
        raise Refused(
            f"Group {group.number} has no weight decay: this optimizer ({optimizer.title}) uses none."
        )
    if math.isclose(old, decay, rel_tol=1e-12):
        return
    store(group.fields, "weight_decay", decay)
    scheduled = draft.stages_of(optimizer, "weight_decay")
    if not scheduled:
        judge_setting(draft, optimizer, "weight_decay")
        return
    cells: list[Cell] = [
        (values, group.number) for stage in scheduled for _, values in stage.lists(RATE_LISTS)
    ]
    if "initial_weight_decay" in group.fields:
        cells.append((group.fields, "initial_weight_decay"))
    for cell in cells if old else ():
        scale(cell, decay / old)
    draft.judge("approximately", "Weight decay is scheduled, and its schedule goes on towards the same end.")


def set_multipliers(draft: Draft, optimizer: Optimizer, wanted: dict[int, float]) -> None:
    """`wanted` goes by the groups' numbers."""
    found = bases.current(draft, optimizer, "decay")
    assert found.base is not None
    for group in (optimizer.groups[n] for n in wanted):
        factor, before = wanted[group.number], found.factors[group.number]
        _store(draft, optimizer, group, tidy(found.base.now * factor))
        for key in SCRIPT_KEYS["decay"]:
            bases.follow_in_script_key(group, key, before, factor)
    bases.record(draft, optimizer, "decay", [wanted.get(n, old) for n, old in enumerate(found.factors)])


def _move_base(draft: Draft, optimizer: Optimizer, value: float) -> None:
    found = bases.current(draft, optimizer, "decay")
    if found.base is None:
        raise Refused(f"This optimizer ({optimizer.title}) has no weight decay.")
    old = found.base.now
    for group in optimizer.scheduled_groups:
        if group.weight_decay is not None:
            _store(draft, optimizer, group, tidy(group.weight_decay * value / old) if old else value)
    draft.tuning(optimizer).bases["decay"] = Level(value, None)
    bases.record(draft, optimizer, "decay", found.factors if old and value else [None] * len(found.factors))


def set_decays(draft: Draft, optimizer: Optimizer, groups: list[Group], decay: float) -> None:
    if len(groups) == len(optimizer.groups):
        _move_base(draft, optimizer, decay)
    base = bases.current(draft, optimizer, "decay").base
    if base and base.now:
        set_multipliers(draft, optimizer, {group.number: decay / base.now for group in groups})
    for group in groups:
        _store(draft, optimizer, group, decay)


@dataclass(frozen=True)
class SetBaseDecay(Edit):
    """Moves every group, keeping its multiplier."""

    value: float | str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return f"Set base decay to {self.value}"

    def apply(self, draft: Draft) -> None:
        value, optimizer = rate(self.value, "The base decay"), draft.optimizer(self.optimizer)
        if optimizer.framework == "paddle":
            raise WouldNotHold(
                "A Paddle file holds no weight decay.", f"weight_decay={value!r}  # the optimizer's argument"
            )
        _move_base(draft, optimizer, value)
