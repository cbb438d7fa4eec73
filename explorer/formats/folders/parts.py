"""Opens several files as the branches of one tree."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.paths import Location
from explorer.core.tree import join
from explorer.formats.folders.folder import Opener
from explorer.formats.folders.repeats import without_repeats
from explorer.formats.folders.trainer_files import TRAINER_STATE
from explorer.formats.json_files import open_json
from explorer.formats.spec import FormatSpec


def open_parts(
    folder: Location, spec: FormatSpec, paths: Sequence[Location] | Mapping[str, Location], open_path: Opener
) -> Checkpoint:
    """A part that cannot be read is named as unread, unless none can.

    A branch has its file's name. A mapping gives it that of the subfolder which the file lies in.
    """
    named = paths if isinstance(paths, Mapping) else {path.name: path for path in paths}
    parts: dict[str, Checkpoint] = {}
    broken: list[Unread] = []
    for name, path in named.items():
        try:
            parts[name] = open_json(path) if name == TRAINER_STATE else open_path(path)
        except SourceChanged:
            raise
        except Unreadable as error:
            if len(broken) + 1 == len(named):
                raise
            within = name if name == path.name else join(name, path.name)
            broken.append(Unread(within, str(error), needed=True, content=path))
    whole = Checkpoint.joining(folder, spec.identity, without_repeats(parts))
    return replace(whole, unread=(*whole.unread, *broken))
