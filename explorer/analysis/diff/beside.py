"""Compares what lies beside two checkpoints' trees: configs, metadata and further files."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from explorer.analysis.diff.pairs import Comparison, ValueChange
from explorer.analysis.diff.values import value_changes
from explorer.convert.weights.hints import HINTS_KEY
from explorer.core import text
from explorer.core.account import Content, Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import ABSENT
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.objects import Opaque
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.source import ByteSource
from explorer.core.tree import join
from explorer.formats.folders.layouts import open_checkpoint, open_json
from explorer.formats.folders.shards import INDEX_SUFFIX
from explorer.formats.values import describe
from explorer.storage.locations import bytes_of
from explorer.training.companions import companions
from explorer.training.coverage import beyond_the_tree
from explorer.training.naming.names import INFERRED_STATE

Compare = Callable[[Checkpoint, Checkpoint], Comparison]

_METADATA = "(metadata)"
_OUR_METADATA = ("format", HINTS_KEY, INFERRED_STATE)
_MAX_TENSORS_LISTED = 50


def compare_beside(comparison: Comparison, compare: Compare, progress: Progress) -> None:
    """`compare` measures two further checkpoints, such as each folder's rng_state.pth."""
    a, b = comparison.a, comparison.b
    _compare_metadata(comparison)
    ours, theirs = _contents(a, b), _contents(b, a)
    # What only one has is a difference between two folders, or inside two files of one format.
    are_folders = bool(a.folder and b.folder)
    for name in {**ours, **theirs}:
        progress.check()
        if name in ours and name in theirs:
            try:
                comparison.values += _changes(name, ours[name], theirs[name], compare, progress)
            except SourceChanged:
                raise
            except Unreadable as error:
                comparison.unread.append(Unread(name, str(error), needed=True))
        elif are_folders or (
            a.format.name == b.format.name and isinstance((ours | theirs)[name], ByteSource)
        ):
            there = Opaque("a file")
            comparison.values.append(
                ValueChange(name, None, there, ABSENT)
                if name in ours
                else ValueChange(None, name, ABSENT, there)
            )
        else:
            comparison.unread.append(Unread(name, f"Only {'A' if name in ours else 'B'} has it."))
    for label, side, other in (("A", a, b), ("B", b, a)):
        comparison.unread += (one._replace(name=f"{one.name} of {label}") for one in _uncovered(side, other))


def _paired_halves(side: Checkpoint, other: Checkpoint) -> dict[str, Content]:
    """A .pdparams and its .pdopt are one checkpoint, as a torch file with both is."""
    if any(one.parts or one.path.suffix.lower() != ".pdparams" for one in (side, other)):
        return {}
    ours, theirs = companions(side).opened, companions(other).opened
    return {"the .pdopt": ours[0].path} if ours and theirs else {}


def _contents(side: Checkpoint, other: Checkpoint) -> dict[str, Content]:
    found = {one.name: one.content for one in side.side_data}
    found |= {one.name: one.content for one in side.unread if one.content is not None}
    # Between the same shards, any difference in their index is one.
    names = [[file.path.name for file in one.files] for one in (side, other)]
    if names[0] == names[1] and len(side.files) > 1:
        found |= {file.path.name: file.path for file in side.files if file.path.name.endswith(INDEX_SUFFIX)}
    return found | _paired_halves(side, other)


def _uncovered(side: Checkpoint, other: Checkpoint) -> Iterator[Unread]:
    # Those that have bytes are compared by them.
    yield from (one for one in side.unread if one.content is None)
    yield from (one._replace(needed=False) for one in side.broken if one.content is not None)
    if side.lost:
        yield Unread(text.counted(len(side.lost), "lost tensor"), "The file is cut short.")
    yield from beyond_the_tree(side)
    halves = companions(side)
    yield from halves.unread
    if not _paired_halves(side, other):
        for half in halves.opened:
            yield Unread(half.name, "It lies beside the file and belongs with it, but was not compared.")


def _compare_metadata(comparison: Comparison) -> None:
    ours, theirs = (_metadata(side) for side in (comparison.a, comparison.b))
    if comparison.a.format.name == comparison.b.format.name or (ours and theirs):
        comparison.values += value_changes(ours, theirs, _METADATA, _METADATA)
    elif ours or theirs:
        reason = f"Only {'A' if ours else 'B'} has any: {text.some(list(ours or theirs))}."
        comparison.unread.append(Unread("the metadata", reason))


def _metadata(side: Checkpoint) -> dict[str, str]:
    """Without the framework's tag: weights are compared in one layout, whichever each has."""
    found = (item for part in side.parts_or_whole for item in part.metadata.items())
    return {key: value for key, value in found if key not in _OUR_METADATA}


def _changes(name: str, a: Content, b: Content, compare: Compare, progress: Progress) -> list[ValueChange]:
    def by_content(a: Location, b: Location) -> list[ValueChange]:
        read = open_json if name.lower().endswith(".json") else open_checkpoint
        with read(a) as first, read(b) as second:
            return _inside(name.rstrip("/"), compare(first, second))

    files = (a, b) if isinstance(a, Location) and isinstance(b, Location) else None
    if files and name.endswith("/"):
        return by_content(*files)
    ours, theirs = bytes_of(a), bytes_of(b)
    if (at := _first_difference(ours, theirs, progress)) is None:
        return []
    if files:
        # Two saves of the same values may differ in their bytes.
        with suppress(Unreadable):
            return by_content(*files)
    old, new = (text.counted(one.size, "byte") for one in (ours, theirs))
    return [ValueChange(name, name, Opaque(old), Opaque(f"{new}, which differ from byte {at:,}"))]


def _first_difference(a: ByteSource, b: ByteSource, progress: Progress) -> int | None:
    offset = 0
    for ours, theirs in zip(map(bytes, a.chunks()), map(bytes, b.chunks()), strict=False):
        progress.check()
        if ours != theirs:
            differing = (at for at, (x, y) in enumerate(zip(ours, theirs, strict=False)) if x != y)
            return offset + next(differing, min(len(ours), len(theirs)))
        offset += len(ours)
    return None if a.size == b.size else offset


def _inside(name: str, inner: Comparison) -> list[ValueChange]:
    found = [
        one._replace(a=one.a and join(name, one.a), b=one.b and join(name, one.b)) for one in inner.values
    ]
    differing = [pair for pair in inner.pairs if pair.status != "same"]
    for pair in differing[:_MAX_TENSORS_LISTED]:
        a, b = (side and join(name, side.path).rstrip("/") for side in (pair.a, pair.b))
        old = Opaque(describe(pair.a.tensor)) if pair.a else ABSENT
        found.append(ValueChange(a or None, b or None, old, Opaque(pair.status) if pair.b else ABSENT))
    if len(differing) > _MAX_TENSORS_LISTED:
        more = text.counted(len(differing) - _MAX_TENSORS_LISTED, "more tensor")
        found.append(ValueChange(name, name, Opaque(more), Opaque("changed")))
    if not found and not inner.same:
        found.append(ValueChange(name, name, Opaque("a file"), Opaque("other bytes")))
    return found
