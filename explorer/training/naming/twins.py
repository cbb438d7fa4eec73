"""Which of several models with the same layers an optimizer trains. Only their names can tell."""

import re

from explorer.training.optimizers.base import Optimizer
from explorer.training.schedulers.discovery import own_words
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

# Copies that follow the trained model, or stay as they are.
_UNTRAINED = r"teacher|target|tgt|ref|reference|old|frozen|best|avg|averaged?|momentum|shadow"


def unlikeliness(optimizer: Optimizer, model: StateDict) -> tuple[bool, bool, int]:
    """A sort key: the model that the optimizer most likely trains comes first."""
    ours, theirs = own_words(optimizer.path), own_words(model.path)
    # optimizer_G goes with netG and with generator.
    shared = sum(
        any(word in (other, other[0], other.removeprefix("net")) for other in theirs) for word in ours
    )
    untrained = any(re.fullmatch(_UNTRAINED, word) and word not in ours for word in theirs)
    return model.is_average, untrained, -shared


def equally_likely(optimizer: Optimizer, own: StateDict, models: list[StateDict]) -> list[StateDict]:
    def layers(model: StateDict) -> dict[str, tuple[int, ...]]:
        return {unwrapped(key): tensor.shape for key, tensor in model.parameters.items()}

    rank = unlikeliness(optimizer, own)
    others = (model for model in models if model is not own and unlikeliness(optimizer, model) == rank)
    return [model for model in others if layers(model) == layers(own)]
