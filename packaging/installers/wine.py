"""A Windows Python under wine, for building and trying the installer on Linux."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from installers import licences
from installers.tools import (
    BUILD,
    FOREIGN_PYTHON,
    HERE,
    IN_PYTHON,
    conda_packages,
    dependencies,
    emptied,
    foreign_wheels,
    made_from,
    output,
    remove,
    run,
    write,
)

PYTHON = BUILD / "windows/python"
PACKAGES = PYTHON / "Lib/site-packages"
_PREFIX = BUILD / "windows/wine"
# Earlier and later releases abort under wine.
_QT = "PySide6-Essentials==6.11.3"
# pip decides which dependencies apply by the system that it runs on.
_WINDOWS_ONLY = ("colorama", "pefile", "pywin32-ctypes")
_IN_PYTHON = (*IN_PYTHON, "vc14_runtime")


@contextmanager
def running() -> Iterator[dict[str, str]]:
    """The environment in which `wine` uses the build's own prefix."""
    environment = {
        **os.environ,
        "WINEPREFIX": str(_PREFIX),
        "WINEDEBUG": "-all",
        "LC_ALL": "C.UTF-8",
        # No installer pop-ups, no entries in the user's menus, and no debugger to hang a crash.
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;winemenubuilder.exe=;winedbg.exe=;ucrtbase=n,b",
    }
    _fetch_python()
    try:
        with made_from(
            _PREFIX, Path(__file__), output("wine", "--version", stderr=subprocess.DEVNULL)
        ) as new:
            _PREFIX.mkdir(exist_ok=True)
            # Started apart and kept, so that wine's own services hold none of a command's pipes open.
            quiet = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            run("wineserver", "--persistent", **quiet)
            run("wine", "wineboot", **quiet)
            if new:
                run("wine", "winecfg", "-v", "win10", **quiet)
                _add_what_windows_has(_PREFIX / "drive_c/windows/system32")
        yield environment
    finally:
        subprocess.run(["wineserver", "--kill"], env=environment)


def local_path(windows: str) -> Path:
    return _PREFIX / "drive_c" / windows.removeprefix("C:\\").replace("\\", "/")


def python_licences() -> dict[str, list[Path]]:
    return {name: list((PYTHON / "licences" / name).iterdir()) for name in _IN_PYTHON}


def _fetch_python() -> None:
    tools = [line for line in (HERE / "requirements.txt").read_text().splitlines() if "pyinstaller" in line]
    with made_from(PYTHON, Path(__file__), *tools, *dependencies()) as stale:
        if not stale:
            return
        packages = conda_packages(PYTHON, "win-64", f"python={FOREIGN_PYTHON}", "icu")
        for name, files in licences.of_conda(packages, _IN_PYTHON).items():
            for path in files:
                write(PYTHON / "licences" / name / path.name, path.read_bytes())
        # Folders that hide their capitalised twins from wine, and modules that make PyInstaller abort.
        remove(*(PYTHON / name for name in ("lib", "bin", "conda-meta", "DLLs/_wmi.pyd")))
        foreign_wheels(emptied(PACKAGES), "win_amd64", _QT, *tools, *_WINDOWS_ONLY)


def _add_what_windows_has(system: Path) -> None:
    """NumPy needs Microsoft's C runtime, and Qt the ICU that is part of Windows 10."""
    libraries = PYTHON / "Library/bin"
    [icu] = libraries.glob("icuuc[0-9]*.dll")
    for path in (PYTHON / "ucrtbase.dll", icu, *libraries.glob("icudt[0-9]*.dll")):
        remove(system / path.name)
        shutil.copyfile(path, system / path.name)
    imports = output("x86_64-w64-mingw32-objdump", "-p", PACKAGES / "PySide6/Qt6Core.dll")
    table = imports.partition("DLL Name: icuuc.dll")[2].partition("\n\n")[0]
    names = re.findall(r"\b(?:u[a-z]*|UCNV)_\w+", table)
    version = icu.stem.removeprefix("icuuc")
    work = emptied(BUILD / "windows/icu")
    write(
        work / "icuuc.def", "EXPORTS\n" + "".join(f"{name} = {icu.stem}.{name}_{version}\n" for name in names)
    )
    run("x86_64-w64-mingw32-as", os.devnull, "-o", "empty.o", cwd=work)
    run(
        "x86_64-w64-mingw32-ld",
        "--shared",
        "-e",
        0,
        "empty.o",
        "icuuc.def",
        "-o",
        system / "icuuc.dll",
        cwd=work,
    )
