"""The Windows installer, built on Windows or under wine."""

import os
import shutil
from pathlib import Path

from explorer import __version__
from explorer.desktop.file_types import NAME, TITLE
from installers import descriptions, freeze, wine
from installers.tools import AUTHORS, HERE, WINDOWS, announce, dist_path, run, write


def installer_path() -> Path:
    return dist_path("windows-x64-setup.exe")


def installer() -> None:
    app = freeze.freeze("windows") if WINDOWS else _freeze_under_wine()
    facts = {
        "NAME": NAME,
        "TITLE": TITLE,
        "VERSION": __version__,
        "AUTHORS": AUTHORS,
        "APP": app,
        "ICON": app.with_name("app.ico"),
        "LANGUAGES": write(app.with_name("languages.nsh"), descriptions.setup_languages()),
        "KILOBYTES": sum(path.stat().st_size for path in app.rglob("*")) // 1024,
        "OUT": installer_path(),
        # NSIS for Windows comes with 32-bit parts only, and wine may be 64-bit only.
        "TARGET": "x86-unicode" if WINDOWS else "amd64-unicode",
    }
    run(_makensis(), "-V2", "-WX", *(f"-D{key}={value}" for key, value in facts.items()), HERE / "setup.nsi")
    announce(installer_path())


def _freeze_under_wine() -> Path:
    with wine.running() as environment:
        return freeze.freeze(
            "windows",
            python=("wine", wine.PYTHON / "python.exe"),
            packages=wine.PACKAGES,
            native=lambda app: wine.python_licences(),
            environment={**environment, "WINEPATH": f"Z:{wine.PYTHON}/Library/bin".replace("/", "\\")},
        )


def _makensis() -> str | Path:
    if not WINDOWS or shutil.which("makensis"):
        return "makensis"
    usual = Path(os.environ["PROGRAMFILES(X86)"], "NSIS/makensis.exe")
    if not usual.exists():
        if shutil.which("choco"):
            run("choco", "install", "--yes", "--no-progress", "nsis")
        else:
            run("winget", "install", "--exact", "--id", "NSIS.NSIS")
    return usual
