"""What we know about each optimizer, hyperparameter and buffer."""

from collections.abc import Collection
from typing import Any, NamedTuple

from explorer.core.messages import tr
from explorer.training.values.specs import SettingSpec, count_from, not_negative, one_of, share


class KnownOptimizer(NamedTuple):
    """An optimizer class, told by its buffers and by keys that its groups have and lack."""

    name: str
    has: tuple[str, ...]
    buffers: tuple[str, ...]
    lacks: tuple[str, ...] = ()


_ADAM = ("step", "exp_avg", "exp_avg_sq")
PRODIGY = "Prodigy"
SCHEDULE_FREE = "schedule-free"
TRANSFORMERS_ADAFACTOR = "transformers' Adafactor"
LION = "Lion"
# Its Adam decays as AdamW does, and saves the same.
BITSANDBYTES_ADAMW = "bitsandbytes AdamW"
BITSANDBYTES_LION = "bitsandbytes Lion"
BITSANDBYTES_SGD = "bitsandbytes SGD"
# The first that fits wins.
TORCH_KINDS = (
    KnownOptimizer("SGD", ("momentum", "dampening"), ("momentum_buffer",)),
    KnownOptimizer("Adagrad", ("lr_decay",), ("step", "sum")),
    KnownOptimizer("RMSprop", ("centered", "alpha"), ("step", "square_avg", "momentum_buffer", "grad_avg")),
    KnownOptimizer("Adadelta", ("rho", "eps"), ("step", "square_avg", "acc_delta")),
    KnownOptimizer("ASGD", ("lambd", "t0"), ("step", "eta", "mu", "ax")),
    KnownOptimizer("Rprop", ("etas", "step_sizes"), ("step", "prev", "step_size")),
    KnownOptimizer(
        "LBFGS",
        ("max_iter", "history_size"),
        (
            "func_evals",
            "n_iter",
            "d",
            "t",
            "al",
            "ro",
            "old_dirs",
            "old_stps",
            "H_diag",
            "prev_flat_grad",
            "prev_loss",
        ),
    ),
    KnownOptimizer("Adafactor", ("beta2_decay",), ("step", "row_var", "col_var", "variance")),
    KnownOptimizer("Muon", ("ns_coefficients",), ("momentum_buffer",)),
    KnownOptimizer("NAdam", ("betas", "momentum_decay"), (*_ADAM, "mu_product")),
    KnownOptimizer("Adam", ("betas", "eps", "amsgrad"), (*_ADAM, "max_exp_avg_sq")),
    KnownOptimizer("RAdam", ("betas", "eps", "decoupled_weight_decay"), _ADAM),
    KnownOptimizer("SparseAdam", ("betas", "eps"), _ADAM, lacks=("weight_decay",)),
    KnownOptimizer("Adamax", ("betas", "eps", "weight_decay"), ("step", "exp_avg", "exp_inf")),
    KnownOptimizer("RAdam", ("betas", "eps", "weight_decay", "foreach"), _ADAM),
    # Before amsgrad existed.
    KnownOptimizer(
        "Adam", ("betas", "eps", "weight_decay"), _ADAM, lacks=("max_grad_norm", "correct_bias", "buffer")
    ),
)
UNKNOWN = "unknown"
# Not translated: a fixed word, for JSON.
ADAM_OR_ADAMW = "Adam or AdamW"

# Paddle stores no hyperparameters, so its optimizers are told by one accumulator.
PADDLE_KINDS = {
    "velocity": "Momentum",
    "mu_product": "NAdam",
    "rho": "RAdam",
    "moment1": "Adam",
    "inf_norm": "Adamax",
    "moment": "Adagrad",
    "_avg_squared_grad": "Adadelta",
    "mean_square": "RMSProp",
    "prevs": "Rprop",
    "y": "ASGD",
}


def recognise(groups: list[dict[str, Any]], buffers: Collection[str]) -> str:
    """Among torch's own."""
    keys = groups[0].keys() if groups else set()
    for kind in TORCH_KINDS:
        if keys >= set(kind.has) and not keys & set(kind.lacks) and set(buffers) <= set(kind.buffers):
            # DeepSpeed's FusedAdam has bias_correction, and does not save how it decays either.
            may_be_adamw = kind.name == "Adam" and keys & {"amsgrad", "bias_correction"}
            return _kind_of_adam(groups) if may_be_adamw else kind.name
    return UNKNOWN


def _kind_of_adam(groups: list[dict[str, Any]]) -> str:
    if "decoupled_weight_decay" in groups[0]:
        return "AdamW" if groups[0]["decoupled_weight_decay"] else "Adam"
    # Without decay the two are the same optimizer.
    return ADAM_OR_ADAMW if any(group.get("weight_decay") for group in groups) else "Adam"


