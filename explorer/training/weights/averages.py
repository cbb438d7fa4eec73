"""Knows a moving average of the weights by the marks that each library leaves."""

import re
from collections import Counter
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.tensor import Tensor
from explorer.core.tree import locate
from explorer.training.trainers import trainer_of
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

# As timm's state_dict_ema, BasicSR's params_ema, ultralytics' ema and diffusers' unet_ema. It leaves out
# ema_state_dict, under which mmengine keeps the raw weights.
_NAMED_AS_AVERAGE = r"(^|/)(([^/]+_)?ema|ema_model)(/(module|model|state_dict|shadow|[^/]+\.\w+))?$"
_LIGHTNING_SWA = "/average_model_state"
_MMENGINE_KEYS = ("state_dict", "ema_state_dict")


def mark_averages(checkpoint: Checkpoint, models: list[StateDict]) -> None:
    """Sets `averaged` on those models for which the index shows it."""
    keys = averaged_and_raw(checkpoint, models)
    for model in models:
        if keys and (key := model.path.rpartition("/")[2] or checkpoint.name) in keys:
            model.averaged = key == keys[0]
        elif _is_average(checkpoint, model):
            model.averaged = True


def averaged_and_raw(checkpoint: Checkpoint, models: list[StateDict]) -> tuple[str, str] | None:
    """The keys of the two sets of weights, where their names would mislead."""
    # A published model has often lost the other marks of mmengine.
    is_mmengines = any(
        model.path == _MMENGINE_KEYS[1] and _wraps_with_counter(model, "steps") for model in models
    )
    return trainer_of(checkpoint).averaged_and_raw() or (_MMENGINE_KEYS if is_mmengines else None)


def _is_average(checkpoint: Checkpoint, model: StateDict) -> bool:
    if is_lightnings_swa(model):
        # Until averaging begins, it is a copy of the first weights.
        return bool(_value_at(checkpoint, model.path.replace(_LIGHTNING_SWA, "/n_averaged")))
    if _wraps_with_counter(model, "n_averaged"):  # torch's AveragedModel
        return True
    if "ema" not in model.path or not re.search(_NAMED_AS_AVERAGE, model.path):
        return False
    # ema-pytorch keeps both sets in one dict.
    return not any(key.startswith("online_model.") for key in model.entries)


def is_lightnings_swa(model: StateDict) -> bool:
    return model.path.endswith(_LIGHTNING_SWA)


def _wraps_with_counter(model: StateDict, counter: str) -> bool:
    return counter in model.entries and all(
        key == counter or key.startswith("module.") for key in model.entries
    )


def _value_at(checkpoint: Checkpoint, path: str) -> Any:
    place = locate(checkpoint.root, path)
    return place.value if place else None


def are_of_one_model(a: StateDict, b: StateDict) -> bool:
    """By their shapes, as an average's keys often have another prefix, and a counter among them."""
    if _shapes(a) == _shapes(b):
        return True
    # One may lack a part, such as a head that was dropped from it alone.
    fewer, more = sorted((_named_shapes(a), _named_shapes(b)), key=len)
    return fewer <= more and 2 * len(fewer) > len(more)


def _named_shapes(model: StateDict) -> set[tuple[str, tuple[int, ...]]]:
    return {(unwrapped(key), tensor.shape) for key, tensor in model.parameters.items()}


def _shapes(model: StateDict) -> Counter[tuple[int, ...]]:
    return Counter(tensor.shape for key, tensor in model.tensors.items() if _is_trained(model, key, tensor))


def _is_trained(model: StateDict, key: str, tensor: Tensor) -> bool:
    return tensor.numel > 1 and not model.is_buffer(key)
