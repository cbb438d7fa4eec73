"""Changing the precision of weights."""

from dataclasses import dataclass
from typing import Any

from explorer.core import text
from explorer.core.derived import Cast
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.tensor import Encoded, Tensor
from explorer.core.tree import clone
from explorer.edits.draft import Draft, Edit
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import is_step_count

CAST_TYPES = {
    "float32": ("fp32", "f32", "float"),
    "float16": ("fp16", "f16", "half"),
    "bfloat16": ("bf16",),
}


def cast_type(given: str) -> str:
    word = given.strip().lower().removeprefix("torch.").removeprefix("paddle.")
    for name, aliases in CAST_TYPES.items():
        if word == name or word in aliases:
            return name
    raise Refused(
        tr("Weights can be cast to {types}; not to {given}.", types=text.listed(CAST_TYPES), given=given)
    )


def cast_weight(value: Any, dtype: str, name: str) -> Tensor | None:
    """None for what a cast leaves alone, such as a sparse or quantized tensor, which it would make dense."""
    wanted = DTYPES[cast_type(dtype)]
    if isinstance(value, Encoded):
        return None
    if isinstance(value, Tensor) and value.dtype.kind == "float" and value.dtype != wanted:
        return Cast(value, wanted, name)
    return None


@dataclass(frozen=True)
class CastWeights(Edit):
    """Integers and optimizer state stay as they are: squared gradients would vanish in float16."""

    dtype: str

    @property
    def label(self) -> str:
        return tr("Cast weights to {dtype}", dtype=self.dtype)

    def apply(self, draft: Draft) -> None:
        checkpoint = draft.checkpoint
        names = {
            tensor.identity: key for model in state_dicts(checkpoint) for key, tensor in model.tensors.items()
        }
        if not names and not optimizers(checkpoint):
            names = {tensor.identity: path or tr("The tensor") for path, tensor in checkpoint.tensors}
        if not names:
            raise Refused(tr("{name} holds no weights to cast.", name=checkpoint.name))

        def cast(value: Any) -> Tensor | None:
            name = names.get(value.identity) if isinstance(value, Tensor) else None
            if name is None or is_step_count(name, value):
                return None
            return cast_weight(value, self.dtype, name)

        draft.checkpoint = checkpoint.with_root(clone(checkpoint.root, cast))
