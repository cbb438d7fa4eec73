"""The least that a kind of server takes. It serves the current folder."""

from pathlib import Path
from stat import S_ISDIR

from explorer.core.versions import Version
from explorer.storage.servers.base import Fetched


def fetch(url, start, stop):
    data = _path(url).read_bytes()
    return Fetched(data[start:stop], Version(len(data)))


def is_folder(url):
    return S_ISDIR(_path(url).stat().st_mode)


def names_in(folder):
    return [path.name for path in _path(folder).iterdir()]


def _path(url):
    return Path(url.host + url.path)
