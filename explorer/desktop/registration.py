"""Makes a double-click open checkpoints in this copy of the program, for the current user."""

import sys
from pathlib import Path

from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.messages import sentences, tr
from explorer.core.os_errors import cause_of
from explorer.desktop.file_types import FILE_TYPES, NAME, TITLE

if sys.platform == "win32":
    from explorer.desktop import windows as _system
else:
    from explorer.desktop import linux as _system


def register() -> str:
    """Returns what to tell the user."""
    _refuse_on_macos()
    try:
        kept = _system.register(_program())
    except OSError as error:
        raise CheckpointError(tr("Cannot register the file types: {cause}.", cause=_cause(error))) from None
    taken = [suffix for kind in FILE_TYPES for suffix in kind.last_suffixes if suffix not in kept]
    outcome = []
    if taken:
        outcome.append(tr("{app} now opens {suffixes} files.", app=TITLE, suffixes=text.listed(taken)))
    if kept:
        outcome.append(
            tr(
                "Another program keeps {suffixes}; {app} is in the Open with menu.",
                suffixes=text.listed(kept),
                app=TITLE,
            )
        )
    return sentences(*outcome)


def unregister() -> str:
    """Returns what to tell the user."""
    _refuse_on_macos()
    try:
        was_registered = _system.unregister()
    except OSError as error:
        raise CheckpointError(tr("Cannot unregister the file types: {cause}.", cause=_cause(error))) from None
    if was_registered:
        return tr("{app}'s file types are no longer registered for you.", app=TITLE)
    return tr("{app}'s file types were not registered for you.", app=TITLE)


def is_registered() -> bool:
    try:
        return _system.is_registered(_program())
    except (CheckpointError, OSError):
        return False


def _refuse_on_macos() -> None:
    if sys.platform == "darwin":
        raise CheckpointError(
            tr(
                "macOS takes file types from an app: move {app}.app into Applications, or out of it.",
                app=TITLE,
            )
        )


def _cause(error: OSError) -> str:
    return f"{cause_of(error)} ({error.filename})" if error.filename else cause_of(error)


def _program() -> Path:
    """The window's launcher in this installation, which need not be the one on PATH."""
    name = f"{NAME}.exe" if sys.platform == "win32" else NAME
    if getattr(sys, "frozen", False):
        return Path(sys.executable).with_name(name)
    from importlib.metadata import distributions

    for distribution in distributions(name=NAME):
        for file in distribution.files or ():
            if file.name == name:
                return Path(file.locate()).resolve()
    raise CheckpointError(
        tr("The {name} program is not installed. Install it with pip or pipx first.", name=NAME)
    )
