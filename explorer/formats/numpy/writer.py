"""Writes .npy and .npz files."""

import io
import json
from typing import Any

from numpy.lib import format as npy

from explorer.core import text
from explorer.core.ahead import Ahead
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.tensor import Tensor
from explorer.formats.numpy.specs import MAX_HEADER_BYTES
from explorer.formats.spec import Contents, Write
from explorer.formats.zip.archive import MAX_COMMENT_BYTES
from explorer.formats.zip.writer import ArchiveWriter


def write_npy(contents: Contents, write: Write) -> None:
    with Ahead([contents.root]) as ahead:
        _write_array(contents.root, ahead, write)


def write_npz(contents: Contents, write: Write) -> None:
    """The metadata goes into the zip comment, which numpy ignores."""
    if others := [name for name, value in contents.root.items() if not isinstance(value, Tensor)]:
        raise Refused(
            tr(
                "Only arrays of numbers can be written to an .npz file. Drop {names}.",
                names=text.some(others),
            )
        )
    archive = ArchiveWriter(write)
    with Ahead(contents.root.values()) as ahead:
        for name, tensor in contents.root.items():
            with archive.member(f"{name}.npy", tensor.nbytes + MAX_HEADER_BYTES) as write_member:
                _write_array(tensor, ahead, write_member)
    comment = json.dumps({"format": "", **contents.metadata}).encode()
    if len(comment) > MAX_COMMENT_BYTES:
        comment = json.dumps({"format": contents.metadata.get("format", "")}).encode()
    archive.finish(comment)


def _write_array(tensor: Tensor, ahead: Ahead, write: Write) -> None:
    header = io.BytesIO()
    fields: dict[str, Any] = {
        "descr": tensor.dtype.numpy().str,
        "fortran_order": False,
        "shape": tensor.shape,
    }
    npy.write_array_header_1_0(header, fields)
    write(header.getvalue())
    for chunk in ahead.chunks(tensor):
        write(chunk)
