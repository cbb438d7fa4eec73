"""The optimizers that torch and Paddle both have: their buffers, and their arguments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from explorer.core.derived import Scaled
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.formats.values import number
from explorer.training.optimizers.finding import Group


class Pair(NamedTuple):
    torch: str
    paddle: str
    # torch's name for each per-element buffer, and Paddle's.
    buffers: Mapping[str, str]
    # By torch's name: Paddle's default, which is what a script that does not say otherwise trained with.
    defaults: Mapping[str, Any]

    @property
    def caveats(self) -> list[str]:
        return [_CAVEATS[self.torch]] if self.torch in _CAVEATS else []


_MOMENTS = {"exp_avg": "moment1", "exp_avg_sq": "moment2"}
_ADAM = {"betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.0}
PAIRS = (
    Pair(
        "SGD",
        "Momentum",
        {"momentum_buffer": "velocity"},
        {"momentum": 0.9, "nesterov": False, "weight_decay": 0.0},
    ),
    Pair("SGD", "SGD", {}, {"weight_decay": 0.0}),
    Pair("Adam", "Adam", {**_MOMENTS, "max_exp_avg_sq": "moment2_max"}, _ADAM),
    Pair("AdamW", "AdamW", {**_MOMENTS, "max_exp_avg_sq": "moment2_max"}, {**_ADAM, "weight_decay": 0.01}),
    Pair("Adagrad", "Adagrad", {"sum": "moment"}, {"eps": 1e-6, "weight_decay": 0.0}),
    Pair(
        "Adadelta",
        "Adadelta",
        {"square_avg": "_avg_squared_grad", "acc_delta": "_avg_squared_update"},
        {"rho": 0.95, "eps": 1e-6, "weight_decay": 0.0},
    ),
    Pair("Adamax", "Adamax", {"exp_avg": "moment", "exp_inf": "inf_norm"}, _ADAM),
    Pair(
        "RMSprop",
        "RMSProp",
        {"momentum_buffer": "momentum", "square_avg": "mean_square", "grad_avg": "mean_grad"},
        # Paddle's epsilon of 1e-6 sits inside the square root.
        {"alpha": 0.95, "eps": 1e-3, "momentum": 0.0, "centered": False, "weight_decay": 0.0},
    ),
    Pair("NAdam", "NAdam", _MOMENTS, {**_ADAM, "momentum_decay": 0.004}),
    Pair("RAdam", "RAdam", _MOMENTS, _ADAM),
    Pair(
        "Rprop",
        "Rprop",
        {"prev": "prevs", "step_size": "learning_rates"},
        {"etas": (0.5, 1.2), "step_sizes": (1e-5, 50.0)},
    ),
)
# Paddle's name for each of torch's arguments, where it is another.
ARGUMENTS = {
    "eps": "epsilon",
    "nesterov": "use_nesterov",
    "alpha": "rho",
    "step_sizes": "learning_rate_range",
}
_CAVEATS = {
    "RMSprop": (
        "RMSProp is matched closely, not exactly: Paddle puts epsilon inside the square root and the rate "
        "inside the momentum, so the two part when the rate changes."
    ),
    "Adamax": "Adamax adds epsilon at another place in Paddle, which shows only for gradients near epsilon.",
    "NAdam": "Paddle's NAdam drifts from torch's after about 3,000 steps, converted or not.",
}
NADAM_BASE = 0.96


def damping(group: Group) -> float:
    """Paddle has no dampening; scaling the rate down and the velocity up by this amounts to the same."""
    return 1 - (number(group.fields.get("dampening")) or 0) if number(group.fields.get("momentum")) else 1


def paddle_rate(group: Group) -> float:
    return float((group.lr or 0) * damping(group))


def at_paddle_scale(buffer: Tensor, paddle_name: str, group: Group) -> Tensor:
    """A buffer of torch's `group`. Paddle's RMSProp keeps the rate inside its momentum."""
    factor = {"velocity": 1 / (damping(group) or 1), "momentum": group.lr or 0}.get(paddle_name, 1)
    return buffer if factor == 1 else Scaled(buffer, factor)


def which_adam(question: str) -> ChoiceNeeded:
    return ChoiceNeeded(question, "kind", [Remedy("set", {"kind": one}) for one in ("Adam", "AdamW")])


def no_equivalent(what: str) -> Refused:
    return Refused(
        sentences(
            what,
            tr("Convert the weights alone with {weights_only}.", weights_only=Remedy("weights_only", True)),
        )
    )


class Converted(NamedTuple):
    root: dict[Any, Any]
    # Builds `optimizer` for `model`.
    code: str
    notes: list[str]
    warnings: list[str]
    metadata: Mapping[str, str] = {}
