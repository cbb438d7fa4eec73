"""Checks of the bytes themselves: the checksums of tensors, and the files that the tree does not show."""

from collections.abc import Callable
from functools import partial

from explorer.analysis.health.findings import GO_BACK, Finding
from explorer.analysis.scan import executor
from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.tensor import StoredTensor
from explorer.formats.json_files import open_json
from explorer.formats.lookalikes import PLACEHOLDER_START
from explorer.storage.locations import bytes_of
from explorer.training.files.names import is_needed_on_resume


def damaged_records(checkpoint: Checkpoint, progress: Progress) -> list[Finding]:
    """A storage is verified once, and is reported under the first path that it has."""
    stored = [(path, one.storage) for path, one in checkpoint.tensors if isinstance(one, StoredTensor)]
    first_paths = {storage: path for path, storage in reversed(stored + checkpoint.index.storages)}
    records = [(path, storage.nbytes, storage.source.verify) for storage, path in first_paths.items()]
    records += [
        (path, one.nbytes, one.verify)
        for path, one in checkpoint.tensors
        if not isinstance(one, StoredTensor)
    ]
    tasks = (executor.Task(nbytes, partial(_failure_of, verify)) for _, nbytes, verify in records)
    return [
        Finding("error", path, failure, GO_BACK)
        for (path, _, _), failure in zip(records, executor.run(tasks, progress), strict=True)
        if failure
    ]


def _failure_of(verify: Callable[[], None]) -> str | None:
    try:
        verify()
    except SourceChanged:
        raise
    except Unreadable as error:
        return str(error)
    return None


def damaged_side_data(entry: SideData) -> Unread | None:
    """Only JSON and the members of an archive have anything to be checked against."""
    try:
        if isinstance(entry.content, Location) and entry.name.lower().endswith(".json"):
            open_json(entry.content).close()
            return None
        content = bytes_of(entry.content)
        content.verify()
        start = content.read(0, min(content.size, len(PLACEHOLDER_START)))
    except SourceChanged:
        raise
    except Unreadable as error:
        return as_unread(entry, error)
    if start == PLACEHOLDER_START:
        reason = tr("A save was stopped while it replaced {file}.", file=entry.name)
        return Unread(entry.name, reason, needed=True)
    return None


def as_unread(entry: SideData | Unread, error: Unreadable) -> Unread:
    """Damage inside a file is always an error. Damage to a file of its own is one if a resume needs it."""
    needed = not isinstance(entry.content, Location) or is_needed_on_resume(entry.name)
    return Unread(entry.name, str(error), needed)
