"""A whole format in one module: a signature, a line of JSON with names and shapes, then float32 values."""

import json
from math import prod

from explorer.core.checkpoint import Checkpoint
from explorer.core.dtypes import DTYPES
from explorer.core.source import Slice
from explorer.core.tensor import StoredTensor
from explorer.formats.spec import Target

SIGNATURE = b"TOY\n"
FLOAT32 = DTYPES["float32"]


def read_toy(file):
    _, header, _ = bytes(file.read(0, file.size)).split(b"\n", 2)
    root, start = {}, len(SIGNATURE) + len(header) + 1
    for name, shape in json.loads(header).items():
        size = prod(shape) * FLOAT32.size
        if start + size > file.size:
            raise EOFError
        root[name] = StoredTensor.over(Slice(file, start, size), FLOAT32, tuple(shape))
        start += size
    return Checkpoint.of(file, TOY.identity, root)


def write_toy(contents, write):
    shapes = {name: tensor.shape for name, tensor in contents.root.items()}
    write(SIGNATURE + json.dumps(shapes).encode() + b"\n")
    for tensor in contents.root.values():
        for chunk in tensor.chunks():
            write(chunk)


TOY = Target(
    name="toy",
    title="Toy",
    framework="torch",
    suffixes=(".toy",),
    sniff=lambda head: head.startswith(SIGNATURE),
    read=read_toy,
    write=write_toy,
    holds="names",
    can_hold=lambda tensor: tensor.dtype is FLOAT32,
)
