"""Finds learning-rate schedulers by their structure, and the optimizer that each drives."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.objects import fields_of
from explorer.core.tree import is_within
from explorer.formats.values import number
from explorer.training.optimizers.finding import Optimizer, copied_optimizers, optimizers

# Lists with one entry per group. The last three of the rates are mmengine's and timm's.
RATE_LISTS = ("base_lrs", "max_lrs", "min_lrs", "_last_lr", "base_values", "_last_value", "min_values")
LAST_VALUE_LISTS = ("_last_lr", "_last_value")
GROUP_LISTS = (*RATE_LISTS, "lr_lambdas", "base_momentums", "max_momentums", "warmup_steps")
# Rates that all groups share. A floor is one that a schedule starts or ends at; the last two are timm's.
FLOORS = ("eta_min", "lr_min", "warmup_lr_init")
SHARED_RATES = (*FLOORS, "eps", "default_min_lr")

CUSTOM = "custom scheduler"
TIMM = "timm scheduler"
MMENGINE = "mmengine scheduler"

_BOOKKEEPING = frozenset(
    {
        *("base_lrs", "last_epoch", "_last_lr", "_step_count", "_is_initial", "_get_lr_called_within_step"),
        *("optimizer", "verbose", "param_name", "begin", "end", "by_epoch", "use_betas"),
        *("base_values", "last_step", "_global_step", "_last_value"),
    }
)
# Each rule of torch and mmengine, the keys that show it, and the others that some version of it saves.
# A scheduler with any further key is a subclass, which may compute anything.
_RULES = (
    ("SequentialLR", "_schedulers _milestones", ""),
    ("ChainedScheduler", "_schedulers", ""),
    (
        "OneCycleLR",
        "_schedule_phases",
        "total_steps anneal_func _anneal_func_type cycle_momentum use_beta1 eta_max div_factor "
        "final_div_factor",
    ),
    (
        "CyclicLR",
        "max_lrs total_size",
        "step_ratio mode gamma scale_fn _scale_fn_ref _scale_fn_custom scale_mode cycle_momentum use_beta1 "
        "base_momentums max_momentums",
    ),
    (
        "ReduceLROnPlateau",
        "patience",
        "factor default_min_lr min_lrs min_values cooldown cooldown_counter mode mode_worse rule rule_worse "
        "threshold threshold_mode threshold_rule monitor best num_bad_epochs eps is_better",
    ),
    ("CosineAnnealingWarmRestarts", "T_0", "T_i T_mult T_cur eta_min"),
    ("CosineRestartLR", "param_name periods", "cumulative_periods restart_weights eta_min eta_min_ratio"),
    ("CosineAnnealingLR", "T_max", "eta_min eta_min_ratio"),
    ("LambdaLR", "lr_lambdas", ""),
    ("SWALR", "anneal_epochs", "anneal_func _anneal_strategy"),
    ("PolynomialLR", "power total_iters", "eta_min"),
    ("LinearLR", "start_factor total_iters", "end_factor"),
    ("ConstantLR", "factor total_iters", ""),
    ("MultiStepLR", "milestones gamma", ""),
    ("StepLR", "step_size gamma", ""),
    ("ExponentialLR", "gamma", ""),
)
_RULE_KEYS = [
    (rule, set(shown.split()), _BOOKKEEPING.union(shown.split(), others.split()))
    for rule, shown, others in _RULES
]
_ROLE_WORDS = re.compile(r"optimi[sz]ers?|optims?|opts?|schedulers?|scheds?|states?|dicts?|param|lr|pth?")


class Stage(NamedTuple):
    """One scheduler's own fields. A composite has further stages inside it."""

    path: str
    fields: dict[Any, Any]

    @property
    def is_mmengine(self) -> bool:
        return "param_name" in self.fields

    @property
    def rule(self) -> str:
        """The class that it behaves as, by torch's name."""
        keys = self.fields.keys()
        return next((rule for rule, shown, saved in _RULE_KEYS if shown <= keys <= saved), CUSTOM)

    @property
    def kind(self) -> str:
        if "param_group_field" in self.fields:
            return TIMM
        return MMENGINE if self.is_mmengine else self.rule

    @property
    def is_known(self) -> bool:
        return self.rule != CUSTOM or self.kind == TIMM

    @property
    def target(self) -> str:
        """The group key that it schedules."""
        return str(self.fields.get("param_name", self.fields.get("param_group_field", "lr")))

    def lists(self, names: tuple[str, ...]) -> list[tuple[str, list[Any]]]:
        return [(name, self.fields[name]) for name in names if type(self.fields.get(name)) is list]


