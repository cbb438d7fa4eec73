"""The macOS app for Apple silicon: frozen on a Mac, and elsewhere assembled from ready-made parts."""

import os
import plistlib
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from macholib import mach_o
from macholib.MachO import MachO, MachOHeader

from explorer.desktop.file_types import NAME, TITLE
from installers import contents, descriptions, freeze, icons, licences, smoke
from installers.tools import (
    BUILD,
    FOREIGN_PYTHON,
    HERE,
    IN_PYTHON,
    MACOS,
    OLDEST_MACOS,
    ROOT,
    announce,
    conda_packages,
    dependencies,
    dist_path,
    emptied,
    foreign_wheels,
    made_from,
    remove,
    run,
    write,
)

_WORK = BUILD / "macos"
_PYTHON = f"python{FOREIGN_PYTHON}"
_ARM64 = 0x0100000C
_MAGIC = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_PART_OF_MACOS = ("/usr/lib/", "/System/Library/")
# Python runs from Contents/MacOS, so that macOS takes it for the app and sends it Finder's open events.
_LAUNCHER = """\
#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
exec "$here/{python}" -E -s -B "$here/../Resources/programs/{script}.py" "$@"
"""


def archive_path() -> Path:
    return dist_path("macos-arm64.zip")


def archive() -> None:
    app = freeze.freeze("macos") if MACOS else _assemble()
    check_libraries(app)
    smoke.check_contents(app)
    remove(archive_path())
    if MACOS:
        # The licences were added after PyInstaller sealed the bundle.
        run("codesign", "--force", "--sign", "-", app)
        run("ditto", "-c", "-k", "--keepParent", app, archive_path())
    else:
        run("zip", "--quiet", "--recurse-paths", "--symlinks", archive_path(), app.name, cwd=app.parent)
    announce(archive_path())


def _assemble() -> Path:
    app = emptied(_WORK / "assembled") / f"{TITLE}.app"
    programs, resources = app / "Contents/MacOS", app / "Contents/Resources"
    library = resources / "lib" / _PYTHON
    # An installed prefix has had paths rewritten inside its binaries, which breaks their signatures.
    conda = conda_packages(_WORK / "python", "osx-arm64", f"python={FOREIGN_PYTHON}")
    for name in IN_PYTHON:
        shutil.copytree(conda[name] / "lib", resources / "lib", symlinks=True, dirs_exist_ok=True)
    write(programs / _PYTHON, (conda["python"] / "bin" / _PYTHON).read_bytes(), 0o755)
    (app / "Contents/lib").symlink_to("Resources/lib")
    with made_from(wheels := _WORK / "wheels", *dependencies()) as stale:
        if stale:
            foreign_wheels(wheels, f"macosx_{OLDEST_MACOS.replace('.', '_')}_arm64")
    packages = shutil.copytree(wheels, library / "site-packages", dirs_exist_ok=True)
    shutil.copytree(ROOT / "explorer", packages / "explorer")
    for name in contents.DATA_FOLDERS:
        shutil.copytree(ROOT / name, packages / "explorer" / name)
    _prune(library)
    _keep_arm64(app)
    _compile(library)

    for script in ("bundled", "window", "ckpt"):
        write(resources / f"programs/{script}.py", (HERE / f"programs/{script}.py").read_bytes())
    for name, script in ((NAME, "window"), ("ckpt", "ckpt")):
        write(programs / name, _LAUNCHER.format(python=_PYTHON, script=script), 0o755)
    write(app / "Contents/Info.plist", plistlib.dumps(descriptions.info_plist()))
    icons.save(resources / "app.icns")
    licences.gather(resources / "licences", wheels, licences.of_conda(conda, IN_PYTHON))
    return app


def _prune(library: Path) -> None:
    packages = library / "site-packages"
    remove(*(path for path in library.parent.iterdir() if path != library and path.suffix != ".dylib"))
    remove(*library.parent.glob("libpython*"), *library.glob("config-*"), packages / "bin")
    remove(*(library / name for name in ("test", "idlelib", "ensurepip", "lib2to3", "turtledemo")))
    for name in contents.UNUSED_MODULES:
        remove(library / name, packages / name.replace(".", "/"), *library.glob(f"lib-dynload/{name}*.so"))
    for pattern in ("__pycache__", "tests", "sboms", "include", "*.pyi", "*.a"):
        remove(*list(library.rglob(pattern)))
    qt = packages / "PySide6"
    # Beside its modules, PySide6 has Qt's tools and what is needed to build bindings.
    remove(
        *(
            path
            for path in qt.iterdir()
            if path.suffix not in (".py", ".so", ".dylib") and path.name not in ("Qt", "support")
        )
    )
    remove(*(path for path in (qt / "Qt").iterdir() if path.name not in ("lib", "plugins", "translations")))
    remove(*qt.glob("libpyside6qml*"))
    files = [path for path in qt.rglob("*") if path.is_file()]
    remove(*(path for path in files if not contents.is_wanted(path.relative_to(packages))))
    for folder in sorted(qt.rglob("*"), reverse=True):
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def _compile(library: Path) -> None:
    """The app may not write to itself, and would otherwise compile its sources at every start."""
    conda_packages(
        host := _WORK / "compiler",
        "linux-" + os.uname().machine.replace("x86_", ""),
        f"python={FOREIGN_PYTHON}",
    )
    run(
        *(host / "bin" / _PYTHON, "-m", "compileall", "-q", "-j", 0),
        *("--invalidation-mode", "unchecked-hash", "-s", library, library),
    )


def _binaries(app: Path) -> Iterator[tuple[Path, MachOHeader]]:
    for path in sorted(app.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if file.read(4) not in _MAGIC:
                    continue
            headers = MachO(path, allow_unknown_load_commands=True).headers
            if not (ours := [one for one in headers if one.header.cputype == _ARM64]):
                sys.exit(f"{path} has no code for Apple silicon.")
            yield path, ours[0]


def _keep_arm64(app: Path) -> None:
    """Each half of a universal binary is a whole file with its own signature."""
    for path, header in _binaries(app):
        if header.offset:
            path.write_bytes(path.read_bytes()[header.offset : header.offset + header.size])


def check_libraries(app: Path) -> None:
    """Every binary is for Apple silicon and signed, and finds all that it links to in the app or in macOS."""
    binaries = list(_binaries(app))
    programs = app / "Contents/MacOS"
    inherited = [
        place for path, header in binaries if path.parent == programs for place in _rpaths(path, header)
    ]
    faults = []
    for path, header in binaries:
        if not any(command.cmd == mach_o.LC_CODE_SIGNATURE for command, _, _ in header.commands):
            faults.append(f"{path.relative_to(app)} is not signed")
        for _, _, name in header.walkRelocatables():
            places = [name.replace("@rpath", place) for place in (*_rpaths(path, header), *inherited)] or [
                name
            ]
            found = (Path(place.replace("@loader_path", str(path.parent))).resolve() for place in places)
            inside = any(place.is_file() and place.is_relative_to(app.resolve()) for place in found)
            if not (inside or name.startswith(_PART_OF_MACOS)):
                faults.append(f"{path.relative_to(app)} lacks {name}")
    promise = f"all {len(binaries)} binaries are arm64, signed, and have their libraries"
    smoke.require(binaries and not faults, "\n".join([promise, *faults]))


def _rpaths(path: Path, header: MachOHeader) -> list[str]:
    found = [
        data.rstrip(b"\0").decode() for command, _, data in header.commands if command.cmd == mach_o.LC_RPATH
    ]
    return [place.replace("@loader_path", str(path.parent)) for place in found]
