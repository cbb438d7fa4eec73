"""Writes a tree as `paddle.save` would."""

import json
import pickle
from typing import Any

from explorer.core import tree
from explorer.core.ahead import Ahead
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
    each_once = dict.fromkeys(tensor for _, tensor in tree.index(contents.root).tensors)
    with Ahead(tensor for tensor in each_once if not _keeps_its_record(tensor)) as ahead:
        pickler = _PaddlePickler(write, keep_devices, ahead)
        pickler.dump(contents.root)
    noted: dict[str, str | bool] = dict(contents.metadata)
    if pickler.wrote_bfloat16:
        noted["bfloat16"] = True
    if noted:
        write(TRAILER + json.dumps(noted).encode())


def _keeps_its_record(tensor: Tensor) -> bool:
    """Protocol 5's array over a buffer becomes an ordinary one, which any NumPy loads."""
    return tensor.traits.origin is not None and not is_over_buffer(tensor.traits.origin)


class _PaddlePickler(PickleWriter):
    def __init__(self, write: Write, keep_devices: bool, ahead: Ahead) -> None:
        super().__init__(write, _PROTOCOL, keep_devices)
        self.wrote_bfloat16 = False
        self._ahead = ahead

    def foreign(self, value: Any) -> Steps:
        self.wrote_bfloat16 |= isinstance(value, Tensor) and value.dtype.name == "bfloat16"
        if not isinstance(value, Tensor):
            yield from super().foreign(value)
        elif _keeps_its_record(value):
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
        self.stream_bytes(tensor.nbytes, self._ahead.chunks(tensor))
        self.code += pickle.TUPLE + pickle.BUILD
