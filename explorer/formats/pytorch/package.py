"""torch.package archives: pickles that share their storages, with the source code that they need."""

from functools import partial
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.objects import Opaque, Record
from explorer.formats.nesting.members import Members, member_of
from explorer.formats.pickles.opcodes import starts_pickle
from explorer.formats.pickles.reader import load
from explorer.formats.pytorch.rebuild import BUILDERS, Storages
from explorer.formats.pytorch.records import Records
from explorer.formats.pytorch.specs import TORCH_PACKAGE, package_folders
from explorer.formats.pytorch.storages import locate
from explorer.formats.registry import head_of, sniffed
from explorer.formats.zip.archive import Listing


def read_package(file: File, listing: Listing) -> Checkpoint:
    """Each pickle lies under its path in the package."""
    records = Records(file, listing.members, package_folders(listing)[0])
    storages, resources = Storages(), Members()
    for name in [name for name in records.left if not name.startswith(".data/")]:
        member = member_of(file, name, records.take(name))
        # A legacy torch file starts as a pickle too, but has a format of its own.
        spec = sniffed(head_of(member))
        is_pickle = spec is not None and spec.sniff is starts_pickle
        resources.read(name, member, partial(_read_pickle, storages) if is_pickle else None)
    checkpoint = resources.as_checkpoint(file, TORCH_PACKAGE.identity)
    locate(storages, checkpoint.root, records, ".data/{}.storage")
    return records.accounted_in(checkpoint)


def _read_pickle(storages: Storages, file: File) -> Checkpoint:
    made: dict[object, Record] = {}

    def resolve(identifier: Any) -> Any:
        if identifier[0] != "reduce_package":
            return storages.resolve(identifier)
        # The function is also given the package, so no other file can hold this object.
        *key, function, arguments = identifier[1:]
        record = Record(function, (*arguments, Opaque(tr("object that only its torch.package can build"))))
        return made.setdefault(key[0], record) if key and type(key[0]) is int else record

    file.verify()
    loaded = load(file, 0, BUILDERS, resolve)
    return Checkpoint.of(file, TORCH_PACKAGE.identity, loaded.root, names=loaded.names)