@dataclass(eq=False)
class Scheduler:
    stages: list[Stage]
    # One when the file settles which optimizer it drives.
    candidates: list[Optimizer] = field(default_factory=list)

    @property
    def path(self) -> str:
        return self.stages[0].path

    @property
    def kind(self) -> str:
        return self.stages[0].kind


@per_checkpoint
def schedulers(checkpoint: Checkpoint) -> list[Scheduler]:
    found: list[Scheduler] = []
    marks = {*RATE_LISTS, "_schedulers"}
    for path, value in checkpoint.index.mappings:
        fields = fields_of(value)
        assert fields is not None
        if not marks.isdisjoint(fields) and _is_scheduler(stage := Stage(path, fields)):
            if found and is_within(path, found[-1].path):
                found[-1].stages.append(stage)
            else:
                found.append(Scheduler([stage]))
    driven = [
        optimizer
        for optimizer in optimizers(checkpoint)
        if optimizer.framework == "torch" and optimizer not in copied_optimizers(checkpoint)
    ]
    for scheduler in found:
        scheduler.candidates = _candidates(scheduler, driven, len(found))
    return found


def may_drive(checkpoint: Checkpoint, optimizer: Optimizer) -> list[Scheduler]:
    return [scheduler for scheduler in schedulers(checkpoint) if optimizer in scheduler.candidates]


def possible_stages(checkpoint: Checkpoint, optimizer: Optimizer) -> list[Stage]:
    return [stage for scheduler in may_drive(checkpoint, optimizer) for stage in scheduler.stages]


def driving(checkpoint: Checkpoint, optimizer: Optimizer) -> list[Scheduler]:
    """Those that the file settles as this optimizer's."""
    return [scheduler for scheduler in schedulers(checkpoint) if scheduler.candidates == [optimizer]]


def _is_scheduler(stage: Stage) -> bool:
    """A config may have a list called base_lrs too, but it counts no steps."""
    counts_steps = any(
        key in stage.fields for key in ("last_epoch", "last_step", "_schedulers", "param_group_field")
    )
    return counts_steps and bool(stage.lists((*RATE_LISTS, "_schedulers")))


def _candidates(scheduler: Scheduler, driven: list[Optimizer], scheduler_count: int) -> list[Optimizer]:
    held = fields_of(scheduler.stages[0].fields.get("optimizer"))
    if pickled := [optimizer for optimizer in driven if optimizer.fields is held]:
        return pickled
    length = max(
        (len(values) for stage in scheduler.stages for _, values in stage.lists(RATE_LISTS)), default=0
    )
    candidates = [one for one in driven if length <= len(one.scheduled_groups)]
    words = own_words(scheduler.path)

    def named_alike(optimizer: Optimizer) -> bool:
        own = own_words(optimizer.path)
        # Positions in two lists correspond only if no optimizer was skipped.
        by_position = all(word.isdecimal() for word in own)
        return bool(own) and words[: len(own)] == own and (not by_position or scheduler_count == len(driven))

    for fits in (
        lambda one: length == len(one.scheduled_groups),
        lambda one: _agrees(scheduler, one, ("base_lrs", "base_values"), "initial_lr"),
        lambda one: _agrees(scheduler, one, LAST_VALUE_LISTS, "lr"),
        named_alike,
    ):
        candidates = [one for one in candidates if fits(one)] or candidates
    return candidates


def _agrees(scheduler: Scheduler, optimizer: Optimizer, lists: tuple[str, ...], key: str) -> bool:
    for _, values in scheduler.stages[0].lists(lists):
        for value, group in zip(values, optimizer.groups, strict=False):
            ours, theirs = number(value), number(group.fields.get(key))
            if ours is None or theirs is None or not math.isclose(ours, theirs):
                return False
    return True


def own_words(path: str) -> list[str]:
    """What tells this path from its like: `optimizer_G` and `scheduler_G` both give ["g"]."""
    return re.findall(r"[a-z]+|\d+", _ROLE_WORDS.sub(" ", path.lower()))
