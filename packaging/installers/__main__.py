"""Fetches the tools for the jobs asked for, then does them in the build's own Python."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from installers.tools import BUILD, HERE, LINUX, PYTHON, ROOT, dependencies, made_from, pip, run


class Job(NamedTuple):
    function: str
    # Sets in scripts/system_packages.sh. With `screen`, the job gets an X server of its own.
    packages: str


JOBS = {
    "deb": Job("linux.deb", "qt freeze deb"),
    "tarball": Job("linux.tarball", "qt freeze"),
    "windows": Job("windows.installer", "qt screen wine"),
    "macos": Job("macos.archive", "qt zip"),
    "smoke": Job("trials.frozen", "qt screen freeze"),
    "try-deb": Job("trials.deb", "qt screen desktop"),
    "try-tarball": Job("trials.tarball", "qt screen desktop"),
    "try-windows": Job("trials.windows", "screen wine"),
    "try-macos": Job("trials.macos", ""),
}


def _make_environment() -> None:
    tools = HERE / "requirements.txt"
    with made_from(BUILD / "venv", sys.version, *dependencies(), tools.read_text()) as stale:
        if stale:
            run(sys.executable, "-m", "venv", BUILD / "venv")
            pip("--no-compile", "--requirement", tools, *dependencies())


def main() -> None:
    parser = argparse.ArgumentParser("python -m installers", description=__doc__)
    parser.add_argument("job", choices=JOBS)
    name = parser.parse_args().job
    job = JOBS[name]
    if Path(sys.prefix).resolve() == (BUILD / "venv").resolve():
        module, function = job.function.split(".")
        getattr(import_module(f"installers.{module}"), function)()
        return
    screen = []
    if LINUX:
        # Debian's own Python comes without venv and the shared library that PyInstaller needs.
        python = ["python"] if sys.base_prefix == "/usr" else []
        run(ROOT / "packaging/scripts/system_packages.sh", *job.packages.split(), *python)
        if "screen" in job.packages:
            screen = ["xvfb-run", "-n", "20", "-a", "-s", "-screen 0 1400x900x24 -noreset"]
    _make_environment()
    sys.exit(subprocess.call([*screen, PYTHON, "-X", "utf8", "-m", "installers", name], cwd=ROOT))


main()
