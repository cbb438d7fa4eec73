"""Starts the window. Files begin to load before Qt's widgets are imported, so that the two overlap."""

import argparse
import os
import sys
from typing import NoReturn

from explorer import __version__
from explorer.core import messages, speed
from explorer.core.errors import CheckpointError
from explorer.core.languages import translate_parsers
from explorer.core.messages import tr
from explorer.core.paths import Location, as_location

_NO_DISPLAY_STATUS = 2


def has_display() -> bool:
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return not sys.platform.startswith("linux") or any(os.environ.get(name) for name in variables)


def _location(typed: str) -> Location:
    try:
        return as_location(typed).absolute()
    except CheckpointError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="checkpoint-explorer",
        description=tr("See, edit, compare and export PyTorch and Paddle checkpoints."),
    )
    parser.add_argument(
        "paths", metavar="PATH", nargs="*", type=_location, help=tr("checkpoints, folders or URLs to open")
    )
    parser.add_argument(
        "--diff", nargs=2, metavar=("A", "B"), type=_location, default=[], help=tr("compare two checkpoints")
    )
    parser.add_argument(
        "--new-window", action="store_true", help=tr("do not use a window that is open already")
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser.parse_args()


def main() -> NoReturn:
    translate_parsers(messages.language())
    arguments = _arguments()
    if not has_display():
        message = tr(
            "There is no display to open a window on. The ckpt command does the same jobs in a terminal."
        )
        print(message, file=sys.stderr)
        sys.exit(_NO_DISPLAY_STATUS)
    speed.tune_for_window()
    from explorer.gui import language, settings

    settings.name_the_application()
    messages.use_language(language.wanted())
    early = {}
    if arguments.paths:
        from explorer.documents.loading import load_early

        early = load_early(arguments.paths)
    from explorer.gui.app.instance import ACTIVATION_TOKEN, Instance, OpenRequest

    instance = Instance()
    request = OpenRequest(arguments.paths, arguments.diff, os.environ.get(ACTIVATION_TOKEN, ""))
    if not arguments.new_window and instance.hand_over(request):
        os._exit(0)
    from explorer.gui.app.application import run

    status = run(instance, request, early)
    # Jobs have finished or cleared up by now; freeing a large tree would only delay the exit.
    os._exit(status)
