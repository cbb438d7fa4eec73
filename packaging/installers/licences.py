"""Gathers the licences of all that a build contains."""

import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from importlib.metadata import Distribution, distribution, distributions
from pathlib import Path

from installers.tools import ROOT, emptied, write

_ONLY_FOR_BUILDING = re.compile(
    r"(?i)altgraph|macholib|packaging|pefile|pillow|pip|pyinstaller.hooks.contrib|pywin32.ctypes|setuptools"
    r"|spdx|wheel"
)
_NOTICE = re.compile(r"(?i)licen[cs]e|copying|notice|\.spdx$")
# Qt's wheels come without the texts of their licences.
_QT_TEXTS = ("LGPL-3.0", "GPL-3.0", "ICU")
_INTRODUCTION = """\
Checkpoint Explorer is under the MIT licence, in LICENSE.txt. It contains the software below, whose
licences are in the folders beside this file.

Qt, PySide6 and Shiboken are used under the LGPL, version 3. They are unchanged shared libraries, which
you may replace. Their source is at https://code.qt.io, and the notices of the components inside Qt
are at https://doc.qt.io/qt-6/licenses-used-in-qt.html.

"""


def gather(folder: Path, packages: Path, native: Mapping[str, Iterable[Path]]) -> None:
    """`packages` is a site-packages folder, and `native` has the licence files of everything else."""
    emptied(folder)
    shutil.copyfile(ROOT / "LICENSE", folder / "LICENSE.txt")
    parts = {name: {path.name: path for path in paths} for name, paths in native.items()}
    for package in distributions(path=[str(packages)]):
        if not _ONLY_FOR_BUILDING.fullmatch(package.name):
            parts[f"{package.name} {package.version}"] = _notices(package)
    if bare := [name for name, files in parts.items() if not files]:
        sys.exit(f"No licence was found for {', '.join(bare)}.")
    for name, files in parts.items():
        for relative, path in files.items():
            write(folder / name.split()[0] / relative, path.read_bytes())
    write(
        folder / "README.txt", _INTRODUCTION + "".join(f"{name}\n" for name in sorted(parts, key=str.lower))
    )


def _notices(package: Distribution) -> dict[str, Path]:
    found = {
        "-".join(part for part in file.parts[1:] if part != "licenses"): Path(file.locate())
        for file in package.files or ()
        if file.parts[0].endswith(".dist-info") and _NOTICE.search(file.as_posix())
    }
    if re.match(r"(?i)pyside6|shiboken6", package.name):
        found |= {path.name: path for path in map(_standard_text, _QT_TEXTS)}
    return found


def _standard_text(licence: str) -> Path:
    return Path(str(distribution("spdx").locate_file(f"spdx/data/{licence}.txt")))


def of_conda(packages: Mapping[str, Path], names: Iterable[str]) -> dict[str, list[Path]]:
    return {
        name: [path for path in (packages[name] / "info/licenses").rglob("*") if path.is_file()]
        for name in names
    }


def of_this_python() -> dict[str, list[Path]]:
    version = "{}.{}".format(*sys.version_info)
    places = ("LICENSE.txt", f"lib/python{version}/LICENSE.txt")
    files = [path for place in places if (path := Path(sys.base_prefix, place)).is_file()]
    return {f"Python {version}": files, "OpenSSL": [_standard_text("Apache-2.0")]}
