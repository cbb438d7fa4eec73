"""What a check reports."""

import shlex
from glob import escape
from typing import Literal, NamedTuple

from explorer.training.naming.relations import Relation

# No check finds "unread": the window lists what was not read among the findings.
Level = Literal["error", "warning", "note", "unread"]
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


def reset_fix(relation: Relation) -> Fix:
    if relation.name is None or relation.optimizer.framework == "paddle":
        return CLEAN_WEIGHTS
    name, optimizer = escape(relation.name.text), relation.optimizer.path
    command = shlex.join(
        ["edit", "FILE", "-o", "OUT", "--optimizer", optimizer or "/", "--reset-momentum", name]
    )
    return Fix("reset", "Reset this parameter's state", command, name, optimizer)
