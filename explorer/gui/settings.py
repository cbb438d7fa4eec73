"""What the window remembers between runs."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QSettings

from explorer.core.errors import CheckpointError
from explorer.core.paths import Location, as_location

_MAX_RECENT = 12


def text(key: str, default: str = "") -> str:
    value = QSettings().value(key, default)
    return value if isinstance(value, str) else default


def remember(key: str, value: object) -> None:
    QSettings().setValue(key, value)


def recent_files() -> list[Location]:
    saved = QSettings().value("recent", [])
    # QSettings gives a list of one back as its item.
    found = []
    for item in saved if isinstance(saved, list) else [saved]:
        with suppress(CheckpointError):
            found.append(as_location(item if isinstance(item, str) else ""))
    return found


def add_recent(path: Location) -> None:
    """A URL is spelled without its credentials."""
    remember("recent", list(dict.fromkeys(map(str, (path, *recent_files()))))[:_MAX_RECENT])
    if isinstance(path, Path):
        remember("folder", str(path.parent))
