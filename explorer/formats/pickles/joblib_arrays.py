"""The arrays of `joblib.dump`. Each is an object that describes it, followed by its bytes."""

import pickle
from collections.abc import Callable
from math import prod
from typing import Any

from explorer.core.messages import tr
from explorer.core.objects import Record
from explorer.core.shapes import is_shape
from explorer.core.source import ByteSource, Slice
from explorer.formats.pickles.names import named
from explorer.formats.pickles.payloads import Payload

# Among the flags of a NumPy dtype.
_HAS_OBJECTS = 1
# Where those three are in a dtype's state.
_WIDTH_ALIGNMENT_FLAGS = slice(5, 8)


def take_array(
    wrapper: Record, source: ByteSource, start: int, load_at: Callable[[int], Any]
) -> tuple[int, set[str]]:
    """Turns `wrapper` into the record of an ordinary pickled array. Returns its end, and what it names.

    `load_at` loads the pickle that starts at an offset in `source`.
    """
    fields = wrapper.fields or {}
    shape, dtype = fields["shape"], fields["dtype"]
    if type(shape) is not tuple or not is_shape(shape):
        raise ValueError(tr("an array has an impossible shape"))
    wrapper.by_new, width = False, _item_bytes(dtype)
    if width is None:
        loaded = load_at(start)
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
    code, (stated_width, _, flags) = dtype.args[0], dtype.state[_WIDTH_ALIGNMENT_FLAGS]
    if flags & _HAS_OBJECTS:
        return None
    width = int(stated_width) if stated_width >= 0 else int(code[1:])
    if width < 0:
        raise ValueError(tr("an array has an impossible dtype"))
    return width
