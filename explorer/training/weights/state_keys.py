"""What a Paddle optimizer calls each weight of a model."""

import re
from collections.abc import Collection

from explorer.training.weights.state_dict import StateDict


def state_keys(model: StateDict, saved: Collection[object]) -> dict[str, str]:
    """By the weight's key. Of the ways to spell them, it is the one that finds most of the `saved` keys."""
    spellings = [model.paddle_names, {key: key for key in model.tensors}]
    if model.averaged is False:
        # PaddleDetection saves a deep copy of the raw weights, and copying adds to each name.
        spellings.append({key: re.sub(r"_deepcopy_\d+$", "", name) for key, name in spellings[0].items()})
    return max(spellings, key=lambda names: sum(name in saved for name in names.values()))