HYPERPARAMETERS = {
    "lr": not_negative(tr("Learning rate of the next step")),
    "initial_lr": not_negative(tr("Learning rate before any schedule; schedulers start from it")),
    "max_lr": not_negative(tr("Peak learning rate of the one-cycle schedule")),
    "min_lr": not_negative(tr("Final learning rate of the one-cycle schedule")),
    "swa_lr": not_negative(tr("Learning rate that weight averaging anneals to")),
    "lr_scale": not_negative(tr("Factor that the training script applies to the scheduled rate")),
    "lr_mult": not_negative(tr("The script's own note of the multiplier; torch ignores it")),
    "decay_mult": not_negative(tr("The script's own note of the multiplier; torch ignores it")),
    "ckpt_lr_mult": not_negative(tr("The lr multiplier, noted so that it reads back; torch ignores it")),
    "ckpt_decay_mult": not_negative(
        tr("The decay multiplier, noted so that it reads back; torch ignores it")
    ),
    "param_names_inferred": SettingSpec(
        tr("The group's param_names were inferred from shapes, not saved by the script")
    ),
    "weight_decay": not_negative(tr("How strongly weights are pulled towards zero")),
    "decoupled_weight_decay": SettingSpec(
        tr("Decay shrinks the weights directly (AdamW), not through the gradient")
    ),
    "momentum": not_negative(tr("Share of the previous update that carries over")),
    "base_momentum": not_negative(tr("Lowest momentum of the cycle")),
    "max_momentum": not_negative(tr("Highest momentum of the cycle")),
    "dampening": SettingSpec(tr("Share of each new gradient that is kept out of the momentum"), real=True),
    "nesterov": SettingSpec(tr("Look ahead along the momentum before stepping")),
    "betas": SettingSpec(
        tr("Memory of the gradient's average and of its square's average"),
        tr("numbers from 0 up to, but not including, 1"),
        lambda betas: all(0 <= beta < 1 for beta in betas),
        real=True,
    ),
    "eps": SettingSpec(
        tr("Added to the denominator so that it never reaches zero"),
        tr("0 or more"),
        lambda eps: all(
            part is None or part >= 0 for part in (eps if isinstance(eps, tuple | list) else [eps])
        ),
        real=True,
    ),
    "amsgrad": SettingSpec(tr("Divide by the largest squared-gradient average so far")),
    "alpha": not_negative(
        tr("RMSprop: memory of the squared-gradient average. ASGD: power of the rate's decay")
    ),
    "centered": SettingSpec(tr("Divide by the gradient's spread, not its size")),
    "rho": share(tr("Memory of both running averages")),
    "lr_decay": not_negative(tr("The rate falls as 1 / (1 + steps × this)")),
    "initial_accumulator_value": not_negative(tr("Where the sum of squared gradients started")),
    "momentum_decay": not_negative(tr("How quickly NAdam's momentum warms up")),
    "lambd": SettingSpec(tr("Decay of the rate and of the weights"), real=True),
    "t0": SettingSpec(tr("Step at which averaging starts"), real=True),
    "etas": SettingSpec(
        tr("Factors that shrink and grow each step size"),
        tr("one number between 0 and 1, then one above 1"),
        lambda etas: 0 < etas[0] < 1 < etas[1],
        real=True,
    ),
    "step_sizes": SettingSpec(
        tr("Smallest and largest step size"),
        tr("two numbers from 0 up, in order"),
        lambda sizes: 0 <= sizes[0] <= sizes[1],
        real=True,
    ),
    "max_iter": count_from(1, tr("Most iterations in one step")),
    "max_eval": count_from(1, tr("Most loss evaluations in one step")),
    "tolerance_grad": not_negative(tr("Stop when the gradient is this small")),
    "tolerance_change": not_negative(tr("Stop when the loss or the weights change this little")),
    "history_size": count_from(1, tr("Past updates kept to estimate curvature")),
    "line_search_fn": one_of(tr("How the step length is chosen"), None, "strong_wolfe"),
    "beta2_decay": SettingSpec(
        tr("Power by which the squared-gradient memory grows"),
        tr("0 or less"),
        lambda value: value <= 0,
        real=True,
    ),
    "d": SettingSpec(
        tr("Threshold at which updates are clipped"), tr("1 or more"), lambda value: value >= 1, real=True
    ),
    "ns_coefficients": SettingSpec(tr("Coefficients of the Newton-Schulz orthogonalisation"), real=True),
    "ns_steps": SettingSpec(
        tr("Newton-Schulz iterations per step"), tr("from 0 to 99"), lambda steps: 0 <= steps < 100
    ),
    "adjust_lr_fn": one_of(tr("How the rate follows a matrix's shape"), None, "original", "match_rms_adamw"),
    "maximize": SettingSpec(tr("Climb the objective instead of descending it")),
    "foreach": one_of(tr("Update many tensors per call; affects speed only"), None, True, False),
    "fused": one_of(tr("Use one fused kernel; affects speed only"), None, True, False),
    "capturable": SettingSpec(tr("Keep the step safe for CUDA graphs; needs a GPU")),
    "differentiable": SettingSpec(tr("Let gradients flow through the step")),
    "name": SettingSpec(tr("The script's name for this group")),
}

