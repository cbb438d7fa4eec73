"""Starts `ckpt`, in a process that is set up for one short command."""

import os
import signal
import sys
from typing import NoReturn

from explorer.core import messages, speed
from explorer.core.languages import ENGLISH, translate_parsers


def _fill_closed_streams() -> None:
    """In order, so that each takes its own descriptor, which an output file would get otherwise."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115


def _translate_click() -> None:
    import click

    from explorer.cli.help_text import WideHelpFormatter

    translate_parsers(messages.language())
    click.Context.formatter_class = WideHelpFormatter


def main() -> NoReturn:
    _fill_closed_streams()
    # Redirected output on Windows would have the ANSI code page.
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    # Being told to stop unwinds like Ctrl+C, so that no temporary file stays behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    speed.tune_for_command()
    if messages.language() != ENGLISH:
        _translate_click()
    from explorer.cli.main import run

    status = run()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            continue
    os._exit(status)
