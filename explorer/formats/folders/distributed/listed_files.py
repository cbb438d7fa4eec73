"""Opens the ranks' files that the index of a distributed checkpoint lists, if all are there and whole."""

from typing import Any

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CutShort
from explorer.core.files import File
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.paths import Location, inside
from explorer.formats.failures import Unsupported, ranks_missing, what_to_do
from explorer.storage.local import MANY_FILES
from explorer.storage.locations import is_file, open_source


def listed_files(index: Checkpoint, places: list[dict[str, Any]]) -> dict[str, File]:
    ends: dict[str, int] = {}
    for place in places:
        name, start, length = place["relative_path"], place["offset"], place["length"]
        if (type(name), type(start), type(length)) != (str, int, int) or min(start, length) < 0:
            raise ValueError(tr("a piece has an impossible place"))
        if transforms := place.get("transform_descriptors"):
            raise Unsupported(
                tr(
                    "{folder} was saved through {transforms}, which cannot be read. Convert it with "
                    "torch.distributed.checkpoint.format_utils.",
                    folder=index.path.parent,
                    transforms=text.some(transforms),
                )
            )
        ends[name] = max(ends.get(name, 0), start + length)
    paths: dict[str, Location] = {name: inside(index.path.parent, name, index.name) for name in sorted(ends)}
    if missing := [name for name, path in paths.items() if not is_file(path)]:
        raise ranks_missing(
            tr_count(
                "{folder} lacks {count:,} file that {index} lists: {names}.",
                "{folder} lacks {count:,} files that {index} lists: {names}.",
                len(missing),
                folder=index.path.parent,
                index=index.name,
                names=text.some(missing, 20),
            )
        )
    files = {}
    for name, path in paths.items():
        file = files[name] = open_source(path)
        if len(paths) > MANY_FILES:
            file.release()
        if file.size < ends[name]:
            problem = tr(
                "{name} is cut short after {size:,} of {expected:,} bytes.",
                name=name,
                size=file.size,
                expected=ends[name],
            )
            raise CutShort(sentences(problem, what_to_do(file)))
    return files
