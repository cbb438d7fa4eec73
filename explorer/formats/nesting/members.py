"""Keeps account of the files inside a file: each is read, is side data, or is named as unread."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from explorer.core import progress, tree
from explorer.core.account import SideData, Unread, named_under
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.errors import CutShort
from explorer.core.files import Embedded, File
from explorer.core.messages import tr
from explorer.core.source import ByteSource, MemorySource
from explorer.formats import lookalikes
from explorer.formats.failures import Damaged, NotACheckpoint, Unsupported
from explorer.formats.nesting import context
from explorer.formats.registry import head_of, reader_for, sure_suffixes
from explorer.formats.spec import Reader


def attempt(file: File, read: Reader | None = None) -> Checkpoint | Unread | None:
    """The checkpoint that a file inside another holds, or why it cannot be read. None if it is none."""
    name = file.path.name
    try:
        found = context.current().read_file(file, read)
    except NotACheckpoint:
        return None
    except Unsupported as error:
        return Unread(name, str(error), content=file)
    except (Damaged, CutShort) as error:
        return Unread(name, str(error), needed=True, content=file)
    if found.cut_short:
        return Unread(
            name, tr("{name} is cut short. Take it out to salvage it.", name=name), needed=True, content=file
        )
    return found


def member_of(archive: File, name: str, source: ByteSource) -> File:
    # The name is only shown: nothing is ever opened by it.
    return Embedded(source, archive.path / name.rpartition("/")[2])


def framework_of(checkpoints: Iterable[Checkpoint]) -> str | None:
    frameworks = {one.format.framework for one in checkpoints} - {None}
    return frameworks.pop() if len(frameworks) == 1 else None


@dataclass
class Members:
    found: dict[str, Checkpoint] = field(default_factory=dict)
    side_data: list[SideData] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)

    def add(self, name: str, checkpoint: Checkpoint) -> None:
        self.found[name] = checkpoint
        self.side_data += named_under(name, checkpoint.side_data)
        # As plain Unread: what follows a member's save is not the rest of the file that holds the member.
        self.unread += map(Unread._make, named_under(name, checkpoint.unread))
        if checkpoint.metadata:
            spelled = json.dumps(checkpoint.metadata, sort_keys=True).encode()
            self.side_data.append(SideData(tree.join(name, "(metadata)"), MemorySource(spelled)))

    def read(self, name: str, file: File, read: Reader | None = None) -> Checkpoint | None:
        progress.check()
        head = head_of(file)
        found = attempt(file, read) if read or reader_for(head) else None
        if isinstance(found, Checkpoint):
            if not found.tensors:  # it is through its tensors that a member's checksum gets checked
                file.verify()
            self.add(name, found)
            return found
        if found:
            self.unread.append(found._replace(name=name))
        elif name.lower().endswith(sure_suffixes()):
            cause = lookalikes.diagnosis(file, head) or lookalikes.unknown(file.path.name)
            self.unread.append(Unread(name, str(cause), needed=True, content=file))
        else:
            self._pass_by(name, file, head)
        return None

    def leave(self, archive: File, records: Mapping[str, ByteSource]) -> None:
        """Records that the archive's format has no use for."""
        for name, source in records.items():
            progress.check()
            file = member_of(archive, name, source)
            head = head_of(file)
            if reader_for(head):
                reason = tr(
                    "{name} looks like a checkpoint of its own. Unpack the archive to open it.", name=name
                )
                self.unread.append(Unread(name, reason, content=source))
            else:
                self._pass_by(name, file, head)

    def _pass_by(self, name: str, file: File, head: bytes) -> None:
        if reason := lookalikes.of_foreign_weights(name, head):
            self.unread.append(Unread(name, reason, content=file))
        else:
            self.side_data.append(SideData(name, file))

    def accounted_in(self, checkpoint: Checkpoint) -> Checkpoint:
        found = self.found.values()
        return replace(
            checkpoint,
            names=checkpoint.names.union(*(one.names for one in found)),
            side_data=(*checkpoint.side_data, *self.side_data),
            unread=(*checkpoint.unread, *self.unread),
            notes=tuple(dict.fromkeys([*checkpoint.notes, *(note for one in found for note in one.notes)])),
        )

    def as_checkpoint(self, file: File, format: Format, root: Any = None) -> Checkpoint:
        """Without a `root`, each checkpoint lies under its member's name."""
        if root is None:
            root = {name: one.root for name, one in self.found.items()}
        return self.accounted_in(Checkpoint.of(file, format, root))
