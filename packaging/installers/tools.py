"""Where things go, and running the programs that make them."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from explorer import __version__
from explorer.desktop.file_types import NAME

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build"
DIST = ROOT / "dist"
LINUX, WINDOWS, MACOS = (sys.platform == name for name in ("linux", "win32", "darwin"))
PYTHON = BUILD / "venv" / ("Scripts/python.exe" if WINDOWS else "bin/python")
AUTHORS = "The Checkpoint Explorer authors"
# The Python inside an installer that is built for another system.
FOREIGN_PYTHON = "3.12"
_LARGEST_DOWNLOAD = 80_000_000
OLDEST_MACOS = "14.0"
# The conda packages whose libraries end up in a bundled Python.
IN_PYTHON = ("python", "bzip2", "libexpat", "libffi", "liblzma", "libzlib", "openssl")


def run(*command: object, cwd: Path = ROOT, **how: Any) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, cwd=cwd, encoding="utf-8", errors="replace", **how)
    except FileNotFoundError:
        sys.exit(f"{words[0]} is needed for this. Install it, then try again.")
    if done.returncode:
        sys.exit(f"{' '.join(words[:6])} failed with status {done.returncode}.\n{done.stdout or ''}")
    return done.stdout or ""


def output(*command: object, **how: Any) -> str:
    return run(*command, stdout=subprocess.PIPE, **how).strip()


def pip(*arguments: object) -> None:
    run(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments)


def dependencies() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    # The compiler would add 30 to 40 MB to each download, and so pass the limit.
    return [one for one in project["dependencies"] if not one.startswith("llvmlite")]


def foreign_wheels(folder: Path, platform: str, *requirements: str) -> None:
    pip(
        *("--target", folder, "--platform", platform, "--python-version", FOREIGN_PYTHON),
        *("--only-binary", ":all:", "--no-compile", "--ignore-requires-python", "--no-warn-conflicts"),
        *dependencies(),
        *requirements,
    )


def conda_packages(prefix: Path, platform: str, *wanted: str) -> dict[str, Path]:
    """Installs from conda-forge. Gives each package's own folder, which also has its licence."""
    run(
        *("micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--platform", platform),
        *("--override-channels", "--channel", "conda-forge", *wanted),
        env={**os.environ, "CONDA_OVERRIDE_OSX": OLDEST_MACOS},
        stdout=subprocess.PIPE,
    )
    records = (json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json"))
    return {record["name"]: Path(record["extracted_package_dir"]) for record in records}


def remove(*paths: Path) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def emptied(folder: Path) -> Path:
    remove(folder)
    folder.mkdir(parents=True)
    return folder


def write(path: Path, content: str | bytes, mode: int = 0o644) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)
    return path


@contextmanager
def made_from(folder: Path, *inputs: str | Path) -> Iterator[bool]:
    """Says whether `folder` must be made again, and then removes it first."""
    digest = hashlib.sha256()
    for one in inputs:
        digest.update(one.encode() if isinstance(one, str) else bytes(one) + one.read_bytes())
    stamp = folder.with_name(f"{folder.name}.stamp")
    stale = not (folder.is_dir() and stamp.is_file() and stamp.read_text() == digest.hexdigest())
    if stale:
        remove(stamp, folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
    yield stale
    stamp.write_text(digest.hexdigest())


def dist_path(ending: str) -> Path:
    DIST.mkdir(exist_ok=True)
    return DIST / f"{NAME}-{__version__}-{ending}"


def announce(made: Path) -> None:
    size = made.stat().st_size
    if size >= _LARGEST_DOWNLOAD:
        sys.exit(f"{made.name} is {size / 1e6:.1f} MB, and must stay under {_LARGEST_DOWNLOAD / 1e6:.0f}.")
    print(f"Built {made.relative_to(ROOT)} ({size / 1e6:.1f} MB)")
