"""Compares what lies outside two checkpoints' trees: metadata, configs and further files."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from explorer.analysis.diff.comparison import Comparison, PlacedTensor, ValueChange
from explorer.analysis.diff.labels import STATUS_LABELS, first_difference
from explorer.analysis.diff.values import value_changes
from explorer.core import text
from explorer.core.account import Content, Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import ABSENT
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.messages import tr, tr_count
from explorer.core.objects import Opaque
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.source import ByteSource
from explorer.core.tree import join
from explorer.formats.folders.other_files import UNLISTED
from explorer.formats.folders.specs import INDEX_SUFFIX
from explorer.formats.json_files import open_json
from explorer.formats.metadata_keys import INFERRED_STATE, ROUND_TRIP_KEY
from explorer.formats.opening import open_checkpoint
from explorer.formats.paddle.sets import prefix_of, set_suffix
from explorer.formats.registry import state_suffixes
from explorer.formats.values import describe
from explorer.storage.locations import bytes_of, is_unlisted
from explorer.training.files.companions import companions
from explorer.training.files.unread import beyond_the_tree

# Aligns and measures two further checkpoints, such as each folder's rng_state.pth.
Compare = Callable[[Checkpoint, Checkpoint], Comparison]

_METADATA_PATH = "(metadata)"
# These say how the weights are laid out. Weights are compared in one layout, whichever each file has.
_LAYOUT_METADATA = ("format", ROUND_TRIP_KEY, INFERRED_STATE)
_MAX_TENSORS_LISTED = 50
_A_FILE = Opaque(tr("a file"))


def compare_other_files(comparison: Comparison, compare: Compare, progress: Progress) -> None:
    """Adds what differs to the comparison's values, and what could not be compared to its unread."""
    a, b = comparison.a, comparison.b
    _compare_metadata(comparison)
    in_a, in_b = _contents(a, b), _contents(b, a)
    for name, content in (in_a | in_b).items():
        progress.check()
        if name in in_a and name in in_b:
            try:
                comparison.values += _changes(name, in_a[name], in_b[name], compare, progress)
            except SourceChanged:
                raise
            except Unreadable as error:
                comparison.unread.append(Unread(name, str(error), needed=True))
        elif is_unlisted((b if name in in_a else a).folder):
            comparison.unread.append(Unread(name, UNLISTED))
        elif not _both_could_have(content, a, b):
            reason = tr("Only {checkpoint} has it.", checkpoint="A" if name in in_a else "B")
            comparison.unread.append(Unread(name, reason))
        elif name in in_a:
            comparison.values.append(ValueChange(name, None, _A_FILE, ABSENT))
        else:
            comparison.values.append(ValueChange(None, name, ABSENT, _A_FILE))
    for letter, checkpoint, other in (("A", a, b), ("B", b, a)):
        for unread in _not_compared(checkpoint, other):
            name = tr("{name} of {checkpoint}", name=unread.name, checkpoint=letter)
            comparison.unread.append(unread._replace(name=name))


def _both_could_have(content: Content, a: Checkpoint, b: Checkpoint) -> bool:
    """Only then is its absence from one of them a difference."""
    if a.folder and b.folder:
        return True
    return a.format.name == b.format.name and isinstance(content, ByteSource)


def _contents(checkpoint: Checkpoint, other: Checkpoint) -> dict[str, Content]:
    found = {one.name: one.content for one in checkpoint.side_data}
    found |= {one.name: one.content for one in checkpoint.unread if one.content is not None}
    paths = [file.path for file in checkpoint.files]
    # Indexes can be compared only if they list the same shards.
    if len(paths) > 1 and [path.name for path in paths] == [file.path.name for file in other.files]:
        found |= {path.name: path for path in paths if path.name.endswith(INDEX_SUFFIX)}
    return found | _state_file(checkpoint, other)


def _state_file(checkpoint: Checkpoint, other: Checkpoint) -> dict[str, Content]:
    """Where a format saves the optimizer apart, the other files are compared too, if both have them."""
    suffix = checkpoint.path.suffix.lower()
    if (
        suffix not in state_suffixes()
        or other.path.suffix.lower() != suffix
        or checkpoint.parts
        or other.parts
    ):
        return {}
    ours, theirs = _companions_by_role(checkpoint), _companions_by_role(other)
    return {role: path for role, path in ours.items() if role in theirs}


def _companions_by_role(checkpoint: Checkpoint) -> dict[str, Location]:
    """Those that share its prefix go by their suffixes, as in "the .pdopt"."""
    roles = {}
    for path in (one.path for one in companions(checkpoint).opened):
        shares_prefix = prefix_of(path) == prefix_of(checkpoint.path)
        # TRANSLATORS: names a file by its suffix, as in "the .pdopt".
        roles[tr("the {suffix}", suffix=set_suffix(path)) if shares_prefix else path.name] = path
    return roles


