"""Tensors computed from others as they are read, so that a conversion never holds a whole one."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

from explorer.core import underflow
from explorer.core.dequantized import Dequantized
from explorer.core.dtypes import DTYPES, DType
from explorer.core.errors import Refused
from explorer.core.messages import joined, tr
from explorer.core.shapes import Array, Box, Shape, squeezed
from explorer.core.tensor import PLAIN, StoredTensor, Tensor, Traits

# "" is for a tensor that a plan shows as its input, unchanged.
OperationKind = Literal[
    "",
    "transpose",
    "split",
    "join",
    "regroup heads",
    "overlap",
    "reshape",
    "multiply",
    "cast",
    "compact",
    "dequantize",
    "make dense",
    "average",
    "replace",
    "merge LoRA",
]


class Operation(NamedTuple):
    kind: OperationKind
    # Which part of a split, such as "1/3"; a factor; or a dtype.
    detail: str = ""


class Computed(Tensor):
    """Made by an export, and not found in a file."""

    __slots__ = ()


class Combined(Computed):
    """Made from several checkpoints. To the stages of an export it is the source, made by `operations`."""

    __slots__ = ("operations",)
    operations: tuple[Operation, ...]

    @abstractmethod
    def rounded_to(self, dtype: DType) -> Combined:
        """In place of its own dtype, for a step that computes with it and then rounds."""


class Derived(Computed):
    """`operation` and `detail` say what was done to `inputs`."""

    __slots__ = ("detail", "inputs", "operation")

    def __init__(
        self,
        operation: OperationKind,
        inputs: Sequence[Tensor],
        shape: Shape | None = None,
        dtype: DType | None = None,
        detail: str = "",
    ) -> None:
        self.operation: OperationKind = operation
        self.detail = detail
        self.inputs = tuple(inputs)
        self.shape = inputs[0].shape if shape is None else shape
        self.dtype = dtype or inputs[0].dtype
        self.traits = PLAIN

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return self.inputs

    @property
    def identity(self) -> Hashable:
        inputs = tuple(tensor.identity for tensor in self.inputs)
        return type(self).__name__, self.operation, self.detail, self.shape, inputs


class Packed(Derived):
    """The same values on their own, without the rest of their storage."""

    __slots__ = ()

    def __init__(self, tensor: Tensor, operation: OperationKind = "", traits: Traits = PLAIN) -> None:
        super().__init__(operation, [tensor])
        self.traits = traits

    @property
    def identity(self) -> Hashable:
        return self.inputs[0].identity

    def read(self, box: Box) -> Array:
        return self.inputs[0].read(box)

    def runs(self) -> Iterable[Tensor]:
        return self.inputs[0].runs()


class Transposed(Derived):
    __slots__ = ()

    def __init__(self, matrix: Tensor) -> None:
        super().__init__("transpose", [matrix], matrix.shape[::-1])

    @property
    def reads_across_rows(self) -> bool:
        return True

    def read(self, box: Box) -> Array:
        from explorer.core.strided import in_c_order

        return in_c_order(self.inputs[0].read(box[::-1]).T)


class Joined(Derived):
    """Floats of several types become one that holds them all."""

    __slots__ = ("_axis",)

    def __init__(self, parts: Sequence[Tensor], axis: int = 0) -> None:
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        super().__init__("join", parts, tuple(shape), common_dtype(parts))
        self._axis = axis

    def read(self, box: Box) -> Array:
        import numpy as np

        axis, pieces, start = self._axis, [], 0
        for part in self.inputs:
            length = part.shape[axis]
            first, last = (min(max(end - start, 0), length) for end in (box[axis].start, box[axis].stop))
            if first < last or box[axis].start == box[axis].stop:
                values = part.read((*box[:axis], slice(first, last), *box[axis + 1 :]))
                pieces.append(values.astype(self.dtype.numpy(), copy=False))
            start += length
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis)

    def runs(self) -> Iterable[Tensor]:
        if self._axis or any(part.dtype != self.dtype for part in self.inputs):
            return (self,)
        return (run for part in self.inputs for run in part.runs())


def common_dtype(parts: Sequence[Tensor]) -> DType:
    dtypes = {part.dtype for part in parts}
    if len(dtypes) == 1:
        return parts[0].dtype
    if any(dtype.kind != "float" for dtype in dtypes):
        names = joined(tr(" and "), sorted(dtype.name for dtype in dtypes))
        raise Refused(tr("Weights of types {dtypes} would have to be joined into one tensor.", dtypes=names))
    return DTYPES["float64" if DTYPES["float64"] in dtypes else "float32"]


class Reshaped(Derived):
    """It reads its input whole, unless only axes of length 1 come or go. So it is for small tensors."""

    __slots__ = ()

    def __init__(self, tensor: Tensor, shape: Shape) -> None:
        super().__init__("reshape", [tensor], shape)

    def read(self, box: Box) -> Array:
        (tensor,) = self.inputs
        if squeezed(tensor.shape) == squeezed(self.shape) and all(part.start < part.stop for part in box):
            parts = (part for part, length in zip(box, self.shape, strict=True) if length != 1)
            values = tensor.read(tuple(slice(0, 1) if one == 1 else next(parts) for one in tensor.shape))
            return values.reshape([part.stop - part.start for part in box])
        return tensor.numpy().reshape(self.shape)[box]

    def runs(self) -> Iterable[Tensor]:
        return self.inputs[0].runs()


class Scaled(Derived):
    __slots__ = ("_factor",)

    def __init__(self, tensor: Tensor, factor: float) -> None:
        super().__init__("multiply", [tensor], detail=f"{factor:.6g}")
        self._factor = factor

    def read(self, box: Box) -> Array:
        import numpy as np

        values = self.inputs[0].read(box)
        return np.asarray(values.astype(np.float64) * self._factor).astype(values.dtype)


class Cast(Derived):
    """Rounds as torch does. Reading fails if a finite value would become infinite.

    Values that become 0 are counted for whoever is writing them.
    """

    __slots__ = ("_name",)

    def __init__(self, tensor: Tensor, dtype: DType, name: str) -> None:
        super().__init__("cast", [tensor], dtype=dtype, detail=dtype.name)
        self.traits = tensor.traits.for_new_values()
        self._name = name

    def read(self, box: Box) -> Array:
        import numpy as np

        from explorer.core.rounding import rounded_as_torch

        values = self.inputs[0].read(box)
        if self.dtype.size > values.itemsize or self.dtype.size == 8:
            with np.errstate(all="ignore"):
                return values.astype(self.dtype.numpy())
        cast, losses = rounded_as_torch(values, self.dtype, self._name)
        if values.size < self.numel or any(loss.flushed for loss in losses):
            underflow.record(self, self._name, box, losses)
        return cast


def origins(tensor: Tensor) -> tuple[list[Tensor], list[Operation]]:
    """The tensors that this one is computed from, and the operations on the way from the first."""
    if isinstance(tensor, Retagged):
        return origins(tensor.original)
    if isinstance(tensor, Combined):
        return [tensor], list(tensor.operations)
    if not isinstance(tensor, Derived):
        return [tensor], [Operation("dequantize")] if isinstance(tensor, Dequantized) else []
    sources, operations = origins(tensor.inputs[0])
    for other in tensor.inputs[1:]:
        sources += origins(other)[0]
    if tensor.operation:
        operations.append(Operation(tensor.operation, tensor.detail))
    return sources, operations


class Retagged(StoredTensor):
    """The same view of the same storage, with other traits."""

    __slots__ = ("original",)

    def __init__(self, tensor: StoredTensor, traits: Traits) -> None:
        super().__init__(tensor.storage, tensor.dtype, tensor.shape, tensor.strides, tensor.offset, traits)
        self.original = tensor
