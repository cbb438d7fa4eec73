"""A stand-in for an array, which notes the arithmetic that is done to it as LLVM's vector instructions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

WIDTH = 32
# Not every processor has bfloat16, and some that do flush its subnormals. So it is held as its bits.
_ELEMENTS = {
    "bfloat16": ir.IntType(16),
    "float16": ir.HalfType(),
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
    "uint64": ir.IntType(64),
}
_HALF_WORDS, _WORDS = (ir.VectorType(ir.IntType(bits), WIDTH) for bits in (16, 32))
_BFLOAT16_NAN = 0x7FC0


def vector_of(dtype: DTypeLike) -> Any:
    return ir.VectorType(_ELEMENTS[np.dtype(dtype).name], WIDTH)


class Lanes:
    """`WIDTH` values. Floats have `+ * /`, and integers `+ & |`. Each step rounds as numpy's does."""

    def __init__(self, code: Any, vector: Any, dtype: DTypeLike) -> None:
        self._code, self.vector, self.dtype = code, vector, np.dtype(dtype)

    def __add__(self, other: "Lanes | float") -> "Lanes":
        return self._with(other, self._code.add if self.dtype.kind == "u" else self._code.fadd)

    def __mul__(self, other: "Lanes | float") -> "Lanes":
        return self._with(other, self._code.fmul)

    def __truediv__(self, other: "Lanes | float") -> "Lanes":
        return self._with(other, self._code.fdiv)

    def __and__(self, other: "Lanes | int") -> "Lanes":
        return self._with(other, self._code.and_)

    def __or__(self, other: "Lanes | int") -> "Lanes":
        return self._with(other, self._code.or_)

    def _with(self, other: "Lanes | float", instruction: Callable[[Any, Any], Any]) -> "Lanes":
        operand = other.astype(self.dtype).vector if isinstance(other, Lanes) else self.vector.type(other)
        return Lanes(self._code, instruction(self.vector, operand), self.dtype)

    def view(self, dtype: DTypeLike) -> "Lanes":
        return Lanes(self._code, self._code.bitcast(self.vector, vector_of(dtype)), dtype)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Lanes":
        """Between floats, always by way of float32."""
        code, wanted = self._code, np.dtype(dtype)
        if wanted == self.dtype:
            return self
        if np.float32 not in (self.dtype, wanted):
            return self.astype(np.float32).astype(wanted)
        if self.dtype.name == "bfloat16":
            return Lanes(code, _from_bfloat16(code, self.vector), wanted)
        if wanted.name == "bfloat16":
            return Lanes(code, _to_bfloat16(code, self.vector), wanted)
        convert = code.fpext if wanted.itemsize > self.dtype.itemsize else code.fptrunc
        return Lanes(code, convert(self.vector, vector_of(wanted)), wanted)


def _from_bfloat16(code: Any, bits: Any) -> Any:
    return code.bitcast(code.shl(code.zext(bits, _WORDS), _WORDS(16)), vector_of(np.float32))


def _to_bfloat16(code: Any, single: Any) -> Any:
    """Adding just under half of the last place rounds. The bit in that place sends a tie to the even side."""
    bits = code.bitcast(single, _WORDS)
    is_odd = code.and_(code.lshr(bits, _WORDS(16)), _WORDS(1))
    rounded = code.lshr(code.add(code.add(bits, _WORDS(0x7FFF)), is_odd), _WORDS(16))
    is_nan = code.fcmp_unordered("uno", single, single)
    return code.trunc(code.select(is_nan, _WORDS(_BFLOAT16_NAN), rounded), _HALF_WORDS)
