"""Writes a tree as `paddle.save` would."""

import json
import pickle
from typing import Any

from explorer.core.objects import Record
from explorer.core.tensor import Tensor
from explorer.formats.paddle.pickled import TRAILER
from explorer.formats.pickles.arrays import is_over_buffer
from explorer.formats.pickles.names import named
from explorer.formats.pickles.writer import PickleWriter, Steps
from explorer.formats.spec import Contents, Write

_PROTOCOL = 4


def write_paddle(contents: Contents, write: Write) -> None:
    """Paddle's tensors have no device, so a torch file that is nested among them is left on its own."""
    _write(contents, write, keep_devices=True)


def write_nested(contents: Contents, write: Write) -> None:
    _write(contents, write, contents.keep_devices)


def _write(contents: Contents, write: Write, keep_devices: bool) -> None:
    pickler = _PaddlePickler(write, _PROTOCOL, keep_devices)
    pickler.dump(contents.root)
    noted: dict[str, str | bool] = dict(contents.metadata)
    if pickler.wrote_bfloat16:
        noted["bfloat16"] = True
    if noted:
        write(TRAILER + json.dumps(noted).encode())


class _PaddlePickler(PickleWriter):
    wrote_bfloat16 = False

    def foreign(self, value: Any) -> Steps:
        self.wrote_bfloat16 |= isinstance(value, Tensor) and value.dtype.name == "bfloat16"
        if not isinstance(value, Tensor):
            yield from super().foreign(value)
        # Protocol 5's array over a buffer becomes an ordinary one, which any NumPy loads.
        elif value.traits.origin is not None and not is_over_buffer(value.traits.origin):
            yield value.traits.origin
        elif value.traits.paddle_name is None:
            yield from self._array(value)
        else:
            yield named("builtins", "tuple")
            yield value.traits.paddle_name
            yield from self._array(value)
            self.code += pickle.TUPLE2 + pickle.TUPLE1 + pickle.REDUCE

    def _array(self, tensor: Tensor) -> Steps:
        # NumPy 2 reads NumPy 1's module name, but not the other way round.
        yield from self.call(
            named("numpy.core.multiarray", "_reconstruct"), named("numpy", "ndarray"), (0,), b"b"
        )
        self.code += pickle.MARK
        code = "u2" if tensor.dtype.name == "bfloat16" else tensor.dtype.numpy_code
        order = "<" if tensor.dtype.size > 1 else "|"
        described = Record(
            named("numpy", "dtype"), (code, False, True), (3, order, None, None, None, -1, -1, 0)
        )
        yield from (1, tensor.shape, described, False)
        self.stream_bytes(tensor.nbytes, tensor.chunks())
        self.code += pickle.TUPLE + pickle.BUILD
