"""The arrays of `joblib.dump`. Each is an object that describes it, followed by its bytes."""

import pickle
from math import prod
from typing import Any

from explorer.core.objects import Record
from explorer.core.source import ByteSource, Slice
from explorer.core.tensor import is_shape
from explorer.formats.pickles.payloads import Payload
from explorer.formats.pickles.reader import Builders, load
from explorer.formats.pickles.writer import named

# Among the flags of a NumPy dtype.
_HAS_OBJECTS = 1


def take_array(
    wrapper: Record, source: ByteSource, start: int, builders: Builders | None
) -> tuple[int, set[str]]:
    """Turns `wrapper` into the record of an ordinary pickled array. Returns its end, and what it names."""
    fields = wrapper.fields or {}
    shape, dtype = fields["shape"], fields["dtype"]
    if type(shape) is not tuple or not is_shape(shape):
        raise ValueError("an array has an impossible shape")
    wrapper.by_new, width = False, _item_bytes(dtype)
    if width is None:
        loaded = load(source, start, builders)
        wrapper.maker, wrapper.args, wrapper.state = loaded.root.maker, loaded.root.args, loaded.root.state
        return loaded.end, loaded.names
    if start >= source.size:
        raise EOFError
    if fields.get("numpy_array_alignment_bytes") is not None:
        start += 1 + source.read(start, 1)[0]
    data = Payload(Slice(source, start, prod(shape) * width), pickle.BINBYTES[0])
    # joblib loads a memmap as a plain array.
    kind = named("numpy", "ndarray") if fields["subclass"].name == "memmap" else fields["subclass"]
    reconstruct = named("numpy.core.multiarray", "_reconstruct")
    wrapper.maker, wrapper.args = reconstruct, (kind, (0,), b"b")
    wrapper.state = (1, shape, dtype, fields["order"] == "F", data)
    return start + data.source.size, {reconstruct.qualified}


def _item_bytes(dtype: Any) -> int | None:
    """None if the items are objects, which joblib saves as a pickle of their own."""
    if dtype.class_name != "numpy.dtype":
        return None
    code, (stated_width, _, flags) = dtype.args[0], dtype.state[5:8]
    if flags & _HAS_OBJECTS:
        return None
    width = int(stated_width) if stated_width >= 0 else int(code[1:])
    if width < 0:
        raise ValueError("an array has an impossible dtype")
    return width
