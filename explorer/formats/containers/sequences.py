"""Files that were saved into several times, as with one `pickle.dump` or `numpy.save` after another."""

from dataclasses import replace

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.files import Embedded, File
from explorer.core.source import ByteSource, Slice
from explorer.formats import detect
from explorer.formats.containers.members import Members, attempt, framework_of
from explorer.formats.containers.trailing import REST
from explorer.storage.locations import bytes_of

MAX_SAVES = 10_000


def with_rest_read(file: File, first: Checkpoint) -> Checkpoint:
    """If more can be read after `first`, the root is the list of all that was saved."""
    saves = [first]
    whole_rest = _rest_of(first)
    while whole_rest and (rest := _rest_of(saves[-1])):
        # Always a part of the first rest, so that reads do not pass through thousands of views.
        following = _next_save(
            Embedded(Slice(whole_rest, whole_rest.size - rest.size, rest.size), file.path), saves
        )
        if following is None:
            break
        others = tuple(one for one in saves[-1].unread if one.name != REST)
        if isinstance(following, Unread):
            saves[-1] = replace(saves[-1], unread=(*others, following._replace(name=REST)))
            break
        saves[-1:] = replace(saves[-1], unread=others), following
    if len(saves) == 1:
        return saves[0]
    members = Members()
    for number, one in enumerate(saves):
        members.add(str(number), one)
    format = Format("sequence", f"{len(saves):,} saves in a row", framework_of(saves))
    note = f"{file.path.name} was saved into {len(saves):,} times, and is read as the list of those saves."
    joined = members.as_checkpoint(file, format, [one.root for one in saves])
    return replace(joined, notes=(note, *joined.notes))


def _next_save(rest: File, saves: list[Checkpoint]) -> Checkpoint | Unread | None:
    if len(saves) >= MAX_SAVES:
        return Unread(REST, f"Only the first {MAX_SAVES:,} saves in a file are read.", content=rest)
    read = detect.reader_for(detect.head_of(rest))
    return attempt(rest, read) if read else None


def _rest_of(checkpoint: Checkpoint) -> ByteSource | None:
    return next(
        (bytes_of(one.content) for one in checkpoint.unread if one.name == REST and one.content), None
    )
