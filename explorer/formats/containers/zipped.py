"""Finds out which format a zip archive is: one that is known by its records, or a bundle of checkpoints."""

from contextlib import suppress

from explorer.core.checkpoint import Checkpoint
from explorer.core.files import File
from explorer.formats.containers.specs import ZIP
from explorer.formats.registry import all_formats
from explorer.formats.zip.archive import list_archive


def read_zip(file: File) -> Checkpoint:
    try:
        listing = list_archive(file)
    except EOFError:
        return _recovered(file)
    for spec in all_formats():
        if spec.sniff_zip and spec.read_zip and spec.sniff_zip(listing):
            return spec.read_zip(file, listing)
    from explorer.formats.containers.bundles import read_bundle

    return read_bundle(file, ZIP, listing.members)


def _recovered(file: File) -> Checkpoint:
    for spec in all_formats():
        if spec.recover_zip:
            with suppress(EOFError):
                return spec.recover_zip(file)
    raise EOFError