_AVERAGE = tr("Running average of the gradient: the momentum")
_SQUARES = tr("Running average of the squared gradient, which scales each element's step")
BUFFERS = {
    "step": tr("Updates that this parameter has had"),
    "momentum_buffer": tr("Decaying sum of past gradients: the momentum"),
    "exp_avg": _AVERAGE,
    "exp_avg_sq": _SQUARES,
    "max_exp_avg_sq": tr("Largest squared-gradient average so far"),
    "exp_inf": tr("Decaying maximum of the gradient's size"),
    "sum": tr("Sum of all squared gradients"),
    "square_avg": _SQUARES,
    "grad_avg": tr("Running average of the gradient, used for centring"),
    "acc_delta": tr("Running average of the squared update"),
    "mu_product": tr("Product of the momentum factors so far"),
    "eta": tr("Rate of the next step"),
    "mu": tr("Weight of the next step in the average"),
    "ax": tr("Averaged copy of the weight"),
    "prev": tr("Previous gradient"),
    "step_size": tr("Each element's own step size"),
    "row_var": tr("Running average of the squared gradient, per row"),
    "col_var": tr("Running average of the squared gradient, per column"),
    "variance": _SQUARES,
    "func_evals": tr("Loss evaluations so far"),
    "n_iter": tr("Iterations so far"),
    "d": tr("Last search direction, flat over all parameters"),
    "t": tr("Last step length"),
    "al": tr("Scratch values of the two-loop recursion"),
    "ro": tr("Inverse curvature of each remembered update"),
    "old_dirs": tr("Remembered changes of the gradient"),
    "old_stps": tr("Remembered steps"),
    "H_diag": tr("Scale of the initial curvature estimate"),
    "prev_flat_grad": tr("Previous gradient, flat over all parameters"),
    "prev_loss": tr("Previous loss"),
}
PADDLE_BUFFERS = {
    "velocity": BUFFERS["momentum_buffer"],
    "moment1": _AVERAGE,
    "moment2": _SQUARES,
    "moment2_max": BUFFERS["max_exp_avg_sq"],
    "moment": tr("Adagrad: sum of all squared gradients. Adamax: the momentum"),
    "inf_norm": BUFFERS["exp_inf"],
    "beta1_pow_acc": tr("beta1 to the power of the next step"),
    "beta2_pow_acc": tr("beta2 to the power of the next step"),
    "beta1_pow": tr("beta1 to the power of the steps taken"),
    "beta2_pow": tr("beta2 to the power of the steps taken"),
    "momentum_decay_pow": tr("0.96 to the power of the steps taken"),
    "mu_product": BUFFERS["mu_product"],
    "rho": tr("RAdam's variance correction"),
    "_avg_squared_grad": _SQUARES,
    "_avg_squared_update": BUFFERS["acc_delta"],
    "mean_square": _SQUARES,
    "mean_grad": BUFFERS["grad_avg"],
    "momentum": tr("Decaying sum of past updates, the rate included"),
    "prevs": BUFFERS["prev"],
    "learning_rates": BUFFERS["step_size"],
    "y": tr("Remembered gradients"),
    "d": tr("Sum of the remembered gradients"),
    "m": tr("Steps taken"),
}
MOMENTUM_BUFFERS = ("momentum_buffer", "exp_avg", "velocity", "moment1", "momentum")
# Buffers that have their parameter's shape, the momentum first.
SHAPED_BUFFERS = (
    *MOMENTUM_BUFFERS,
    "sum",
    "square_avg",
    "ax",
    "prev",
    "variance",
    "exp_avg_sq",
    "state2",
    "z",
)


def meaning(setting: str) -> str:
    known = HYPERPARAMETERS.get(setting)
    return known.meaning if known else tr("Not one of torch's own settings")


def memory_in_words(betas: Any) -> str:
    """A momentum or betas, with the 1 / (1 - beta) steps that each average reaches back."""
    values = list(betas) if isinstance(betas, tuple | list) else [betas]
    if not values or not all(type(value) in (int, float) for value in values):
        return "-"
    spelled = ", ".join(f"{beta:g}" for beta in values)
    if not all(0 < beta < 1 for beta in values):
        return spelled
    horizons = ", ".join(f"{1 / (1 - beta):,.0f}" for beta in values)
    return tr("{betas} (over {horizons} steps)", betas=spelled, horizons=horizons)
