"""Where Paddle keeps a rate or a buffer at another scale than torch does."""

from explorer.core.derived import Scaled
from explorer.core.tensor import Tensor
from explorer.formats.values import number
from explorer.training.optimizers.base import Group, Optimizer


def damping(group: Group) -> float:
    """Paddle has no dampening. Scaling the rate down and the velocity up by this amounts to the same."""
    if not number(group.fields.get("momentum")):
        return 1
    return 1 - (number(group.fields.get("dampening")) or 0)


def paddle_rate(group: Group) -> float:
    return float((group.lr or 0) * damping(group))


def base_group(optimizer: Optimizer) -> Group:
    """The group whose rate Paddle's optimizer gets. The others multiply it, so it is 0 only if all are."""
    base = optimizer.base_group or optimizer.groups[0]
    return base if paddle_rate(base) else max(optimizer.groups, key=paddle_rate)


def at_paddle_scale(buffer: Tensor, paddle_name: str, group: Group) -> Tensor:
    """`buffer` belongs to a parameter of torch's `group`."""
    factor: float = 1
    if paddle_name == "velocity":
        factor = 1 / (damping(group) or 1)
    elif paddle_name == "momentum":
        # Paddle's RMSProp keeps the rate inside its momentum.
        factor = group.lr or 0
    return buffer if factor == 1 else Scaled(buffer, factor)


def at_torch_scale(buffer: Tensor, paddle_name: str, lr: float) -> Tensor:
    """The way back. The torch optimizer gets no dampening, so a velocity stays as it is."""
    return Scaled(buffer, 1 / (lr or 1)) if paddle_name == "momentum" else buffer
