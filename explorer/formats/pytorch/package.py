"""torch.package archives: pickles that share their storages, with the source code that they need."""

from functools import partial
from typing import Any

from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.files import File
from explorer.core.objects import Opaque, Record
from explorer.formats import detect
from explorer.formats.containers.members import Members, member_of
from explorer.formats.paddle import pickled
from explorer.formats.pickles.reader import load
from explorer.formats.pytorch import reader
from explorer.formats.pytorch.rebuild import BUILDERS, Storages
from explorer.formats.pytorch.records import Records

PACKAGE = Format("torch-package", "torch.package", "torch")


def read_package(records: Records) -> Checkpoint:
    """Each pickle lies under its path in the package."""
    file, storages, resources = records.file, Storages(), Members()
    for name in [name for name in records.left if not name.startswith(".data/")]:
        member = member_of(file, name, records.take(name))
        head = detect.head_of(member)
        is_pickle = detect.reader_for(head) is pickled.read_pickle
        resources.read(name, member, partial(_read_pickle, storages) if is_pickle else None)
    checkpoint = resources.as_checkpoint(file, PACKAGE)
    reader.locate(storages, checkpoint.root, records, ".data/{}.storage")
    return records.accounted_in(checkpoint)


def _read_pickle(storages: Storages, file: File) -> Checkpoint:
    made: dict[object, Record] = {}

    def resolve(identifier: Any) -> Any:
        if identifier[0] != "reduce_package":
            return storages.resolve(identifier)
        # The function is also given the package, so no other file can hold this object.
        *key, function, arguments = identifier[1:]
        record = Record(function, (*arguments, Opaque("object that only its torch.package can build")))
        return made.setdefault(key[0], record) if key and type(key[0]) is int else record

    file.verify()
    loaded = load(file, 0, BUILDERS, resolve)
    return Checkpoint.of(file, PACKAGE, loaded.root, names=loaded.names)
