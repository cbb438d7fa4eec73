"""What the commands that print a result share."""

from collections.abc import Sequence
from typing import Any

from explorer.cli.terminal import say, table
from explorer.core import text
from explorer.core.messages import labelled, tr

# Exit statuses.
FOUND = 1
ERROR = 2

MAX_ROWS = 200


def more(count: int) -> str:
    return tr("and {count:,} more; --json lists them all", count=count)


def print_first_rows(
    header: Sequence[str], rows: list[list[str]], total: int, right: Sequence[int] = ()
) -> None:
    if rows:
        say()
        table(header, rows, right)
    if total > len(rows):
        say(f"  {more(total - len(rows))}")


def print_unread(found: dict[str, Any], title: str) -> None:
    unread = found["unread"]
    if not unread:
        return
    say(f"\n{title}")
    for one in unread[:MAX_ROWS]:
        say(text.printable("  " + labelled(one["path"], one["reason"])))
    if len(unread) > MAX_ROWS:
        say(f"  {more(len(unread) - MAX_ROWS)}")
