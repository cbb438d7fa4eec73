"""What a check reports, and the fixes that it offers."""

from glob import escape
from typing import Any, Literal, NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.remedies import Command, Remedy
from explorer.formats.folders.deepspeed.specs import DEEPSPEED
from explorer.training.naming.relations import Relation
from explorer.training.naming.results import Name

# These words are fixed: they are in the JSON.
FindingLevel = Literal["error", "warning", "note"]
# The gravest first.
LEVELS: tuple[FindingLevel, ...] = ("error", "warning", "note")
LEVEL_LABELS: dict[FindingLevel, str] = {"error": tr("error"), "warning": tr("warning"), "note": tr("note")}


class Fix(NamedTuple):
    """A job that mends a finding. Its source is a placeholder for the checkpoint, or for its run's folder."""

    title: str
    command: Command

    def value_of(self, option: str) -> Any:
        """None if the command does not have that option."""
        return next((remedy.value for remedy in self.command.options if remedy.option == option), None)


class Finding(NamedTuple):
    level: FindingLevel
    path: str
    message: str
    fix: Fix | None = None


def _writing(name: str, *options: Remedy) -> Command:
    return Command(name, ("FILE",), (Remedy("out", blank="OUT"), *options))


CLEAN_WEIGHTS = Fix(tr("Export clean weights"), _writing("export", Remedy("weights_only", True)))
ON_CPU = Fix(tr("Export for CPU"), _writing("export"))
SALVAGE = Fix(tr("Export what is whole"), _writing("export", Remedy("salvage", True)))
GO_BACK = Fix(tr("Find the last sound checkpoint"), Command("history", ("FOLDER",)))


def fix_for_moment(checkpoint: Checkpoint, relation: Relation) -> Fix:
    """For bad values. Under DeepSpeed a group shares one count of steps, so all of it starts afresh."""
    if checkpoint.format.name != DEEPSPEED.name:
        return fix_for_state(relation)
    optimizer, group = Remedy("optimizer", relation.optimizer.path), str(relation.slot.group)
    return Fix(tr("Reset its group's state"), _writing("edit", optimizer, Remedy("reset_momentum", group)))


def fix_for_state(relation: Relation) -> Fix:
    """For a parameter whose optimizer state is bad. If that state cannot be reset, all of it is left out."""
    if relation.name is None or not relation.optimizer.recreates_missing_state:
        return CLEAN_WEIGHTS
    optimizer = Remedy("optimizer", relation.optimizer.path or "/")
    parameter = Remedy("reset_momentum", escape(relation.name.text))
    return Fix(tr("Reset this parameter's state"), _writing("edit", optimizer, parameter))


def buffer_title(buffer: str, parameter: Name | None) -> str:
    if parameter is None:
        return tr("{buffer} of an unnamed parameter", buffer=buffer)
    return tr("{buffer} of {parameter}", buffer=buffer, parameter=parameter.text)
