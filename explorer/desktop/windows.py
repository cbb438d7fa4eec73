"""File associations in the current user's part of the Windows registry. The installer uses them too."""

import ctypes
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from explorer.core.languages import catalogue_of
from explorer.core.messages import language
from explorer.desktop.file_types import FILE_TYPES, TITLE, FileType

winreg: Any = import_module("winreg") if sys.platform == "win32" else None

_CLASSES = r"Software\Classes"
_CHOICES = r"Software\Microsoft\Windows\CurrentVersion\Explorer\FileExts"
_ASSOCIATIONS_CHANGED = 0x08000000


def _class_name(kind: FileType) -> str:
    return f"CheckpointExplorer.{kind.key}"


def _command(program: Path) -> str:
    return f'"{program}" "%1"'


def register(program: Path) -> list[str]:
    """Returns the suffixes that stay with another program. For those we only join the Open with menu."""
    kept = []
    for kind in FILE_TYPES:
        ours = _class_name(kind)
        _write(ours, "", catalogue_of(language()).gettext(kind.description))
        _write(rf"{ours}\DefaultIcon", "", f"{program},0")
        _write(rf"{ours}\shell\open", "FriendlyAppName", TITLE)
        _write(rf"{ours}\shell\open\command", "", _command(program))
        for suffix in kind.last_suffixes:
            _write(rf"{suffix}\OpenWithProgids", ours, "")
            if _owner(suffix) in ("", ours):
                _write(suffix, "", ours)
            else:
                kept.append(suffix)
    _tell_the_shell()
    return kept


def unregister() -> bool:
    """Returns whether anything was registered."""
    found = False
    for kind in FILE_TYPES:
        ours = _class_name(kind)
        found |= bool(_read(rf"{_CLASSES}\{ours}"))
        for suffix in kind.last_suffixes:
            _remove(rf"{suffix}\OpenWithProgids", ours)
            if _read(rf"{_CLASSES}\{suffix}") == ours:
                _remove(suffix, "")
            _remove_if_empty(suffix)
        _remove_tree(ours)
    _tell_the_shell()
    return found


def is_registered(program: Path) -> bool:
    commands = (_read(rf"{_CLASSES}\{_class_name(kind)}\shell\open\command") for kind in FILE_TYPES)
    return all(command.casefold() == _command(program).casefold() for command in commands)


def _owner(suffix: str) -> str:
    return (
        _read(rf"{_CHOICES}\{suffix}\UserChoice", "ProgId")
        or _read(rf"{_CLASSES}\{suffix}")
        or _read(rf"{_CLASSES}\{suffix}", everyone=True)
    )


def _read(path: str, name: str = "", everyone: bool = False) -> str:
    root = winreg.HKEY_LOCAL_MACHINE if everyone else winreg.HKEY_CURRENT_USER
    with suppress(FileNotFoundError), winreg.OpenKey(root, path) as key:
        return str(winreg.QueryValueEx(key, name)[0] or "")
    return ""


def _write(path: str, name: str, value: str) -> None:
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, rf"{_CLASSES}\{path}") as key:
        winreg.SetValueEx(key, name, 0, winreg.REG_SZ, value)


def _open(path: str) -> Any:
    return winreg.OpenKey(
        winreg.HKEY_CURRENT_USER, rf"{_CLASSES}\{path}", access=winreg.KEY_READ | winreg.KEY_WRITE
    )


def _remove(path: str, name: str) -> None:
    with suppress(FileNotFoundError), _open(path) as key:
        winreg.DeleteValue(key, name)
    _remove_if_empty(path)


def _remove_if_empty(path: str) -> None:
    with suppress(FileNotFoundError), _open(path) as key:
        child_count, value_count, _ = winreg.QueryInfoKey(key)
        if not child_count and not value_count:
            winreg.DeleteKey(key, "")


def _remove_tree(path: str) -> None:
    with suppress(FileNotFoundError), _open(path) as key:
        child_count, _, _ = winreg.QueryInfoKey(key)
        children = [winreg.EnumKey(key, number) for number in range(child_count)]
        for child in children:
            _remove_tree(rf"{path}\{child}")
        winreg.DeleteKey(key, "")


def _tell_the_shell() -> None:
    if sys.platform == "win32":
        ctypes.windll.shell32.SHChangeNotify(_ASSOCIATIONS_CHANGED, 0, None, None)
