"""The tensor that stands in a tree for quantized codes whose rule is known."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from explorer.core.dtypes import DType
from explorer.core.objects import Record
from explorer.core.shapes import Shape
from explorer.core.tensor import PLAIN, Tensor


class Dequantized(Tensor):
    """It has the shape and dtype of the values, and reads as those. Its scales stay beside it in the tree.

    A writer would write the values too, so a copy first puts `stored` back in its place.
    """

    __slots__ = ("_parts", "details", "form", "is_state", "record")

    def __init__(self, form: str, details: str, dtype: DType, shape: Shape, *parts: Tensor) -> None:
        # A fixed word, such as "bitsandbytes nf4", and the rest of the rule in the user's language.
        self.form = form
        self.details = details
        self.dtype = dtype
        self.shape = shape
        self.traits = PLAIN
        self._parts = parts
        # Whether it is an optimizer's moment, and not a weight.
        self.is_state = False
        # The pickled object that holds the codes and the scales, if they have no keys of their own.
        self.record: Record | None = None

    @property
    def parts(self) -> tuple[Tensor, ...]:
        """The codes, and then whatever else the values depend on."""
        return self._parts

    @property
    def codes(self) -> Tensor:
        return self._parts[0]

    @property
    def scales(self) -> tuple[Tensor, ...]:
        return self._parts[1:]

    @property
    def stored(self) -> Tensor | Record:
        """What the file has in its place."""
        return self.record or self.codes

    @property
    def device(self) -> str:
        return self.codes.device

    @property
    def identity(self) -> Hashable:
        return self.form, self.shape, tuple(part.identity for part in self._parts)

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild, (kind, held) = super().__reduce__()
        return rebuild, (kind, held | {"record": None})
