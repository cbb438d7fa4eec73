"""Gives a nested file's bytes back: as they came, or written anew in their format after a change."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import changes
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.core.objects import CONTENT, NestedFile, Record
from explorer.core.remedies import Remedy
from explorer.core.source import ByteSource
from explorer.formats.registry import spec_of
from explorer.formats.spec import Write


class _NestedContents(NamedTuple):
    root: Any
    metadata: dict[str, str]
    keep_devices: bool


def writer_of(record: Record, keep_devices: bool) -> Callable[[Write], None]:
    nested = record.maker
    assert isinstance(nested, NestedFile)
    saved: Checkpoint | None = nested.checkpoint
    if saved is None:
        return partial(_copy, nested.source)
    if list(record.state) != [CONTENT]:
        raise Refused(tr("{name} cannot be left empty. Drop the entry that holds it.", name=saved.name))
    root = record.state[CONTENT]
    moves = not keep_devices and any(tensor.device not in ("cpu", "meta") for _, tensor in saved.tensors)
    if not moves and next(changes(saved.root, root), None) is None:
        return partial(_copy, nested.source)
    spec = spec_of(saved.format)
    if saved.side_data or saved.unread or spec.write_nested is None or not spec.can_nest(root):
        raise _refusal(saved, moves)
    return partial(spec.write_nested, _NestedContents(root, saved.metadata, keep_devices))


def _copy(source: ByteSource, write: Write) -> None:
    for chunk in source.chunks():
        write(chunk)


def _refusal(saved: Checkpoint, moves_to_cpu: bool) -> Refused:
    name, title = saved.name, saved.format.title
    if moves_to_cpu:
        problem = tr(
            "{name} cannot be written back with its tensors on the CPU in its own format, {format}.",
            name=name,
            format=title,
        )
    else:
        problem = tr(
            "{name} cannot be written back with this change in its own format, {format}.",
            name=name,
            format=title,
        )
    advice = tr("Export clean weights, or the nested file alone with {pick}.", pick=Remedy("pick"))
    return Refused(sentences(problem, advice))
