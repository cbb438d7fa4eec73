"""What a check reports."""

from typing import Literal, NamedTuple

Level = Literal["error", "warning", "note"]
LEVELS = ("error", "warning", "note")


class Fix(NamedTuple):
    """`target` is a preset's name for "export", and a parameter's name for "reset"."""

    action: Literal["export", "reset", "history"]
    title: str
    # The same in a terminal: what follows `ckpt`, with FILE for the checkpoint.
    command: str
    target: str = ""
    optimizer: str | None = None


class Finding(NamedTuple):
    level: Level
    path: str
    message: str
    fix: Fix | None = None


CLEAN_WEIGHTS = Fix("export", "Export clean weights", "export FILE -o OUT --weights-only", "Clean weights")
ON_CPU = Fix("export", "Export for CPU", "export FILE -o OUT", "Same checkpoint on CPU")
GO_BACK = Fix("history", "Find the last sound checkpoint", "history FOLDER")
