"""Reads a torch zip that has lost its end, and with it the zip's index."""

from dataclasses import replace

from explorer.core.checkpoint import Checkpoint
from explorer.core.files import File
from explorer.formats.pytorch.records import Records
from explorer.formats.pytorch.specs import TORCH
from explorer.formats.pytorch.storages import load_record, locate
from explorer.formats.zip.archive import Member
from explorer.formats.zip.recovery import walk


def read_truncated(file: File) -> Checkpoint:
    """Raises EOFError if the pickle is lost too."""
    members: dict[str, Member] = {}
    sizes: dict[str, int] = {}
    records = walk(file, sizes)
    for member in records:
        members[member.name] = member
        if member.name.rpartition("/")[2] == "data.pkl":
            break
    else:
        raise EOFError
    folder = member.name.removesuffix("data.pkl")
    loaded, storages = load_record(member)
    if any(name.startswith("__torch__.") for name in loaded.names):
        raise EOFError
    sizes.update({f"{folder}data/{key}": storage.nbytes for key, storage in storages.by_key.items()})
    members.update({member.name: member for member in records})
    locate(storages, loaded.root, Records(file, members, folder), "data/{}", cut=True)
    return replace(Checkpoint.of(file, TORCH.identity, loaded.root, names=loaded.names), cut_short=True)
