"""Lightning saves the weights and the optimizers as a distributed checkpoint, and all else in one file."""

from dataclasses import replace
from typing import Any

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import differs
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.paths import Location
from explorer.core.source import ByteSource
from explorer.formats.detect import open_file
from explorer.formats.failures import cut_short


def with_the_rest(saved: Checkpoint, path: Location) -> Checkpoint:
    """With the keys of the file at `path` beside its own. The schedulers are there, and overrule an edit."""
    try:
        rest = open_file(path)
        if rest.cut_short:
            raise cut_short(rest.files[0])
    except SourceChanged:
        raise
    except Unreadable as error:
        return replace(
            saved, unread=(*saved.unread, Unread(path.name, str(error), needed=True, content=path))
        )
    scatter_saved = saved.scatter
    if scatter_saved is None or not isinstance(rest.root, dict) or rest.root.keys() & saved.root.keys():
        rest.close()
        return saved

    def scatter(root: Any) -> dict[Location, Checkpoint | ByteSource]:
        if not isinstance(root, dict):
            return dict(scatter_saved(root))
        files = dict(scatter_saved({key: value for key, value in root.items() if key not in rest.root}))
        edited = {key: value for key, value in root.items() if key in rest.root}
        if differs(rest.root, edited):
            files[path] = rest.with_root(edited)
        return files

    return replace(
        saved,
        root=saved.root | rest.root,
        files=(*saved.files, *rest.files),
        names=saved.names | rest.names,
        unread=(*saved.unread, *rest.unread),
        scatter=scatter,
    )
