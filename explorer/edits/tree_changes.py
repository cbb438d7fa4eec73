"""Small changes to a draft's tree that several edits make."""

from typing import Any

from explorer.core.tensor import StoredTensor, Tensor


def rekey(fields: dict[Any, Any], moves: dict[str, str]) -> None:
    """Renames keys in place, and keeps their order."""
    entries = [(moves.get(key, key), value) for key, value in fields.items()]
    fields.clear()
    fields.update(entries)


def filled_like(like: Tensor, value: float) -> Tensor:
    """A buffer with the shape, type and device of `like`."""
    made = StoredTensor.holding(value, like.dtype, like.shape)
    made.storage.device = like.device
    made.traits = like.traits._replace(origin=None, requires_grad=False, parameter=False)
    return made
