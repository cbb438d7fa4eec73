"""Opens, probes and lists a location, whether it is a local path or a URL.

What URLs need is slow to import, so it is imported at the first URL.
"""

import errno
import os
import stat
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from explorer.core.account import Content
from explorer.core.errors import Unreadable
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.os_errors import cause_of
from explorer.core.paths import Location
from explorer.core.source import ByteSource
from explorer.storage.local import FileSource

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL)


def open_source(location: Location) -> File:
    if isinstance(location, Path):
        return FileSource(location)
    from explorer.storage.remote import RemoteFile

    return RemoteFile(location)


def bytes_of(content: Content) -> ByteSource:
    return content if isinstance(content, ByteSource) else open_source(content)


def is_file(location: Location) -> bool:
    if isinstance(location, Path):
        return os.path.isfile(location)  # noqa: PTH113 - Path.is_file may raise, where this gives False
    from explorer.storage import client

    return client.is_file(location)


def has_file(location: Location) -> bool:
    """For a file that a checkpoint may do without. It raises where the disk will not say."""
    if not isinstance(location, Path):
        return is_file(location)
    try:
        return stat.S_ISREG(location.stat().st_mode)
    except OSError as error:
        if error.errno in _ABSENT:
            return False
        raise


def is_folder(location: Location) -> bool:
    if isinstance(location, Path):
        return os.path.isdir(location)  # noqa: PTH112
    from explorer.storage import client

    return client.is_folder(location)


def is_unlisted(folder: Location | None) -> bool:
    """Whether it is a web server's folder, whose files can only be asked for by name."""
    return folder is not None and not isinstance(folder, Path) and folder.is_http


def children(folder: Location) -> Iterator[Location]:
    """In no order. A web server's folder has none."""
    if isinstance(folder, Path):
        return folder.iterdir()
    from explorer.storage import client

    return (folder / name for name in client.names_in(folder))


def glob(folder: Location, pattern: str) -> Iterator[Location]:
    if isinstance(folder, Path):
        return folder.glob(pattern)
    return (url for url in children(folder) if fnmatchcase(url.name, pattern))


def listing(folder: Location) -> list[Location]:
    try:
        return sorted(children(folder), key=lambda path: path.name)
    except OSError as error:
        raise Unreadable(tr("Cannot read {path}: {cause}.", path=folder, cause=cause_of(error))) from None
