"""What we know about each optimizer, hyperparameter and buffer."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple


class Kind(NamedTuple):
    """An optimizer class, told by keys that its groups have and lack. The first that fits wins."""

    name: str
    has: tuple[str, ...]
    buffers: tuple[str, ...]
    lacks: tuple[str, ...] = ()


_ADAM = ("step", "exp_avg", "exp_avg_sq")
PRODIGY = "Prodigy"
SCHEDULE_FREE = "schedule-free"
# Other libraries' optimizers go first, since they borrow torch's keys.
_OTHER_KINDS = (
    Kind(PRODIGY, ("d", "d0", "d_coef"), (*_ADAM, "s", "p0")),
    Kind(SCHEDULE_FREE, ("train_mode", "k", "weight_sum"), ("z", "exp_avg_sq")),
    Kind(
        "transformers' Adafactor",
        ("relative_step", "scale_parameter", "clip_threshold"),
        (*_ADAM, "exp_avg_sq_row", "exp_avg_sq_col", "RMS"),
    ),
)
TORCH_KINDS = (
    Kind("SGD", ("momentum", "dampening"), ("momentum_buffer",)),
    Kind("Adagrad", ("lr_decay",), ("step", "sum")),
    Kind("RMSprop", ("centered", "alpha"), ("step", "square_avg", "momentum_buffer", "grad_avg")),
    Kind("Adadelta", ("rho", "eps"), ("step", "square_avg", "acc_delta")),
    Kind("ASGD", ("lambd", "t0"), ("step", "eta", "mu", "ax")),
    Kind("Rprop", ("etas", "step_sizes"), ("step", "prev", "step_size")),
    Kind(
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
    Kind("Adafactor", ("beta2_decay",), ("step", "row_var", "col_var", "variance")),
    Kind("Muon", ("ns_coefficients",), ("momentum_buffer",)),
    Kind("NAdam", ("betas", "momentum_decay"), (*_ADAM, "mu_product")),
    Kind("Adam", ("betas", "eps", "amsgrad"), (*_ADAM, "max_exp_avg_sq")),
    Kind("RAdam", ("betas", "eps", "decoupled_weight_decay"), _ADAM),
    Kind("SparseAdam", ("betas", "eps"), _ADAM, lacks=("weight_decay",)),
    Kind("Adamax", ("betas", "eps", "weight_decay"), ("step", "exp_avg", "exp_inf")),
    Kind("RAdam", ("betas", "eps", "weight_decay", "foreach"), _ADAM),
    # Before amsgrad existed.
    Kind("Adam", ("betas", "eps", "weight_decay"), _ADAM, lacks=("max_grad_norm", "correct_bias", "buffer")),
)
UNKNOWN = "unknown"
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
    keys = groups[0].keys() if groups else set()
    for kind in (*_OTHER_KINDS, *TORCH_KINDS):
        if keys >= set(kind.has) and not keys & set(kind.lacks) and set(buffers) <= set(kind.buffers):
            if kind.name != "Adam" or "amsgrad" not in keys:
                return kind.name
            if "decoupled_weight_decay" in keys:
                return "AdamW" if groups[0]["decoupled_weight_decay"] else "Adam"
            # Without decay the two are the same optimizer.
            return ADAM_OR_ADAMW if any(group.get("weight_decay") for group in groups) else "Adam"
    return UNKNOWN


class Setting(NamedTuple):
    meaning: str
    allowed: str = ""
    accepts: Callable[[Any], bool] = lambda value: True
    # Defaults of 0 are saved as integers, though any real number will do.
    real: bool = False


def _not_negative(meaning: str) -> Setting:
    return Setting(meaning, "0 or more", lambda value: value >= 0, real=True)


def _positive_count(meaning: str) -> Setting:
    return Setting(meaning, "1 or more", lambda value: value >= 1)


def _one_of(meaning: str, *choices: object) -> Setting:
    return Setting(meaning, " or ".join(map(str, choices)), lambda value: value in choices)


HYPERPARAMETERS = {
    "lr": _not_negative("Learning rate of the next step"),
    "initial_lr": _not_negative("Learning rate before any schedule; schedulers start from it"),
    "max_lr": _not_negative("Peak learning rate of the one-cycle schedule"),
    "min_lr": _not_negative("Final learning rate of the one-cycle schedule"),
    "swa_lr": _not_negative("Learning rate that weight averaging anneals to"),
    "lr_scale": _not_negative("Factor that the training script applies to the scheduled rate"),
    "lr_mult": _not_negative("The script's own note of the multiplier; torch ignores it"),
    "decay_mult": _not_negative("The script's own note of the multiplier; torch ignores it"),
    "ckpt_lr_mult": _not_negative("The lr multiplier, noted so that it reads back; torch ignores it"),
    "ckpt_decay_mult": _not_negative("The decay multiplier, noted so that it reads back; torch ignores it"),
    "param_names_inferred": Setting(
        "The group's param_names were inferred from shapes, not saved by the script"
    ),
    "weight_decay": _not_negative("How strongly weights are pulled towards zero"),
    "decoupled_weight_decay": Setting("Decay shrinks the weights directly (AdamW), not through the gradient"),
    "momentum": _not_negative("Share of the previous update that carries over"),
    "base_momentum": _not_negative("Lowest momentum of the cycle"),
    "max_momentum": _not_negative("Highest momentum of the cycle"),
    "dampening": Setting("Share of each new gradient that is kept out of the momentum", real=True),
    "nesterov": Setting("Look ahead along the momentum before stepping"),
    "betas": Setting(
        "Memory of the gradient's average and of its square's average",
        "numbers from 0 up to, but not including, 1",
        lambda betas: all(0 <= beta < 1 for beta in betas),
        real=True,
    ),
    "eps": Setting(
        "Added to the denominator so that it never reaches zero",
        "0 or more",
        lambda eps: all(
            part is None or part >= 0 for part in (eps if isinstance(eps, tuple | list) else [eps])
        ),
        real=True,
    ),
    "amsgrad": Setting("Divide by the largest squared-gradient average so far"),
    "alpha": _not_negative(
        "RMSprop: memory of the squared-gradient average. ASGD: power of the rate's decay"
    ),
    "centered": Setting("Divide by the gradient's spread, not its size"),
    "rho": Setting("Memory of both running averages", "from 0 to 1", lambda rho: 0 <= rho <= 1, real=True),
    "lr_decay": _not_negative("The rate falls as 1 / (1 + steps × this)"),
    "initial_accumulator_value": _not_negative("Where the sum of squared gradients started"),
    "momentum_decay": _not_negative("How quickly NAdam's momentum warms up"),
    "lambd": Setting("Decay of the rate and of the weights", real=True),
    "t0": Setting("Step at which averaging starts", real=True),
    "etas": Setting(
        "Factors that shrink and grow each step size",
        "one number between 0 and 1, then one above 1",
        lambda etas: 0 < etas[0] < 1 < etas[1],
        real=True,
    ),
    "step_sizes": Setting(
        "Smallest and largest step size",
        "two numbers from 0 up, in order",
        lambda sizes: 0 <= sizes[0] <= sizes[1],
        True,
    ),
    "max_iter": _positive_count("Most iterations in one step"),
    "max_eval": _positive_count("Most loss evaluations in one step"),
    "tolerance_grad": _not_negative("Stop when the gradient is this small"),
    "tolerance_change": _not_negative("Stop when the loss or the weights change this little"),
    "history_size": _positive_count("Past updates kept to estimate curvature"),
    "line_search_fn": _one_of("How the step length is chosen", None, "strong_wolfe"),
    "beta2_decay": Setting(
        "Power by which the squared-gradient memory grows", "0 or less", lambda v: v <= 0, True
    ),
    "d": Setting("Threshold at which updates are clipped", "1 or more", lambda value: value >= 1, real=True),
    "ns_coefficients": Setting("Coefficients of the Newton-Schulz orthogonalisation", real=True),
    "ns_steps": Setting("Newton-Schulz iterations per step", "from 0 to 99", lambda steps: 0 <= steps < 100),
    "adjust_lr_fn": _one_of("How the rate follows a matrix's shape", None, "original", "match_rms_adamw"),
    "maximize": Setting("Climb the objective instead of descending it"),
    "foreach": _one_of("Update many tensors per call; affects speed only", None, True, False),
    "fused": _one_of("Use one fused kernel; affects speed only", None, True, False),
    "capturable": Setting("Keep the step safe for CUDA graphs; needs a GPU"),
    "differentiable": Setting("Let gradients flow through the step"),
    "name": Setting("The script's name for this group"),
}

SCHEDULER_SETTINGS = {
    "last_epoch": Setting("Scheduler steps taken so far", "-1 or more", lambda value: value >= -1),
    "step_size": _positive_count("Steps between drops"),
    "milestones": Setting(
        "Steps at which the rate drops", "0 or more", lambda steps: min(steps, default=0) >= 0
    ),
    "_milestones": Setting(
        "Steps at which the next scheduler takes over", "in order", lambda s: list(s) == sorted(s)
    ),
    "gamma": _not_negative("Factor applied at each drop"),
    "min_lrs": Setting("Each group's floor", "0 or more", lambda rates: min(rates) >= 0, real=True),
    "factor": Setting(
        "Factor applied to the rate", "above 0, up to 1", lambda value: 0 < value <= 1, real=True
    ),
    "start_factor": Setting(
        "Factor at the start", "above 0, up to 1", lambda value: 0 < value <= 1, real=True
    ),
    "end_factor": Setting("Factor at the end", "from 0 to 1", lambda value: 0 <= value <= 1, real=True),
    "total_iters": _positive_count("Steps that this scheduler acts for"),
    "total_steps": _positive_count("Length of the whole cycle"),
    "total_size": Setting("Steps in one cycle", "above 0", lambda value: value > 0, real=True),
    "power": _not_negative("Power of the polynomial decay"),
    "T_max": _positive_count("Steps until the cosine reaches its floor"),
    "T_0": _positive_count("Steps until the first restart"),
    "T_mult": _positive_count("Factor by which each cycle is longer than the last"),
    "eta_min": _not_negative("Lowest rate, shared by all groups"),
    "patience": Setting("Bad epochs tolerated before a drop", "0 or more", lambda value: value >= 0),
    "cooldown": Setting("Epochs to wait after a drop", "0 or more", lambda value: value >= 0),
    "threshold": _not_negative("Smallest change that counts as an improvement"),
    "begin": Setting("Step at which this scheduler starts to act", "0 or more", lambda value: value >= 0),
    "end": _positive_count("Step at which this scheduler stops acting"),
    "last_step": Setting("Steps that this scheduler has taken", "-1 or more", lambda value: value >= -1),
    "periods": Setting("Length of each cycle", "1 or more", lambda lengths: min(lengths) >= 1),
    "eta_min_ratio": _not_negative("Lowest rate, as a share of each group's first"),
    "div_factor": Setting(
        "The peak divided by the first rate", "above 0", lambda value: value > 0, real=True
    ),
    "final_div_factor": Setting("The first rate divided by the last", "above 0", lambda v: v > 0, real=True),
    "step_ratio": Setting("Share of a cycle in which the rate rises", "between 0 and 1", lambda v: 0 < v < 1),
    "best": Setting("Best value of the watched metric so far", real=True),
}

_AVERAGE = "Running average of the gradient: the momentum"
_SQUARES = "Running average of the squared gradient, which scales each element's step"
BUFFERS = {
    "step": "Updates that this parameter has had",
    "momentum_buffer": "Decaying sum of past gradients: the momentum",
    "exp_avg": _AVERAGE,
    "exp_avg_sq": _SQUARES,
    "max_exp_avg_sq": "Largest squared-gradient average so far",
    "exp_inf": "Decaying maximum of the gradient's size",
    "sum": "Sum of all squared gradients",
    "square_avg": _SQUARES,
    "grad_avg": "Running average of the gradient, used for centring",
    "acc_delta": "Running average of the squared update",
    "mu_product": "Product of the momentum factors so far",
    "eta": "Rate of the next step",
    "mu": "Weight of the next step in the average",
    "ax": "Averaged copy of the weight",
    "prev": "Previous gradient",
    "step_size": "Each element's own step size",
    "row_var": "Running average of the squared gradient, per row",
    "col_var": "Running average of the squared gradient, per column",
    "variance": _SQUARES,
    "func_evals": "Loss evaluations so far",
    "n_iter": "Iterations so far",
    "d": "Last search direction, flat over all parameters",
    "t": "Last step length",
    "al": "Scratch values of the two-loop recursion",
    "ro": "Inverse curvature of each remembered update",
    "old_dirs": "Remembered changes of the gradient",
    "old_stps": "Remembered steps",
    "H_diag": "Scale of the initial curvature estimate",
    "prev_flat_grad": "Previous gradient, flat over all parameters",
    "prev_loss": "Previous loss",
    "s": "Running sum of gradients, from which Prodigy estimates its step size",
    "p0": "The weight at the start of the run",
    "z": "The fast iterate, which the evaluated weight is an average of",
    "exp_avg_sq_row": "Running average of the squared gradient, per row",
    "exp_avg_sq_col": "Running average of the squared gradient, per column",
    "RMS": "Root mean square of the weight, which scales its step",
}
PADDLE_BUFFERS = {
    "velocity": BUFFERS["momentum_buffer"],
    "moment1": _AVERAGE,
    "moment2": _SQUARES,
    "moment2_max": BUFFERS["max_exp_avg_sq"],
    "moment": "Adagrad: sum of all squared gradients. Adamax: the momentum",
    "inf_norm": BUFFERS["exp_inf"],
    "beta1_pow_acc": "beta1 to the power of the next step",
    "beta2_pow_acc": "beta2 to the power of the next step",
    "beta1_pow": "beta1 to the power of the steps taken",
    "beta2_pow": "beta2 to the power of the steps taken",
    "momentum_decay_pow": "0.96 to the power of the steps taken",
    "mu_product": BUFFERS["mu_product"],
    "rho": "RAdam's variance correction",
    "_avg_squared_grad": _SQUARES,
    "_avg_squared_update": BUFFERS["acc_delta"],
    "mean_square": _SQUARES,
    "mean_grad": BUFFERS["grad_avg"],
    "momentum": "Decaying sum of past updates, the rate included",
    "prevs": BUFFERS["prev"],
    "learning_rates": BUFFERS["step_size"],
    "y": "Remembered gradients",
    "d": "Sum of the remembered gradients",
    "m": "Steps taken",
}
MOMENTUM_BUFFERS = ("momentum_buffer", "exp_avg", "velocity", "moment1", "momentum")
# Buffers that have their parameter's shape, the momentum first.
SHAPED_BUFFERS = (*MOMENTUM_BUFFERS, "sum", "square_avg", "ax", "prev", "variance", "exp_avg_sq")


def meaning(setting: str) -> str:
    known = HYPERPARAMETERS.get(setting)
    return known.meaning if known else "Not one of torch's own settings"


def memory_in_words(betas: Any) -> str:
    """A momentum or betas, with the 1 / (1 - beta) steps that each average reaches back."""
    values = list(betas) if isinstance(betas, tuple | list) else [betas]
    if not values or not all(type(value) in (int, float) for value in values):
        return "-"
    horizons = [f"{1 / (1 - beta):,.0f}" for beta in values if 0 < beta < 1]
    return ", ".join(f"{beta:g}" for beta in values) + f" (over {', '.join(horizons)} steps)" * (
        len(horizons) == len(values)
    )
