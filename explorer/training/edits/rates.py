"""Learning-rate and weight-decay edits, carried into every field that resumed training reads."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from explorer.core import text
from explorer.core.errors import Refused, WouldNotHold
from explorer.core.objects import fields_of
from explorer.formats.values import number
from explorer.training.edits.draft import Draft, Edit
from explorer.training.edits.groups import isolate
from explorer.training.edits.selection import matching_slots
from explorer.training.edits.typed import rate, store
from explorer.training.frameworks import layout
from explorer.training.optimizers import MMENGINE_BASE, PADDLE_SCHEDULER, Group, Optimizer
from explorer.training.schedulers import RATE_LISTS, SHARED_RATES, Stage

_GROUP_RATES = ("lr", "initial_lr", "max_lr", "min_lr", "swa_lr")

Cell = tuple[Any, Any]


def tidy(value: float) -> float:
    """0.3, not 0.30000000000000004."""
    if not math.isfinite(value):
        raise Refused("The result is too large to be a number.")
    return float(f"{value:.15g}")


def _scale(cell: Cell, factor: float) -> None:
    container, key = cell
    if old := number(container[key]):
        store(container, key, tidy(old * factor))


def rate_stages(draft: Draft, optimizer: Optimizer) -> list[Stage]:
    return [
        stage for stage in draft.stages(optimizer) if stage.target == "lr" and stage.kind != "timm scheduler"
    ]


def goes_by_lr_scale(draft: Draft, optimizer: Optimizer) -> bool:
    """timm and its relatives compute one schedule and multiply it by each group's `lr_scale`."""
    if rate_stages(draft, optimizer):
        return False
    in_timm = layout(draft.checkpoint) == "timm" or any(
        s.kind == "timm scheduler" for s in draft.stages(optimizer)
    )
    return in_timm or any("lr_scale" in group.fields for group in optimizer.groups)


