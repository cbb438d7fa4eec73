"""Zip and tar archives of whole checkpoints, as stable-baselines3 saves. Nothing is ever unpacked."""

import re
from collections.abc import Mapping

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import PastLimit, Unreadable
from explorer.core.files import File
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.source import ByteSource
from explorer.formats.failures import Damaged, NotACheckpoint, Unsupported
from explorer.formats.lookalikes import of_archive
from explorer.formats.nesting import context
from explorer.formats.nesting.members import Members, framework_of, member_of
from explorer.formats.spec import FormatSpec

MAX_MEMBERS = 100_000
# What macOS adds to an archive for a file's attributes. It has that file's ending.
_APPLE_PREFIX = "._"
_SHARE_OF_ZERO = r"zero_pp_rank_\d+_mp_rank_\w+_states\.pt$"


def read_bundle(file: File, archive: FormatSpec, sources: Mapping[str, ByteSource]) -> Checkpoint:
    """Each checkpoint lies under its member's name."""
    opened = context.current()
    if opened.in_archive:
        raise PastLimit(tr("it is an archive inside another archive. Unpack the outer one"))
    opened.in_archive = True
    if reason := of_archive(file.path.name, list(sources)):
        raise Unsupported(reason)
    if len(sources) > MAX_MEMBERS:
        raise too_many_members()
    if any(re.search(_SHARE_OF_ZERO, name) for name in sources):
        raise Unsupported(
            tr(
                "{file} holds the ranks of a DeepSpeed save. Unpack it, and open its folder.",
                file=file.path.name,
            )
        )
    members = Members()
    for name, source in sources.items():
        if not name.endswith("/") and not name.rpartition("/")[2].startswith(_APPLE_PREFIX):
            members.read(name, member_of(file, name, source))
    if not members.found:
        raise without_checkpoints(file, archive, members.unread)
    if any(name.endswith(".distcp") for name in sources):
        raise Unsupported(
            tr("{file} holds a distributed checkpoint. Unpack it, and open its folder.", file=file.path.name)
        )
    title = tr_count(
        # TRANSLATORS: {archive} is Zip or Tar.
        "{archive} of {count:,} checkpoint",
        "{archive} of {count:,} checkpoints",
        len(members.found),
        archive=archive.title,
    )
    format = archive.identity._replace(title=title, framework=framework_of(members.found.values()))
    return members.as_checkpoint(file, format)


def too_many_members() -> PastLimit:
    return PastLimit(tr("it is an archive of more than {limit:,} files", limit=MAX_MEMBERS))


def without_checkpoints(file: File, archive: FormatSpec, unread: list[Unread]) -> Unreadable:
    name, kind = file.path.name, archive.name
    if not unread:
        return NotACheckpoint(
            tr("{name} is a {kind} archive, but holds no checkpoint.", name=name, kind=kind)
        )
    problem = tr(
        "{name} is a {kind} archive, but holds no checkpoint that can be read.", name=name, kind=kind
    )
    worst = max(unread, key=lambda one: one.needed)
    message = sentences(problem, worst.reason)
    return Damaged(message) if worst.needed else Unsupported(message)
