"""Gives a nested file's bytes back: as they came, or written anew in their format after a change."""

from collections.abc import Callable
from functools import partial
from typing import Any

from explorer.core import tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import changes
from explorer.core.errors import Refused
from explorer.core.objects import CONTENT, NestedFile, Record
from explorer.core.source import Buffer, ByteSource
from explorer.core.tensor import Tensor
from explorer.formats import safetensors
from explorer.formats.paddle import pickled
from explorer.formats.pytorch.pickle_writer import write_torch_pickle
from explorer.formats.pytorch.reader import LEGACY, ZIP
from explorer.formats.pytorch.writer import write_torch

Writer = Callable[[Callable[[Buffer], None]], None]


def writer_of(record: Record, keep_devices: bool) -> Writer:
    nested = record.maker
    assert isinstance(nested, NestedFile)
    saved = nested.checkpoint
    if saved is None:
        return partial(_copy, nested.source)
    if list(record.state) != [CONTENT]:
        raise Refused(f"{saved.name} cannot be left empty. Drop the entry that holds it.")
    root = record.state[CONTENT]
    moves = not keep_devices and any(tensor.device not in ("cpu", "meta") for _, tensor in saved.tensors)
    if not moves and next(changes(saved.root, root), None) is None:
        return partial(_copy, nested.source)
    writer = None if saved.side_data or saved.unread else _in_own_format(saved, root, keep_devices)
    if writer is None:
        change = "with its tensors on the CPU" if moves else "with this change"
        raise Refused(
            f"{saved.name} cannot be written back {change} in its own format, {saved.format.title}. Export "
            "clean weights, or the nested file alone with --pick."
        )
    return writer


def _copy(source: ByteSource, write: Callable[[Buffer], None]) -> None:
    for chunk in source.chunks():
        write(chunk)


def _in_own_format(saved: Checkpoint, root: Any, keep_devices: bool) -> Writer | None:
    if saved.format in (ZIP, LEGACY):
        return partial(write_torch, root, keep_devices=keep_devices)
    if saved.format is pickled.TORCH_PICKLE:
        return partial(write_torch_pickle, root, keep_devices=keep_devices)
    if saved.format.name == "safetensors" and all(isinstance(value, Tensor) for value in root.values()):
        return partial(safetensors.write_safetensors, root, saved.metadata)
    fits = saved.format is pickled.PADDLE or (
        saved.format.name == pickled.PICKLE.name
        and all(tensor.dtype.numpy_code for _, tensor in tree.index(root).tensors)
    )
    return partial(pickled.write_paddle, root, saved.metadata, keep_devices=keep_devices) if fits else None
