"""Leads from a model that the options have edited back to the one in the source."""

from collections.abc import Callable

from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import Cast, Packed, Retagged
from explorer.core.tensor import Tensor
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict


def model_as_read(source: Checkpoint, edited: StateDict) -> StateDict | None:
    models = state_dicts(source)
    if len(models) == 1:
        return models[0]
    made_from = {_as_read(tensor).identity for tensor in edited.tensors.values()}
    return max(models, key=lambda one: len(made_from.intersection(one.identities)), default=None)


def keys_as_read(model: StateDict, edited: StateDict, rename: Callable[[str], str]) -> dict[str, str]:
    """For each key of `edited`, the key in `model`. A weight whose values were set is known by its name."""
    by_name = {rename(key): key for key in model.tensors}
    found = {}
    for key, tensor in edited.tensors.items():
        # A renamed weight may have taken the name of one that was dropped.
        if old := model.identities.get(_as_read(tensor).identity, by_name.get(key)):
            found[key] = old
    return found


def _as_read(tensor: Tensor) -> Tensor:
    while isinstance(tensor, Cast | Packed | Retagged):
        tensor = tensor.original if isinstance(tensor, Retagged) else tensor.inputs[0]
    return tensor