def _not_compared(checkpoint: Checkpoint, other: Checkpoint) -> Iterator[Unread]:
    # Those that have bytes are compared by their bytes.
    yield from (one for one in checkpoint.unread if one.content is None)
    yield from (one._replace(needed=False) for one in checkpoint.broken if one.content is not None)
    # Only the first rank's is in the tree, so the two may differ unseen.
    yield from (Unread(one.name, one.reason, needed=True) for one in checkpoint.disagreements)
    if checkpoint.lost:
        lost = tr_count("{count:,} lost tensor", "{count:,} lost tensors", len(checkpoint.lost))
        yield Unread(lost, tr("The file is cut short."))
    yield from beyond_the_tree(checkpoint)
    found = companions(checkpoint)
    yield from found.unread
    compared = _state_file(checkpoint, other).values()
    for companion in found.opened:
        if companion.path not in compared:
            yield Unread(
                companion.name, tr("It lies beside the file and belongs with it, but was not compared.")
            )


def _compare_metadata(comparison: Comparison) -> None:
    of_a, of_b = _metadata(comparison.a), _metadata(comparison.b)
    if comparison.a.format.name == comparison.b.format.name or (of_a and of_b):
        comparison.values += value_changes(of_a, of_b, _METADATA_PATH, _METADATA_PATH)
    elif of_a or of_b:
        keys = text.some(list(of_a or of_b))
        reason = tr("Only {checkpoint} has any: {keys}.", checkpoint="A" if of_a else "B", keys=keys)
        comparison.unread.append(Unread(tr("the metadata"), reason))


def _metadata(checkpoint: Checkpoint) -> dict[str, str]:
    found = (item for part in checkpoint.parts_or_whole for item in part.metadata.items())
    return {key: value for key, value in found if key not in _LAYOUT_METADATA}


def _changes(name: str, a: Content, b: Content, compare: Compare, progress: Progress) -> list[ValueChange]:
    """A folder's name ends in a slash."""
    files = (a, b) if isinstance(a, Location) and isinstance(b, Location) else None
    if files and name.endswith("/"):
        return _changes_inside(name, *files, compare)
    old, new = bytes_of(a), bytes_of(b)
    offset = _first_differing_byte(old, new, progress)
    if offset is None:
        return []
    if files:
        # Two saves of the same values may differ in their bytes.
        with suppress(Unreadable):
            return _changes_inside(name, *files, compare)
    before = tr_count("{count:,} byte", "{count:,} bytes", old.size)
    after = tr_count(
        "{count:,} byte, which differ from byte {offset:,}",
        "{count:,} bytes, which differ from byte {offset:,}",
        new.size,
        offset=offset,
    )
    return [ValueChange(name, name, Opaque(before), Opaque(after))]


def _first_differing_byte(a: ByteSource, b: ByteSource, progress: Progress) -> int | None:
    offset = 0
    for ours, theirs in zip(map(bytes, a.chunks()), map(bytes, b.chunks()), strict=False):
        progress.check()
        if ours != theirs:
            return offset + first_difference(ours, theirs)
        offset += len(ours)
    return None if a.size == b.size else offset


def _changes_inside(name: str, a: Location, b: Location, compare: Compare) -> list[ValueChange]:
    read = open_json if name.lower().endswith(".json") else open_checkpoint
    with read(a) as first, read(b) as second:
        # Such as DeepSpeed's `latest`. Comparing that folder would lead to this file again.
        if first.folder == a.parent or second.folder == b.parent:
            raise Unreadable(tr("{name} only leads to its folder.", name=name))
        return _as_values(name.rstrip("/"), compare(first, second))


def _as_values(name: str, inner: Comparison) -> list[ValueChange]:
    """Everything that differs in the file called `name`, its tensors too."""

    def path_of(placed: PlacedTensor | None) -> str | None:
        return join(name, placed.path).rstrip("/") if placed else None

    found = [change.under(name, name) for change in inner.values]
    differing = [pair for pair in inner.pairs if pair.status != "same"]
    for pair in differing[:_MAX_TENSORS_LISTED]:
        old = Opaque(describe(pair.a.tensor)) if pair.a else ABSENT
        new = Opaque(STATUS_LABELS[pair.status]) if pair.b else ABSENT
        found.append(ValueChange(path_of(pair.a), path_of(pair.b), old, new))
    if len(differing) > _MAX_TENSORS_LISTED:
        more = tr_count(
            "{count:,} more tensor", "{count:,} more tensors", len(differing) - _MAX_TENSORS_LISTED
        )
        found.append(ValueChange(name, name, Opaque(more), Opaque(STATUS_LABELS["changed"])))
    if not found and not inner.same:
        found.append(ValueChange(name, name, _A_FILE, Opaque(tr("other bytes"))))
    return found
