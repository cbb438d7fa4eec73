"""Opens several files as the branches of one tree."""

from dataclasses import replace

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.paths import Location
from explorer.formats.folders.folder import Opener
from explorer.formats.folders.trainer_files import TRAINER_STATE
from explorer.formats.json_files import open_json
from explorer.formats.quantized import mark_codes
from explorer.formats.spec import FormatSpec


def open_parts(folder: Location, spec: FormatSpec, paths: list[Location], open_path: Opener) -> Checkpoint:
    """A part that cannot be read is named as unread, unless none can."""
    parts: dict[str, Checkpoint] = {}
    broken: list[Unread] = []
    for path in paths:
        try:
            parts[path.name] = open_json(path) if path.name == TRAINER_STATE else open_path(path)
            mark_codes(parts[path.name])
        except SourceChanged:
            raise
        except Unreadable as error:
            if len(broken) + 1 == len(paths):
                raise
            broken.append(Unread(path.name, str(error), needed=True, content=path))
    whole = Checkpoint.joining(folder, spec.identity, parts)
    return replace(whole, unread=(*whole.unread, *broken))
