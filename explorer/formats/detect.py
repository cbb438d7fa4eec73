"""Opens one file by what it contains, whatever it is called."""

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import SourceChanged
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.speed import paused_gc
from explorer.formats.failures import NotACheckpoint, parsing
from explorer.formats.json_files import JSON, is_json, read_json
from explorer.formats.nesting import context
from explorer.formats.nesting.trailing import rest_of
from explorer.formats.registry import head_of, reader_for
from explorer.formats.spec import Reader
from explorer.storage.locations import open_source


def open_file(path: Location, json_too: bool = False, indexed: bool = True) -> Checkpoint:
    """A torch or safetensors file that ends early gives what survives of it, marked `cut_short`.

    Without `indexed`, the tree is not walked, so the caller must keep to its limits.
    """
    file = open_source(path)
    try:
        with paused_gc():
            return read_file(file, json_too=json_too, indexed=indexed)
    except SourceChanged:
        file.close()
        raise SourceChanged(
            tr(
                "{file} is still being written: it changed while it was read. Try again when that is done.",
                file=path.name,
            )
        ) from None
    except BaseException:
        file.close()
        raise


def read_file(
    file: File, read: Reader | None = None, json_too: bool = False, indexed: bool = True
) -> Checkpoint:
    """With `read`, only what that one reader reads, whatever the file is and whatever follows."""
    reader = read or _chosen_reader(file, json_too)
    with parsing(file), context.begun(file, read_file) as opened:
        checkpoint = reader(file)
        if checkpoint.cut_short:
            from explorer.formats.salvage import survivors

            checkpoint = survivors(checkpoint)
        elif read is None and rest_of(checkpoint):
            from explorer.formats.containers.sequences import with_rest_read

            checkpoint = with_rest_read(file, checkpoint)
        if opened.nested or opened.has_too_many_nested:
            from explorer.formats.pickles.nested import with_account_of_nested

            checkpoint = with_account_of_nested(checkpoint, opened)
        if indexed:
            checkpoint.index  # noqa: B018 - a tree past the limits is refused here, not on first use
    return checkpoint


def _chosen_reader(file: File, json_too: bool) -> Reader:
    head = head_of(file)
    if read := reader_for(head):
        return read
    if json_too and is_json(head):
        return read_json
    from explorer.formats import lookalikes

    if error := lookalikes.diagnosis(file, head):
        try:
            raise error
        finally:
            # Its traceback holds this frame, and the cycle would keep the file open.
            del error
    if json_too and file.path.suffix.lower() in JSON.suffixes:
        return read_json  # which says where it stops being JSON
    raise NotACheckpoint(lookalikes.unknown(file.path.name))
