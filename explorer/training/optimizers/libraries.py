"""Other libraries' optimizers. They borrow torch's keys, often for rules of their own."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from explorer.core.messages import tr
from explorer.training.optimizers import catalog
from explorer.training.values.plain import plain
from explorer.training.values.specs import SettingSpec, count_from, not_negative, positive, share


class LibraryOptimizer(NamedTuple):
    kind: str
    # None where several libraries save the same.
    library: str | None
    # What differs from the catalog's.
    settings: Mapping[str, SettingSpec] = {}
    buffers: Mapping[str, str] = {}
    # Where the kind has variants.
    title: str | None = None


def _reworded(key: str, meaning: str) -> SettingSpec:
    return catalog.HYPERPARAMETERS[key]._replace(meaning=meaning)


_STEPS = count_from(0, tr("Steps taken"))
_PRODIGY = LibraryOptimizer(
    catalog.PRODIGY,
    "prodigyopt",
    {
        "lr": _reworded("lr", tr("Factor on the estimated step size d; usually 1")),
        "d": positive(tr("Estimated step size. A step goes with lr × d")),
        "d0": positive(tr("Where d started")),
        "d_max": positive(tr("Largest estimate of d so far")),
        "d_hat": SettingSpec(tr("Latest estimate of d"), real=True),
        "d_numerator": SettingSpec(tr("Running numerator of the estimate of d"), real=True),
        "d_denom": not_negative(tr("Latest denominator of the estimate of d")),
        "d_coef": positive(tr("Factor on the estimate of d")),
        "growth_rate": positive(tr("Largest factor by which d grows in one step")),
        "beta3": SettingSpec(tr("Memory of the estimate of d; None means the root of beta2"), real=True),
        "k": _STEPS,
        "use_bias_correction": SettingSpec(tr("Correct the averages for their start at zero, as Adam does")),
        "decouple": catalog.HYPERPARAMETERS["decoupled_weight_decay"],
        "safeguard_warmup": SettingSpec(tr("Keep lr out of the estimate of d, which suits a warm-up")),
        "fsdp_in_use": SettingSpec(tr("Sum the estimate of d over the ranks")),
        "slice_p": count_from(1, tr("d is estimated from one element in this many")),
    },
    {
        "exp_avg": tr("Running average of the gradient times d"),
        "exp_avg_sq": tr("Running average of the square of the gradient times d"),
        "s": tr("Running sum of gradients, from which Prodigy estimates its step size"),
        "p0": tr("The weight at the start of the run"),
    },
)
_SCHEDULE_FREE = LibraryOptimizer(
    catalog.SCHEDULE_FREE,
    "schedulefree",
    {
        "betas": _reworded(
            "betas",
            tr("How near to the averaged weight gradients are taken, and the memory of the squared gradient"),
        ),
        "momentum": _reworded("momentum", tr("How near to the averaged weight gradients are taken")),
        "train_mode": SettingSpec(tr("The saved weights are those to train from, not those to evaluate")),
        "k": _STEPS,
        "warmup_steps": count_from(0, tr("Steps over which the rate rises to lr")),
        "r": SettingSpec(tr("A step's share of the average goes with its number to this power"), real=True),
        "weight_lr_power": not_negative(tr("A step's share of the average goes with lr_max to this power")),
        "weight_sum": not_negative(tr("Sum of all steps' shares of the average")),
        "lr_max": SettingSpec(tr("Largest rate so far"), real=True),
        "scheduled_lr": not_negative(tr("Rate of the last step, after the warm-up's factor")),
        "silent_sgd_phase": SettingSpec(tr("Stand still until RAdam's variance can be trusted")),
    },
    {
        "z": tr("The fast iterate, which the evaluated weight is an average of"),
        "x": tr("The averaged weight, which is evaluated"),
        "y": tr("The weight at which gradients are taken"),
    },
)
_ADAFACTOR = LibraryOptimizer(
    catalog.TRANSFORMERS_ADAFACTOR,
    "transformers",
    {
        "lr": _reworded("lr", tr("Learning rate of the next step; ignored with relative_step")),
        "eps": _reworded(
            "eps", tr("Added to the squared gradient, and the least size that a weight counts as")
        ),
        "relative_step": SettingSpec(tr("Ignore lr, and step by 1/√step, but by 0.01 at most")),
        "scale_parameter": SettingSpec(tr("Multiply the rate by the weight's root mean square")),
        "warmup_init": SettingSpec(tr("With relative_step, raise the rate by 1e-6 a step at first")),
        "clip_threshold": positive(tr("Largest root mean square of an update, before the rate")),
        "decay_rate": catalog.HYPERPARAMETERS["beta2_decay"],
        "beta1": share(tr("Memory of the update's average; None keeps no average")),
    },
    {
        "exp_avg": tr("Running average of the update, the rate included"),
        "exp_avg_sq_row": catalog.BUFFERS["row_var"],
        "exp_avg_sq_col": catalog.BUFFERS["col_var"],
        "RMS": tr("Root mean square of the weight, which scales its step"),
    },
)
_LION = LibraryOptimizer(
    catalog.LION,
    None,
    {
        "lr": _reworded("lr", tr("How far every element moves in the next step")),
        "betas": _reworded("betas", tr("The momentum's share in the step's sign, and the momentum's memory")),
    },
)

_UNUSED = SettingSpec(tr("Saved by bitsandbytes, but not used by this optimizer"))
_BNB_ADAMW = LibraryOptimizer(
    catalog.BITSANDBYTES_ADAMW,
    "bitsandbytes",
    dict.fromkeys(("alpha", "t_alpha", "t_beta3"), _UNUSED),
    {"state1": catalog.BUFFERS["exp_avg"], "state2": catalog.BUFFERS["exp_avg_sq"]},
)
_BNB_ADEMAMIX = LibraryOptimizer(
    "bitsandbytes AdEMAMix",
    "bitsandbytes",
    {
        "betas": _reworded(
            "betas", tr("Memory of the fast average, the squared gradient and the slow average")
        ),
        "alpha": not_negative(tr("Factor on the slow average in a step")),
        "t_alpha": SettingSpec(tr("Steps over which alpha warms up")),
        "t_beta3": SettingSpec(tr("Steps over which the third beta warms up")),
    },
    {**_BNB_ADAMW.buffers, "state1": tr("A fast and a slow running average of the gradient, stacked")},
)


def _with_one_moment(kind: str, settings: Mapping[str, SettingSpec], meaning: str) -> LibraryOptimizer:
    return LibraryOptimizer(kind, "bitsandbytes", settings, {"state1": catalog.BUFFERS[meaning]})


_BNB_LION = _with_one_moment(catalog.BITSANDBYTES_LION, {**_LION.settings, "eps": _UNUSED}, "exp_avg")
_BNB_SGD = _with_one_moment(
    catalog.BITSANDBYTES_SGD,
    {"betas": _reworded("betas", tr("The momentum and its dampening")), "eps": _UNUSED},
    "momentum_buffer",
)
_BNB_RMSPROP = _with_one_moment(
    "bitsandbytes RMSprop",
    {"betas": _reworded("betas", tr("Memory of the squared gradient, and a momentum that is not used"))},
    "square_avg",
)
_BNB_ADAGRAD = _with_one_moment("bitsandbytes Adagrad", {"betas": _UNUSED}, "sum")

_ADAM_BUFFERS = {"step", "exp_avg", "exp_avg_sq"}


def is_unused(spec: SettingSpec | None) -> bool:
    return spec is _UNUSED


def recognise(group: Mapping[Any, Any], buffers: Collection[str]) -> LibraryOptimizer | None:
    """By the keys of its first group, and the names of its buffers."""
    keys, names = group.keys(), set(buffers)
    if keys >= {"d", "d0", "d_coef"} and names <= {*_ADAM_BUFFERS, *_PRODIGY.buffers}:
        return _PRODIGY
    if keys >= {"k", "weight_sum", "lr_max"}:
        return _schedule_free(group, names)
    if keys >= {"relative_step", "scale_parameter", "clip_threshold"}:
        return _ADAFACTOR if names <= {*_ADAM_BUFFERS, *_ADAFACTOR.buffers} else None
    if keys >= {"betas", "eps"} and names <= {"step", "state1", "state2"}:
        return _of_bitsandbytes(group, names)
    is_lion = keys >= {"betas", "weight_decay"} and "eps" not in keys and names <= {"step", "exp_avg"}
    return _LION if is_lion else None


def _schedule_free(group: Mapping[Any, Any], buffers: set[str]) -> LibraryOptimizer | None:
    """Not translated: the titles are names."""
    own = buffers - _SCHEDULE_FREE.buffers.keys()
    if "weight_lr_power" not in group:  # the wrapper, which keeps its settings to itself
        inner = catalog.recognise([dict(group)], own)
        wrapper = _SCHEDULE_FREE._replace(title=f"schedule-free {inner}")
        settings = {key: wrapper.settings[key] for key in ("k", "weight_sum", "lr_max")}
        return None if inner == catalog.UNKNOWN else wrapper._replace(settings=settings)
    if not own <= {"exp_avg_sq"}:
        return None
    variant = "RAdam" if "silent_sgd_phase" in group else "AdamW" if "betas" in group else "SGD"
    return _SCHEDULE_FREE._replace(title=f"schedule-free {variant}")


def _of_bitsandbytes(group: Mapping[Any, Any], buffers: set[str]) -> LibraryOptimizer | None:
    """Those with one moment all save betas and eps, and leave at 0 what they have no use for."""
    betas, eps = plain(group["betas"]), plain(group["eps"])
    if not isinstance(betas, tuple | list) or not all(type(beta) in (int, float) for beta in betas):
        return None
    if "state2" in buffers or "t_beta3" in group:
        return {2: _BNB_ADAMW, 3: _BNB_ADEMAMIX}.get(len(betas))
    if len(betas) != 2:
        return None
    if eps:
        return (_BNB_RMSPROP if betas[0] else _BNB_ADAGRAD) if "state1" in buffers else None
    if "state1" not in buffers and group.keys() & {"amsgrad", "maximize"}:
        return None
    if not betas[1]:
        return _BNB_SGD
    # A dampening above the momentum is unheard of.
    return _BNB_LION if betas[1] > betas[0] else None
