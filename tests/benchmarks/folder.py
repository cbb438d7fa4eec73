"""The folder in which the benchmark runs, and the making of its inputs there."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PROJECT = HERE.parents[1]
FOLDER = PROJECT / "build" / "bench"
PROGRAMS = Path(sys.executable).parent
ROUNDS = int(os.environ.get("ROUNDS", "3"))


def make(name):
    """Into a folder that takes its name only when it is complete."""
    if Path(name).exists():
        return
    print(f"Making {name}…", file=sys.stderr)
    if name == "sft":
        subprocess.run([sys.executable, "-m", "venv", name], check=True)
        subprocess.run(["sft/bin/pip", "install", "--quiet", "sft-cli==0.2.2"], check=True)
        return
    if name in ("llama32", "lora", "nf4"):
        make("llama")
    empty(partial := Path("partial"))
    environment = os.environ | {"PYTHONPATH": str(PROJECT)}
    subprocess.run([sys.executable, HERE / "inputs.py", name], cwd=partial, env=environment, check=True)
    partial.rename(name)
    os.sync()


def empty(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
