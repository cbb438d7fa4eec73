"""Files that were saved into several times, as with one `pickle.dump` or `numpy.save` after another."""

from dataclasses import replace

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.files import Embedded, File
from explorer.core.messages import tr, tr_count
from explorer.core.source import Slice
from explorer.formats.containers.specs import SEQUENCE
from explorer.formats.nesting.members import Members, attempt, framework_of
from explorer.formats.nesting.trailing import REST_NAME, UnreadRest, rest_of
from explorer.formats.registry import head_of, reader_for

MAX_SAVES = 10_000


def with_rest_read(file: File, first: Checkpoint) -> Checkpoint:
    """If more can be read after `first`, the root is the list of all that was saved."""
    saves = _all_saves(file, first)
    if len(saves) == 1:
        return saves[0]
    members = Members()
    for number, one in enumerate(saves):
        members.add(str(number), one)
    title = tr_count("{count:,} save in a row", "{count:,} saves in a row", len(saves))
    note = tr_count(
        "{name} was saved into {count:,} time, and is read as the list of those saves.",
        "{name} was saved into {count:,} times, and is read as the list of those saves.",
        len(saves),
        name=file.path.name,
    )
    format = SEQUENCE.identity._replace(title=title, framework=framework_of(saves))
    whole = members.as_checkpoint(file, format, [one.root for one in saves])
    return replace(whole, notes=(note, *whole.notes))


def _all_saves(file: File, first: Checkpoint) -> list[Checkpoint]:
    saves = [first]
    whole_rest = rest_of(first)
    while whole_rest and (rest := rest_of(saves[-1])):
        # Always a part of the first rest, so that reads do not pass through thousands of views.
        source = Slice(whole_rest, whole_rest.size - rest.size, rest.size)
        following = _next_save(Embedded(source, file.path), len(saves))
        if following is None:
            break
        others = tuple(one for one in saves[-1].unread if not isinstance(one, UnreadRest))
        if isinstance(following, Unread):
            saves[-1] = replace(saves[-1], unread=(*others, following._replace(name=REST_NAME)))
            break
        saves[-1] = replace(saves[-1], unread=others)
        saves.append(following)
    return saves


def _next_save(rest: File, count: int) -> Checkpoint | Unread | None:
    if count >= MAX_SAVES:
        return Unread(
            REST_NAME, tr("Only the first {limit:,} saves in a file are read.", limit=MAX_SAVES), content=rest
        )
    read = reader_for(head_of(rest))
    return attempt(rest, read) if read else None