class _Rates:
    """The fields that hold one optimizer's learning rates."""

    def __init__(self, draft: Draft, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        self._tuning = draft.tuning(optimizer)
        self._stages = rate_stages(draft, optimizer)
        self._by_lr_scale = goes_by_lr_scale(draft, optimizer)
        if self._tuning.unit_rates is None and (base := optimizer.base_group) and base.lr:
            held = {label: number(box[key]) or 0 for label, (box, key) in self._cells(base).items()}
            held.setdefault("lr_scale", 1.0)
            self._tuning.unit_rates = {label: value / base.lr for label, value in held.items()}

    def _cells(self, group: Group) -> dict[str, Cell]:
        keys = ("lr", "lr_scale") if self._by_lr_scale else _GROUP_RATES
        cells: dict[str, Cell] = {key: (group.fields, key) for key in keys if key in group.fields}
        # A composite scheduler shares some lists with its stages.
        lists = {
            id(values): (f"{stage.path}/{name}", values)
            for stage in self._stages
            for name, values in stage.lists(RATE_LISTS)
        }
        cells.update(
            {label: (values, group.number) for label, values in lists.values() if group.number < len(values)}
        )
        return cells

    def scale(self, group: Group, factor: float) -> None:
        if self._by_lr_scale:
            group.fields.setdefault("lr_scale", 1.0)
        for cell in self._cells(group).values():
            _scale(cell, factor)
        self._tuning.factors[id(group.fields)] = self._tuning.factors.get(id(group.fields), 1.0) * factor

    def set(self, group: Group, lr: float) -> None:
        old = group.lr
        if old is None:
            raise Refused(f"Group {group.number} has no learning rate; this optimizer computes its own.")
        if math.isclose(old, lr, rel_tol=1e-12):
            return
        cells, units = self._cells(group), self._tuning.unit_rates
        if old:
            self.scale(group, lr / old)
        elif units:
            for label, (container, key) in cells.items():
                store(container, key, tidy(units.get(label, 0) * lr))
            self._tuning.factors[id(group.fields)] = math.inf
        elif len(cells) > 1:
            raise Refused(f"Group {group.number} is at lr 0. {_advice_at_zero(self._optimizer)}")
        else:
            self._tuning.factors[id(group.fields)] = math.inf
        store(group.fields, "lr", lr)

    def follow_with_shared(self) -> None:
        """Fields that all groups share can follow only when all groups moved alike."""
        tuning, groups = self._tuning, self._optimizer.groups
        factors = [tuning.factors.get(id(group.fields), 1.0) for group in groups if group.lr is not None]
        if not 0 < factors[0] < math.inf or not all(math.isclose(factor, factors[0]) for factor in factors):
            return
        factor, tuning.shared_factor = factors[0] / tuning.shared_factor, factors[0]
        if math.isclose(factor, 1):
            return
        for cell in shared_cells(self._stages):
            _scale(cell, factor)
        if (defaults := fields_of(self._optimizer.fields.get(MMENGINE_BASE))) is not None:
            for cell in self._cells(Group(len(groups), "", defaults)).values():
                _scale(cell, factor)


def shared_cells(stages: list[Stage]) -> Iterator[Cell]:
    return ((stage.fields, key) for stage in stages for key in SHARED_RATES if number(stage.fields.get(key)))


def _advice_at_zero(optimizer: Optimizer) -> str:
    if not any("initial_lr" in group.fields for group in optimizer.groups):
        return "Give the base lr a value first (--base-lr X)."
    return (
        "A schedule is at 0 at the start of a warm-up and at its end. Set initial_lr instead, which "
        "rescales the whole schedule (--set GROUP:initial_lr=X)."
    )


def _check_takes_effect(draft: Draft, optimizer: Optimizer, wanted: dict[int, float]) -> None:
    if layout(draft.checkpoint) == "ultralytics":
        raise WouldNotHold(
            "ultralytics rebuilds its schedule from its arguments, and overwrites the saved rates every "
            "epoch.",
            f"YOLO({draft.checkpoint.name!r}).train(lr0={max(wanted.values())!r})  # a new run from these "
            "weights",
        )
    if optimizer.kind == "Rprop" and any(
        optimizer.slots[at].state for n in wanted for at in optimizer.members[n]
    ):
        factors = {n: tidy(lr / (optimizer.groups[n].lr or 1)) for n, lr in wanted.items()}
        raise WouldNotHold(
            "Once it has state, Rprop ignores lr and steps by each element's own step_size.",
            f"for group, factor in {factors!r}.items():  # after optimizer.load_state_dict(...)\n"
            '    for parameter in optimizer.param_groups[group]["params"]:\n'
            "        if parameter in optimizer.state:\n"
            '            optimizer.state[parameter]["step_size"] *= factor',
        )


def set_rates(draft: Draft, optimizer: Optimizer, wanted: dict[int, float]) -> None:
    """Give groups, by number, new learning rates."""
    wanted = {n: lr for n, lr in wanted.items() if lr != optimizer.groups[n].lr}
    if not wanted:
        return
    if optimizer.framework == "paddle":
        _set_paddle_rate(draft, optimizer, wanted[0])
        return
    _check_takes_effect(draft, optimizer, wanted)
    rates = _Rates(draft, optimizer)
    for group_number, lr in wanted.items():
        rates.set(optimizer.groups[group_number], lr)
    rates.follow_with_shared()


def set_initial_rates(draft: Draft, optimizer: Optimizer, groups: list[Group], initial_lr: float) -> None:
    """Rescale whole schedules, which works where the present rate is 0 too."""
    _check_takes_effect(draft, optimizer, {group.number: initial_lr for group in groups})
    rates = _Rates(draft, optimizer)
    for group in groups:
        old = number(group.fields["initial_lr"])
        if not old:
            raise Refused(
                f"Group {group.number} starts from 0, so its schedule cannot be rescaled. Set its lr."
            )
        rates.scale(group, initial_lr / old)
    rates.follow_with_shared()


def _set_paddle_rate(draft: Draft, optimizer: Optimizer, lr: float) -> None:
    schedule = fields_of(optimizer.fields.get(PADDLE_SCHEDULER))
    if schedule is None:
        raise WouldNotHold("This Paddle file holds no learning rate.", f"optimizer.set_lr({lr!r})")
    if "num_bad_epochs" not in schedule:
        raise WouldNotHold(
            "Paddle's schedulers recompute the rate from the script's own learning_rate at their next step.",
            "# Multiply the scheduler's learning_rate argument by "
            f"{tidy(lr / (optimizer.groups[0].lr or lr or 1))!r}, or:\n"
            f"scheduler.base_lr *= {lr!r} / scheduler.last_lr  # after optimizer.set_state_dict(...)\n"
            f"scheduler.last_lr = {lr!r}",
        )
    draft.tuning(optimizer)
    store(schedule, "last_lr", lr)
    draft.judge("yes", "Paddle's ReduceOnPlateau goes on from the saved rate.")
    draft.refresh()


def set_decay(draft: Draft, optimizer: Optimizer, group: Group, decay: float) -> None:
    old = group.weight_decay
    if old is None:
        raise Refused(
            f"Group {group.number} has no weight decay: this {optimizer.kind} optimizer does not use any."
        )
    draft.tuning(optimizer)
    if math.isclose(old, decay, rel_tol=1e-12):
        return
    store(group.fields, "weight_decay", decay)
    scheduled = draft.stages_of(optimizer, "weight_decay")
    if scheduled and old:
        cells = [(values, group.number) for stage in scheduled for _, values in stage.lists(RATE_LISTS)]
        for cell in cells + [(group.fields, "initial_weight_decay")] * (
            "initial_weight_decay" in group.fields
        ):
            _scale(cell, decay / old)
        draft.judge(
            "approximately",
            "Weight decay is scheduled; its schedule was rescaled, but not the value it ends at.",
        )
    else:
        draft.judge("yes", "The saved weight decay replaces the script's when the optimizer is loaded.")


@dataclass(frozen=True)
class SetBase(Edit):
    """Moves every group, keeping its multiplier."""

    setting: Literal["lr", "decay"]
    value: float | str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return f"Set base {self.setting} to {self.value}"

    def apply(self, draft: Draft) -> None:
        value, optimizer = rate(self.value, f"The base {self.setting}"), draft.optimizer(self.optimizer)
        tuning = draft.tuning(optimizer)
        old = getattr(tuning.bases, self.setting)
        if self.setting == "lr":
            self._move_rates(draft, optimizer, old, value)
        elif optimizer.framework == "paddle":
            raise WouldNotHold(
                "A Paddle file holds no weight decay.", f"weight_decay={value!r}  # the optimizer's argument"
            )
        elif old is None:
            raise Refused(f"This {optimizer.kind} optimizer has no weight decay.")
        else:
            for group in optimizer.groups:
                if group.weight_decay is not None:
                    set_decay(
                        draft, optimizer, group, tidy(group.weight_decay * value / old) if old else value
                    )
        tuning.bases = tuning.bases._replace(**{self.setting: value})

    @staticmethod
    def _move_rates(draft: Draft, optimizer: Optimizer, old: float | None, value: float) -> None:
        if optimizer.framework == "paddle":
            set_rates(draft, optimizer, {0: value})
        elif old is None:
            raise Refused("This optimizer has no learning rate; it computes its own.")
        elif old == 0 and any(group.lr for group in optimizer.groups):
            raise Refused(
                "The base lr is 0, so the other groups have no multiplier to keep. Set each group's lr."
            )
        else:
            rated = {group.number: group.lr for group in optimizer.groups if group.lr is not None}
            set_rates(
                draft, optimizer, {n: tidy(lr * value / old) if old else value for n, lr in rated.items()}
            )


@dataclass(frozen=True)
class SetMultiplier(Edit):
    """As in mmcv: lr = lr_mult × base lr, and weight_decay = decay_mult × base decay."""

    setting: Literal["lr", "decay"]
    selector: str
    value: float | str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return f"Set {self.setting} × of {self.selector} to {self.value}"

    def apply(self, draft: Draft) -> None:
        factor, optimizer = rate(self.value, "A multiplier"), draft.optimizer(self.optimizer)
        tuning = draft.tuning(optimizer)
        if optimizer.framework == "paddle":
            for position in matching_slots(optimizer, draft.naming(optimizer), self.selector):
                tuning.wishes.setdefault(position, {})[self.setting] = factor
            return
        base = getattr(tuning.bases, self.setting)
        if base is None:
            raise Refused(
                f"This {optimizer.kind} optimizer has no "
                f"{'lr' if self.setting == 'lr' else 'weight decay'} to multiply."
            )
        if base == 0 and factor:
            advice = (
                _advice_at_zero(optimizer)
                if self.setting == "lr"
                else "Set a weight decay instead (--set GROUP:weight_decay=X)."
            )
            raise Refused(
                f"The base {self.setting} is 0, so a multiplier of {text.number(factor)} changes nothing. "
                f"{advice}"
            )
        optimizer, groups = isolate(draft, self.optimizer, self.selector)
        derived = tuning.bases.lr_mult if self.setting == "lr" else tuning.bases.decay_mult
        before = [derived(group) for group in groups]
        if self.setting == "lr" and base == 0:
            set_initial_rates(
                draft, optimizer, [group for group in groups if number(group.fields.get("initial_lr"))], 0
            )
        elif self.setting == "lr":
            set_rates(draft, optimizer, {group.number: tidy(base * factor) for group in groups})
        for group, old in zip(groups, before, strict=True):
            if self.setting == "decay":
                set_decay(draft, optimizer, group, tidy(base * factor))
            # Some scripts keep the multiplier in the group, and apply it again every epoch.
            own = number(group.fields.get(key := f"{self.setting}_mult"))
            if own is not None and old != factor:
                store(group.fields, key, tidy(own * factor / old) if old else factor)


@dataclass(frozen=True)
class AddInitialLr(Edit):
    """A scheduler built with last_epoch > -1 insists on this key."""

    optimizer: str | None = None

    @property
    def label(self) -> str:
        return "Add initial_lr"

    def apply(self, draft: Draft) -> None:
        optimizer = draft.optimizer(self.optimizer)
        if optimizer.framework == "paddle":
            raise Refused("Paddle has no initial_lr.")
        starts = [
            values for stage in rate_stages(draft, optimizer) for _, values in stage.lists(("base_lrs",))
        ]
        for group in optimizer.groups:
            if "initial_lr" not in group.fields and group.lr is not None:
                saved = number(starts[0][group.number]) if starts and group.number < len(starts[0]) else None
                group.fields["initial_lr"] = group.lr if saved is None else saved
                if saved is None:
                    draft.judge(
                        "depends",
                        "initial_lr was set to the present lr. If the run started from another rate, a "
                        "scheduler that counts from step 0 will differ.",
                    )
