"""What the window remembers between runs."""

from pathlib import Path

from PySide6.QtCore import QSettings

_MAX_RECENT = 12


def text(key: str, default: str = "") -> str:
    value = QSettings().value(key, default)
    return value if isinstance(value, str) else default


def remember(key: str, value: object) -> None:
    QSettings().setValue(key, value)


def recent_files() -> list[Path]:
    saved = QSettings().value("recent", [])
    # QSettings gives a list of one back as its item.
    return [Path(item) for item in (saved if isinstance(saved, list) else [saved]) if isinstance(item, str)]


def add_recent(path: Path) -> None:
    others = [other for other in recent_files() if other != path]
    remember("recent", [str(item) for item in (path, *others)][:_MAX_RECENT])
    remember("folder", str(path.parent))
