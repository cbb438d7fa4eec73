"""Writes one tensor as CSV, and checks such a file against its tensor."""

from itertools import islice
from pathlib import Path

import numpy as np

from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.shapes import Array
from explorer.core.tensor import Tensor
from explorer.formats.spec import Contents, Write

_BLOCK_SIZE = 1 << 16


def write_csv(contents: Contents, write: Write) -> None:
    """A line per row of the last axis; a vector is one column. Each number reads back exactly."""
    tensor: Tensor = contents.root
    columns = tensor.shape[-1] if len(tensor.shape) > 1 else 1
    written = 0
    for block in tensor.blocks(_BLOCK_SIZE):
        cells = _as_numbers(block, tensor).astype(str).tolist()
        ends = ["," if (written + at + 1) % columns else "\n" for at in range(len(cells))]
        write("".join(map(str.__add__, cells, ends)).encode())
        written += len(cells)


def compare_cells(tensor: Tensor, path: Path, progress: Progress) -> str | None:
    """Reads the file back as numbers of the tensor's type. Gives the cause if they differ."""
    with path.open() as lines:
        cells = (cell for line in lines for cell in line.rstrip("\n").split(","))
        for block in tensor.blocks(_BLOCK_SIZE):
            expected = _as_numbers(block, tensor)
            try:
                found = np.array(list(islice(cells, len(block)))).astype(expected.dtype)
            except (ValueError, OverflowError):
                return tr("it holds text that is no {dtype} number.", dtype=tensor.dtype.name)
            if not np.array_equal(found, expected, equal_nan=True):
                return tr("its values differ from the source.")
            progress.advance(2 * block.nbytes)
        if next(cells, None) is not None:
            return tr("it has more values than the source.")
    return None


def _as_numbers(block: Array, tensor: Tensor) -> Array:
    """In a type that NumPy prints and parses as numbers."""
    if tensor.dtype.kind == "bool":
        return block.astype("u1")
    return block if tensor.dtype.numpy_code else block.astype("f4")
