"""Starts the window. Files begin to load before Qt is imported, so that the two overlap."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from explorer import __version__
from explorer.core import speed
from explorer.core.errors import CheckpointError
from explorer.core.paths import Location, as_location
from explorer.core.progress import Progress


def has_display() -> bool:
    settings = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return not sys.platform.startswith("linux") or any(os.environ.get(name) for name in settings)


def _location(typed: str) -> Location:
    try:
        return as_location(typed).absolute()
    except CheckpointError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="checkpoint-explorer",
        description="See, edit, compare and export PyTorch and Paddle checkpoints.",
    )
    parser.add_argument(
        "paths", metavar="PATH", nargs="*", type=_location, help="checkpoints, folders or URLs to open"
    )
    parser.add_argument("--diff", nargs=2, metavar=("A", "B"), type=_location, help="compare two checkpoints")
    parser.add_argument("--new-window", action="store_true", help="do not use a window that is open already")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser.parse_args()


def main() -> NoReturn:
    arguments = _arguments()
    if not has_display():
        print(
            "There is no display to open a window on. The ckpt command does the same jobs in a terminal.",
            file=sys.stderr,
        )
        sys.exit(2)
    speed.tune_for_window()
    from explorer.documents.loading import Loading, load

    loader, loading = ThreadPoolExecutor(1, "load"), {}
    for location in arguments.paths:
        loading[location] = Loading(loader.submit(load, location, (), progress := Progress()), progress)
    from explorer.gui.app.instance import ACTIVATION_TOKEN, Instance, Request

    instance, request = (
        Instance(),
        Request(arguments.paths, arguments.diff or [], os.environ.get(ACTIVATION_TOKEN, "")),
    )
    if not arguments.new_window and instance.hand_over(request):
        os._exit(0)
    from explorer.gui.app.application import run

    status = run(instance, request, loading)
    # Jobs have finished or cleared up by now; freeing a large tree would only delay the exit.
    os._exit(status)
