"""A folder that may be one checkpoint, as the folder layouts see it."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.os_errors import cause_of
from explorer.core.paths import Location
from explorer.formats.failures import Unsupported
from explorer.formats.folders.specs import DISTRIBUTED_INDEX, INDEX_SUFFIX
from explorer.formats.folders.trainer_files import trainer_parts
from explorer.storage.locations import has_file, listing

# Opens a file of the folder. An index gives the checkpoint that it lists.
Opener = Callable[[Location], Checkpoint]


class Folder:
    def __init__(self, path: Location) -> None:
        self.path = path
        self.listed = listing(path)
        # A web server lists nothing, so these two are asked for by name.
        try:
            self._trainer_parts = trainer_parts(path)
            self.has_distributed_index = has_file(path / DISTRIBUTED_INDEX)
        except OSError as error:
            raise Unreadable(
                tr("Cannot read {folder}: {cause}.", folder=path, cause=cause_of(error))
            ) from None

    @cached_property
    def parts(self) -> list[Location]:
        """The files that a Hugging Face trainer resumes from, or else the indexes of shards."""
        return self._trainer_parts or [path for path in self.listed if path.name.endswith(INDEX_SUFFIX)]

    def ending(self, *suffixes: str) -> list[Location]:
        return [path for path in self.listed if path.suffix.lower() in suffixes]


class FolderLayout(NamedTuple):
    matches: Callable[[Folder], bool]
    open: Callable[[Folder, Opener], Checkpoint]


class RefusedFolder(NamedTuple):
    matches: Callable[[Folder], bool]
    reason: Callable[[Folder], str]
    # Unsupported for a checkpoint that may well be whole, Damaged for one that no trainer could load either,
    # and NotACheckpoint for a folder that is something else.
    error: type[Unreadable] = Unsupported
