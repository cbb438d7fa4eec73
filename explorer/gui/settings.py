"""What the window remembers between runs. No key or value depends on the language."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QByteArray, QCoreApplication, QSettings

from explorer.core.errors import CheckpointError
from explorer.core.paths import Location, as_location
from explorer.desktop.file_types import NAME

_MAX_RECENT = 12


def name_the_application() -> None:
    """Its names say where the settings are."""
    QCoreApplication.setOrganizationName(NAME)
    QCoreApplication.setApplicationName(NAME)


def text(key: str, default: str = "") -> str:
    value = QSettings().value(key, default)
    return value if isinstance(value, str) else default


def remember(key: str, value: object) -> None:
    QSettings().setValue(key, value)


def geometry() -> QByteArray:
    """Empty if none is stored."""
    stored = QSettings().value("geometry")
    return stored if isinstance(stored, QByteArray) else QByteArray()


def remember_geometry(window_geometry: QByteArray) -> None:
    """It is the last thing to be stored, and the program ends without Qt's clearing up."""
    remember("geometry", window_geometry)
    QSettings().sync()


def pane_sizes(splitter: str) -> list[int]:
    return [int(size) for size in text(f"layout/{splitter}").split() if size.isdecimal()]


def remember_pane_sizes(splitter: str, sizes: list[int]) -> None:
    remember(f"layout/{splitter}", " ".join(map(str, sizes)))


def recent_files() -> list[Location]:
    stored = QSettings().value("recent", [])
    # QSettings gives a list of one back as its item.
    items = stored if isinstance(stored, list) else [stored]
    found = []
    for item in items:
        if isinstance(item, str):
            with suppress(CheckpointError):
                found.append(as_location(item))
    return found


def add_recent(path: Location) -> None:
    """A URL is spelled without its credentials."""
    newest_first = dict.fromkeys(map(str, (path, *recent_files())))
    remember("recent", list(newest_first)[:_MAX_RECENT])
    if isinstance(path, Path):
        remember("folder", str(path.parent))


def clear_recent() -> None:
    remember("recent", [])
