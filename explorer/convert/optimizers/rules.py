"""The optimizers that torch and Paddle both have, and how each differs between them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from explorer.core.messages import tr


class OptimizerRule(NamedTuple):
    # The two classes.
    torch: str
    paddle: str
    # torch's name for each buffer that has its parameter's shape, and Paddle's.
    buffers: Mapping[str, str]
    # The settings that both have, by torch's name. The value is Paddle's default.
    defaults: Mapping[str, Any]
    # What else torch's step() reads from a group, with the value that makes it act as Paddle does.
    torch_only: Mapping[str, Any] = {"capturable": False}
    # The buffers by which Paddle counts steps. Each holds a power of a beta.
    powers: tuple[str, ...] = ()
    # Warnings of where training will differ.
    caveats: tuple[str, ...] = ()

    @property
    def has_betas(self) -> bool:
        return "betas" in self.defaults


_MOMENTS = {"exp_avg": "moment1", "exp_avg_sq": "moment2"}
_ADAM_DEFAULTS = {"betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.0}
_SGD_ONLY = {"momentum": 0.0, "dampening": 0.0, "nesterov": False, "fused": None}
_ADAM_ONLY = {"amsgrad": False, "capturable": False, "fused": None}

MOMENTUM = OptimizerRule(
    torch="SGD",
    paddle="Momentum",
    buffers={"momentum_buffer": "velocity"},
    defaults={"momentum": 0.9, "nesterov": False, "weight_decay": 0.0},
    torch_only=_SGD_ONLY,
)
PLAIN_SGD = OptimizerRule(
    torch="SGD", paddle="SGD", buffers={}, defaults={"weight_decay": 0.0}, torch_only=_SGD_ONLY
)
OPTIMIZER_RULES = (
    MOMENTUM,
    PLAIN_SGD,
    OptimizerRule(
        torch="Adam",
        paddle="Adam",
        buffers={**_MOMENTS, "max_exp_avg_sq": "moment2_max"},
        defaults=_ADAM_DEFAULTS,
        torch_only={**_ADAM_ONLY, "decoupled_weight_decay": False},
        powers=("beta1_pow_acc", "beta2_pow_acc"),
    ),
    OptimizerRule(
        torch="AdamW",
        paddle="AdamW",
        buffers={**_MOMENTS, "max_exp_avg_sq": "moment2_max"},
        defaults={**_ADAM_DEFAULTS, "weight_decay": 0.01},
        torch_only={**_ADAM_ONLY, "decoupled_weight_decay": True},
        powers=("beta1_pow_acc", "beta2_pow_acc"),
    ),
    OptimizerRule(
        torch="Adagrad",
        paddle="Adagrad",
        buffers={"sum": "moment"},
        defaults={"eps": 1e-6, "weight_decay": 0.0},
        torch_only={"lr_decay": 0.0, "initial_accumulator_value": 0.0, "fused": None},
    ),
    OptimizerRule(
        torch="Adadelta",
        paddle="Adadelta",
        buffers={"square_avg": "_avg_squared_grad", "acc_delta": "_avg_squared_update"},
        defaults={"rho": 0.95, "eps": 1e-6, "weight_decay": 0.0},
    ),
    OptimizerRule(
        torch="Adamax",
        paddle="Adamax",
        buffers={"exp_avg": "moment", "exp_inf": "inf_norm"},
        defaults=_ADAM_DEFAULTS,
        powers=("beta1_pow_acc",),
        caveats=(
            tr(
                "Adamax adds epsilon at another place in Paddle, which shows only for gradients near epsilon."
            ),
        ),
    ),
    OptimizerRule(
        torch="RMSprop",
        paddle="RMSProp",
        buffers={"momentum_buffer": "momentum", "square_avg": "mean_square", "grad_avg": "mean_grad"},
        # Paddle's epsilon of 1e-6 sits inside the square root.
        defaults={"alpha": 0.95, "eps": 1e-3, "momentum": 0.0, "centered": False, "weight_decay": 0.0},
        caveats=(
            tr(
                "RMSProp is matched closely, not exactly: Paddle puts epsilon inside the square root and the "
                "rate inside the momentum, so the two part when the rate changes."
            ),
        ),
    ),
    OptimizerRule(
        torch="NAdam",
        paddle="NAdam",
        buffers=_MOMENTS,
        defaults={**_ADAM_DEFAULTS, "momentum_decay": 0.004},
        torch_only={"capturable": False, "decoupled_weight_decay": False},
        powers=("momentum_decay_pow", "beta2_pow"),
        caveats=(tr("Paddle's NAdam drifts from torch's after about 3,000 steps, converted or not."),),
    ),
    OptimizerRule(
        torch="RAdam",
        paddle="RAdam",
        buffers=_MOMENTS,
        defaults=_ADAM_DEFAULTS,
        torch_only={"capturable": False, "decoupled_weight_decay": False},
        powers=("beta1_pow", "beta2_pow"),
    ),
    OptimizerRule(
        torch="Rprop",
        paddle="Rprop",
        buffers={"prev": "prevs", "step_size": "learning_rates"},
        defaults={"etas": (0.5, 1.2), "step_sizes": (1e-5, 50.0)},
    ),
)
# Paddle's name for each of torch's arguments, where it is another.
PADDLE_ARGUMENTS = {
    "eps": "epsilon",
    "nesterov": "use_nesterov",
    "alpha": "rho",
    "step_sizes": "learning_rate_range",
}
# Paddle takes torch's `betas` as two arguments.
BETA_NAMES = ("beta1", "beta2")
# These two save the same state.
ADAMS = ("Adam", "AdamW")
