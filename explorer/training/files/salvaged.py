"""What the tensors that a file has lost mean for its weights and its optimizers."""

from explorer.core.checkpoint import Checkpoint
from explorer.core.tree import is_within, join
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.discovery import state_dicts


def lost_state(checkpoint: Checkpoint) -> list[str]:
    """The lost tensors that were an optimizer's state."""
    states = [join(optimizer.path, "state") for optimizer in optimizers(checkpoint)]
    return [path for path in checkpoint.lost if any(is_within(path, state) for state in states)]


def whole_weights(checkpoint: Checkpoint) -> int:
    """How many weights there are, if optimizer state is all that is lost; otherwise 0."""
    if not checkpoint.lost or len(lost_state(checkpoint)) < len(checkpoint.lost):
        return 0
    return sum(len(model.tensors) for model in state_dicts(checkpoint))
