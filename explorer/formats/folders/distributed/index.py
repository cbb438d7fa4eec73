"""Finds the index of a distributed checkpoint, or the index that each of its ranks saved."""

import re

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.detect import open_file
from explorer.formats.failures import ranks_missing
from explorer.formats.folders.folder import Opener
from explorer.formats.folders.specs import DISTRIBUTED_INDEX
from explorer.storage.locations import glob, has_file

_LIGHTNINGS_REST = "meta.pt"


def open_distributed(folder: Location, open_path: Opener) -> Checkpoint:
    if has_file(folder / DISTRIBUTED_INDEX):
        return open_path(folder / DISTRIBUTED_INDEX)
    if indexes := _indexes_of_ranks(folder):
        return _read(indexes, folder)
    raise Unreadable(
        tr(
            "{folder} lacks {index}, the index of a distributed checkpoint. It is written last, so the save "
            "may be still being written or have failed; and as a hidden file, a copy may skip it.",
            folder=folder,
            index=DISTRIBUTED_INDEX,
        )
    )


def open_by_file(path: Location, open_path: Opener) -> Checkpoint:
    """The bytes of a rank's file make sense only with the index."""
    return open_distributed(path.absolute().parent, open_path)


def listed_by(index: Checkpoint, path: Location) -> Checkpoint:
    """The checkpoint of which the file at `path` is the index."""
    return _read([index], path.parent if path.name == DISTRIBUTED_INDEX else path)


def _indexes_of_ranks(folder: Location) -> list[Checkpoint]:
    """With use_collectives=False, each rank saves an index of its own."""
    indexes: list[Checkpoint] = []
    while has_file(own := folder / f"__{len(indexes)}{DISTRIBUTED_INDEX}"):
        indexes.append(open_file(own, indexed=False))
        indexes[-1].files[0].release()
    if indexes:
        ranks = {re.split("[_.]", path.name.removeprefix("__"))[0] for path in glob(folder, "__[0-9]*")}
        if len(ranks) > len(indexes):
            raise ranks_missing(
                tr(
                    "{folder} lacks {index}.",
                    folder=folder,
                    index=own.name,
                )
            )
    return indexes


def _read(indexes: list[Checkpoint], path: Location) -> Checkpoint:
    from explorer.formats.folders.distributed.reader import read_distributed

    saved = read_distributed(indexes, path)
    rest = indexes[0].path.parent / _LIGHTNINGS_REST
    if not has_file(rest):
        return saved
    from explorer.formats.folders.distributed.lightning import with_the_rest

    return with_the_rest(saved, rest)
