"""Starts `ckpt`, in a process that is set up for one short command."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn


def _load_numkong_alone() -> None:
    """It would import numpy, to register types that we never use. That is a quarter of a 1.5 GB scan."""
    if "numpy" not in sys.modules:
        sys.modules["numpy"] = None  # type: ignore[assignment]
        import_module("numkong")
        del sys.modules["numpy"]


def _fill_closed_streams() -> None:
    """In order, so that each takes its own descriptor, which an output file would get otherwise."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115


def main() -> NoReturn:
    _fill_closed_streams()
    # Redirected output on Windows would have the ANSI code page.
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    # Being told to stop unwinds like Ctrl+C, so that no temporary file stays behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # One command makes next to no garbage, and freeing a large tree only delays the prompt.
    gc.disable()
    # Scans have threads of their own, and starting OpenBLAS's only costs time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _load_numkong_alone()
    from explorer.cli.main import run

    status = run()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            continue
    os._exit(status)
