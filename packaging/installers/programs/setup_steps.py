"""What the Windows installer has ckpt do for it. NSIS itself would cut a long PATH short."""

import ctypes
import os
import sys
import winreg
from pathlib import Path

from explorer.desktop import registration

_ALL_WINDOWS, _SETTING_CHANGED, _UNLESS_HUNG = 0xFFFF, 0x1A, 0x2


def main() -> None:
    installing = {"install": True, "uninstall": False}[sys.argv[2]]
    _put_on_path(str(Path(sys.executable).parent), installing)
    if installing:
        print(registration.register())
    elif registration.is_registered():
        print(registration.unregister())


def _put_on_path(folder: str, wanted: bool) -> None:
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
        try:
            before, kind = winreg.QueryValueEx(key, "Path")
        except FileNotFoundError:
            before, kind = "", winreg.REG_EXPAND_SZ
        entries = before.split(";") if before else []
        others = [entry for entry in entries if os.path.normcase(entry) != os.path.normcase(folder)]
        if wanted == (others != entries):
            return
        if after := ";".join(others + [folder] * wanted):
            winreg.SetValueEx(key, "Path", 0, kind, after)
        else:
            winreg.DeleteValue(key, "Path")
    ctypes.windll.user32.SendMessageTimeoutW(
        _ALL_WINDOWS, _SETTING_CHANGED, None, "Environment", _UNLESS_HUNG, 2000, None
    )
