"""Makes a double-click open checkpoints in this copy of the program, for the current user."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from explorer.core.errors import CheckpointError
from explorer.desktop.file_types import FILE_TYPES, NAME, TITLE

if sys.platform == "win32":
    from explorer.desktop import windows as _system
else:
    from explorer.desktop import linux as _system


def register() -> str:
    with _changing("register"):
        kept = _system.register(_program())
    taken = [suffix for kind in FILE_TYPES for suffix in kind.last_suffixes if suffix not in kept]
    sentences = [f"{TITLE} now opens {', '.join(taken)} files."] * bool(taken)
    if kept:
        sentences.append(f"Another program keeps {', '.join(kept)}; {TITLE} is in the Open with menu.")
    return " ".join(sentences)


def unregister() -> str:
    with _changing("unregister"):
        found = _system.unregister()
    return f"{TITLE}'s file types " + ("are no longer" if found else "were not") + " registered for you."


def is_registered() -> bool:
    try:
        return _system.is_registered(_program())
    except (CheckpointError, OSError):
        return False


@contextmanager
def _changing(verb: str) -> Iterator[None]:
    if sys.platform == "darwin":
        raise CheckpointError(
            f"macOS takes file types from an app: move {TITLE}.app into Applications, or out of it."
        )
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise CheckpointError(f"Cannot {verb} the file types: {error.strerror}{where}.") from None


def _program() -> Path:
    """The window's launcher in this installation, which need not be the one on PATH."""
    name = NAME + ".exe" * (sys.platform == "win32")
    if getattr(sys, "frozen", False):
        return Path(sys.executable).with_name(name)
    from importlib.metadata import distributions

    for distribution in distributions(name=NAME):
        for file in distribution.files or ():
            if file.name == name:
                return Path(file.locate()).resolve()
    raise CheckpointError(f"The {NAME} program is not installed. Install it with pip or pipx first.")
