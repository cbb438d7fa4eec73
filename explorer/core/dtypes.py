"""Element types, and how each file format spells them."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import numpy as np


class DType(NamedTuple):
    name: str
    short: str
    size: int
    # Codes stand for values only together with scales that are stored apart.
    kind: Literal["float", "complex", "int", "bool", "packed", "codes"]
    torch_storage: str | None = None
    safetensors: str | None = None
    numpy_code: str | None = None

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, tuple(self)

    @property
    def trainable(self) -> bool:
        return self.kind in ("float", "complex")

    def as_codes(self) -> DType:
        return self if self.kind == "packed" else _as_codes(self)

    def numpy(self) -> np.dtype[Any]:
        return _numpy_dtype(self)


_ALL = (
    DType("float64", "f64", 8, "float", "DoubleStorage", "F64", "f8"),
    DType("float32", "f32", 4, "float", "FloatStorage", "F32", "f4"),
    DType("float16", "f16", 2, "float", "HalfStorage", "F16", "f2"),
    DType("bfloat16", "bf16", 2, "float", "BFloat16Storage", "BF16"),
    DType("float8_e4m3fn", "f8e4m3", 1, "float", None, "F8_E4M3"),
    DType("float8_e4m3fnuz", "f8e4m3uz", 1, "float", None, "F8_E4M3FNUZ"),
    DType("float8_e5m2", "f8e5m2", 1, "float", None, "F8_E5M2"),
    DType("float8_e5m2fnuz", "f8e5m2uz", 1, "float", None, "F8_E5M2FNUZ"),
    DType("float8_e8m0fnu", "f8e8m0", 1, "float", None, "F8_E8M0"),
    DType("complex128", "c128", 16, "complex", "ComplexDoubleStorage", None, "c16"),
    DType("complex64", "c64", 8, "complex", "ComplexFloatStorage", "C64", "c8"),
    DType("complex32", "c32", 4, "complex"),
    DType("int64", "i64", 8, "int", "LongStorage", "I64", "i8"),
    DType("int32", "i32", 4, "int", "IntStorage", "I32", "i4"),
    DType("int16", "i16", 2, "int", "ShortStorage", "I16", "i2"),
    DType("int8", "i8", 1, "int", "CharStorage", "I8", "i1"),
    DType("uint64", "u64", 8, "int", None, "U64", "u8"),
    DType("uint32", "u32", 4, "int", None, "U32", "u4"),
    DType("uint16", "u16", 2, "int", None, "U16", "u2"),
    DType("uint8", "u8", 1, "int", "ByteStorage", "U8", "u1"),
    DType("bool", "bool", 1, "bool", "BoolStorage", "BOOL", "b1"),
    DType("float4_e2m1fn_x2", "f4x2", 1, "packed", None, "F4"),
    DType("qint8", "qi8", 1, "packed", "QInt8Storage"),
    DType("quint8", "qu8", 1, "packed", "QUInt8Storage"),
    DType("qint32", "qi32", 4, "packed", "QInt32Storage"),
    DType("quint4x2", "qu4x2", 1, "packed", "QUInt4x2Storage"),
    DType("quint2x4", "qu2x4", 1, "packed", "QUInt2x4Storage"),
    DType("bits16", "bits16", 2, "packed"),
    *(DType(name, name, 1, "packed") for name in ("bits8", "bits1x8", "bits2x4", "bits4x2")),
)
DTYPES = {dtype.name: dtype for dtype in _ALL}


@cache
def _as_codes(dtype: DType) -> DType:
    return dtype._replace(kind="codes")


def _unpickled(*fields: Any) -> DType:
    dtype = DType(*fields)
    return DTYPES[dtype.name] if DTYPES.get(dtype.name) == dtype else dtype


@cache
def _numpy_dtype(dtype: DType) -> np.dtype[Any]:
    import numpy as np

    if dtype.numpy_code:
        return np.dtype(dtype.numpy_code)
    if dtype.kind == "packed":
        return np.dtype(f"u{dtype.size}")
    if dtype.name == "complex32":
        return np.dtype([("real", "f2"), ("imag", "f2")])
    import ml_dtypes

    found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, dtype.name))
    return found
