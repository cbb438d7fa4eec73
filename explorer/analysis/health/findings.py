"""What a check reports."""

from typing import Literal, NamedTuple

Level = Literal["error", "warning", "note"]
LEVELS = ("error", "warning", "note")


class Fix(NamedTuple):
    action: Literal["clean", "cpu", "salvage", "reset", "history"]
    title: str
    # The same in a terminal: what follows `ckpt`, with FILE for the checkpoint.
    command: str
    # For "reset".
    parameter: str = ""
    optimizer: str | None = None


class Finding(NamedTuple):
    level: Level
    path: str
    message: str
    fix: Fix | None = None


CLEAN_WEIGHTS = Fix("clean", "Export clean weights", "export FILE -o OUT --weights-only")
ON_CPU = Fix("cpu", "Export for CPU", "export FILE -o OUT")
GO_BACK = Fix("history", "Find the last sound checkpoint", "history FOLDER")
