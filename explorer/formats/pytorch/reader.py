"""Opens the zip files of `torch.save` and `torch.jit.save`."""

from explorer.core.checkpoint import Checkpoint
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.formats.nesting.trailing import unread_after
from explorer.formats.pytorch.records import Records
from explorer.formats.pytorch.specs import TORCH, saved_folders
from explorer.formats.pytorch.storages import load_record, locate
from explorer.formats.zip.archive import Listing

_REST_OF_PICKLE = tr("the rest of data.pkl")


def read_saved(file: File, listing: Listing) -> Checkpoint:
    records = Records(file, listing.members, saved_folders(listing)[0])
    index = records.take("data.pkl")
    loaded, storages = load_record(index)
    locate(storages, loaded.root, records, "data/{}")
    records.unread += unread_after(index, loaded.end, _REST_OF_PICKLE)
    if records.has("constants.pkl"):
        from explorer.formats.pytorch.script import read_script

        return read_script(records, loaded)
    return records.accounted_in(Checkpoint.of(file, TORCH.identity, loaded.root, names=loaded.names))
