"""Printing. Text from a file passes through `text.printable`, so that it cannot steer the terminal."""

import errno
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, repeat
from typing import Any, TextIO
from unicodedata import east_asian_width

from explorer.core import text
from explorer.core.messages import tr
from explorer.core.progress import Progress

_WIDEST_PADDING = 72
_LINES_AT_ONCE = 1000
_QUIET_SECONDS = 0.4
# The second is how Windows reports a closed pipe.
_READER_LEFT = (errno.EPIPE, errno.EINVAL)


class Stream:
    """A standard stream that never raises. After a failure it drops what it is given."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._open = stream, True
        # It stays None when the reader has only had enough, as `head` does.
        self.failure: OSError | None = None

    def write(self, message: str) -> int:
        self._attempt(self._stream.write, message)
        return len(message)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            if self._open:
                action(*arguments)
        except OSError as error:
            self._open = False
            self.failure = None if error.errno in _READER_LEFT else error

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def say(message: str = "") -> None:
    sys.stdout.write(text.printable_lines(message) + "\n")


def error(message: str, source: object = None) -> None:
    """`source` is the file that failed, where there are several."""
    line = tr("Error: {message}", message=message)
    if source:
        line = tr("Error in {source}: {message}", source=source, message=message)
    sys.stdout.flush()
    sys.stderr.write(text.printable_lines(line) + "\n")


def table(header: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> None:
    table_of_columns(header, list(zip(*rows, strict=True)) or [()] * len(header), right)


def table_of_columns(header: Sequence[str], cells: Sequence[Sequence[str]], right: Sequence[int]) -> None:
    """Plain columns: rich needs seconds for 100,000 rows."""
    titled = enumerate(zip(header, cells, strict=True))
    columns = [_padded([title, *column], at in right) for at, (title, column) in titled]
    # The empty first column is the indent.
    lines = map(str.rstrip, map("  ".join, zip(repeat(""), *columns)))
    while batch := list(islice(lines, _LINES_AT_ONCE)):
        sys.stdout.write("\n".join(batch) + "\n")


def _padded(column: list[str], to_the_right: bool) -> Iterator[str]:
    pad = str.rjust if to_the_right else str.ljust
    whole = "".join(column)
    if not whole.isprintable():
        column = list(map(text.printable, column))
    if whole.isascii():
        return map(pad, column, repeat(min(max(map(len, column)), _WIDEST_PADDING)))
    widths = {cell: cell_count(cell) for cell in set(column)}
    widest = min(max(widths.values()), _WIDEST_PADDING)
    padded = {cell: pad(cell, widest - width + len(cell)) for cell, width in widths.items()}
    return map(padded.__getitem__, column)


def cell_count(words: str) -> int:
    """How wide they are in a terminal, where a Chinese character takes two cells."""
    if words.isascii():
        return len(words)
    return len(words) + sum(east_asian_width(letter) in "WF" for letter in words)


def print_json(document: dict[str, Any]) -> None:
    from explorer.core.strict_json import strict_json

    for piece in strict_json(document):
        sys.stdout.write(piece)


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Drawn on a terminal only, and only while a job has been running for a moment."""
    progress = Progress()
    if not sys.stderr.isatty():
        yield progress
        return
    import threading

    finished = threading.Event()
    drawing = threading.Thread(target=_draw, args=(label, progress, finished), daemon=True)
    drawing.start()
    try:
        yield progress
    finally:
        finished.set()
        drawing.join()


def _draw(label: str, progress: Progress, finished: Any) -> None:
    if finished.wait(_QUIET_SECONDS):
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        label,
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TransferSpeedColumn(),
        rich.TimeRemainingColumn(),
    )
    with rich.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(label, total=None)
        while not finished.wait(0.1):
            bar.update(task, completed=progress.done, total=progress.total or None)


def number_cell(value: float | None) -> str:
    return "-" if value is None else text.number(value, 4)
