"""Runs PyInstaller, unless nothing has changed since it last ran."""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from explorer.desktop.file_types import NAME, TITLE
from installers import contents, licences
from installers.tools import BUILD, HERE, ROOT, made_from, output, remove, run

_OWN_PACKAGES = Path(sysconfig.get_path("purelib"))
_RECIPE = ("app.spec", "contents.py", "descriptions.py", "freeze.py", "icons.py", "licences.py")

Licences = Callable[[Path], Mapping[str, Iterable[Path]]]


def probe(system: str) -> Path:
    return BUILD / system / "work/app" / ("probe.exe" if system == "windows" else "probe")


def freeze(
    system: str,
    python: Sequence[object] = (sys.executable,),
    packages: Path = _OWN_PACKAGES,
    native: Licences = lambda app: licences.of_this_python(),
    environment: Mapping[str, str] = os.environ,
) -> Path:
    """The folder, or the .app, that holds both programs."""
    from installers import icons

    folder = BUILD / system / "frozen"
    app = folder / (f"{TITLE}.app" if system == "macos" else NAME)
    sources = sorted(
        path
        for top in ("explorer", *contents.DATA_FOLDERS, "packaging/installers/programs")
        for path in (ROOT / top).rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    )
    installed = sorted(path.name for path in packages.glob("*.dist-info"))
    with made_from(folder, *sources, *(HERE / name for name in _RECIPE), *installed) as stale:
        if not stale:
            return app
        print(f"Freezing for {system}", flush=True)
        if system != "linux":
            icons.save(folder / ("app.ico" if system == "windows" else "app.icns"))
        remove(BUILD / system / "work")
        run(
            *(*python, "-m", "PyInstaller", "--noconfirm", "--log-level", "WARN"),
            *("--distpath", folder.relative_to(ROOT), "--workpath", f"build/{system}/work"),
            (HERE / "app.spec").relative_to(ROOT),
            env=environment,
            # Under wine, Python cannot start on a redirected file. The log is shown if the build fails.
            input="",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        notices = app / ("Contents/Resources/licences" if system == "macos" else "licences")
        licences.gather(notices, packages, native(app))
        if system == "linux":
            _strip(app)
    return app


def for_linux() -> Path:
    return freeze("linux", native=_debian_licences)


def _debian_licences(app: Path) -> dict[str, list[Path]]:
    found = licences.of_this_python()
    for name in contents.BUNDLED_ON_LINUX:
        for library in app.glob(f"_internal/{name}.so*"):
            if not shutil.which("dpkg-query"):
                sys.exit(f"Build on Debian or Ubuntu, where the licence of {library.name} can be found.")
            package = output("dpkg-query", "--search", f"*-linux-gnu/{library.name}").split(":")[0]
            found[package] = [Path("/usr/share/doc", package, "copyright")]
    return found


def _strip(app: Path) -> None:
    """Not Qt's or NumPy's libraries: their builds patch them in a way that strip damages."""
    inside = app / "_internal"
    patched = ("PySide6", "shiboken6", "numpy")
    plain = (path for path in inside.rglob("*.so*") if not str(path.relative_to(inside)).startswith(patched))
    run("strip", "--strip-unneeded", *plain)
