"""What we know about each scheduler's keys. A script's own scheduler may borrow them from any library."""

from typing import Any

from explorer.core.messages import tr
from explorer.training.values.specs import SettingSpec, count_from, not_negative, positive, share

# Lists with one entry for each group.
START_LISTS = ("base_lrs", "base_values")
LAST_VALUE_LISTS = ("_last_lr", "_last_value")
RATE_LISTS = ("base_lrs", "max_lrs", "min_lrs", "_last_lr", "base_values", "_last_value", "min_values")
GROUP_LISTS = (*RATE_LISTS, "lr_lambdas", "base_momentums", "max_momentums", "warmup_steps")
# Rates that all groups share. A floor is one that a schedule starts or ends at.
FLOORS = ("eta_min", "lr_min", "warmup_lr_init")
SHARED_RATES = (*FLOORS, "eps", "default_min_lr")

# Not translated: a fixed word, for JSON.
CUSTOM = "custom scheduler"

_BOOKKEEPING = frozenset(
    {
        *("base_lrs", "last_epoch", "_last_lr", "_step_count", "_is_initial", "_get_lr_called_within_step"),
        *("optimizer", "verbose", "param_name", "begin", "end", "by_epoch", "use_betas"),
        *("base_values", "last_step", "_global_step", "_last_value"),
    }
)
# Each rule, the keys that show it, and the others that some version of it saves.
# A scheduler with any further key is a subclass, which may compute anything.
# Not translated: keys.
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


def rule_shown_by(fields: dict[Any, Any]) -> str:
    keys = fields.keys()
    return next((rule for rule, shown, saved in _RULE_KEYS if shown <= keys <= saved), CUSTOM)


SCHEDULER_SETTINGS = {
    "last_epoch": count_from(-1, tr("Scheduler steps taken so far")),
    "step_size": count_from(1, tr("Steps between drops")),
    "milestones": SettingSpec(
        tr("Steps at which the rate drops"), tr("0 or more"), lambda steps: min(steps, default=0) >= 0
    ),
    "_milestones": SettingSpec(
        tr("Steps at which the next scheduler takes over"),
        tr("in order"),
        lambda steps: list(steps) == sorted(steps),
    ),
    "gamma": not_negative(tr("Factor applied at each drop")),
    "min_lrs": SettingSpec(
        tr("Each group's floor"), tr("0 or more"), lambda rates: min(rates) >= 0, real=True
    ),
    "factor": SettingSpec(
        tr("Factor applied to the rate"), tr("above 0, up to 1"), lambda value: 0 < value <= 1, real=True
    ),
    "start_factor": SettingSpec(
        tr("Factor at the start"), tr("above 0, up to 1"), lambda value: 0 < value <= 1, real=True
    ),
    "end_factor": share(tr("Factor at the end")),
    "total_iters": count_from(1, tr("Steps that this scheduler acts for")),
    "total_steps": count_from(1, tr("Length of the whole cycle")),
    "total_size": positive(tr("Steps in one cycle")),
    "power": not_negative(tr("Power of the polynomial decay")),
    "T_max": count_from(1, tr("Steps until the cosine reaches its floor")),
    "T_0": count_from(1, tr("Steps until the first restart")),
    "T_mult": count_from(1, tr("Factor by which each cycle is longer than the last")),
    "eta_min": not_negative(tr("Lowest rate, shared by all groups")),
    "patience": count_from(0, tr("Bad epochs tolerated before a drop")),
    "cooldown": count_from(0, tr("Epochs to wait after a drop")),
    "threshold": not_negative(tr("Smallest change that counts as an improvement")),
    "begin": count_from(0, tr("Step at which this scheduler starts to act")),
    "end": count_from(1, tr("Step at which this scheduler stops acting")),
    "last_step": count_from(-1, tr("Steps that this scheduler has taken")),
    "periods": SettingSpec(tr("Length of each cycle"), tr("1 or more"), lambda lengths: min(lengths) >= 1),
    "eta_min_ratio": not_negative(tr("Lowest rate, as a share of each group's first")),
    "div_factor": positive(tr("The peak divided by the first rate")),
    "final_div_factor": positive(tr("The first rate divided by the last")),
    "step_ratio": SettingSpec(
        tr("Share of a cycle in which the rate rises"), tr("between 0 and 1"), lambda value: 0 < value < 1
    ),
    "best": SettingSpec(tr("Best value of the watched metric so far"), real=True),
}
