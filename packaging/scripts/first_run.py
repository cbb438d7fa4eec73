"""`make run`: opens a bundled sample, or with no display does the same job in the terminal."""

import shlex
import shutil
import sys
import tempfile
from contextlib import chdir

from explorer.cli.main import run
from explorer.core.resources import resource
from explorer.gui import launch

SAMPLE = resource("samples/epoch_2.pth")
TOUR = (
    "info epoch_2.pth",
    "edit epoch_2.pth -o edited.pth --lr-mult classifier=5",
    "export edited.pth -o weights.safetensors --weights-only",
)

if launch.has_display():
    sys.argv[1:] = [str(SAMPLE)]
    launch.main()

print(
    "There is no display, so the window cannot open. Here is the same job with .venv/bin/ckpt, in a "
    "scratch folder."
)
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    shutil.copy(SAMPLE, ".")
    for command in TOUR:
        print(f"\n$ ckpt {command}")
        if status := run(shlex.split(command)):
            sys.exit(status)
