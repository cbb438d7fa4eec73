"""Obeys the option `set`, which makes an edit like any other."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import Change
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Command, Remedy
from explorer.edits.apply import apply_edits
from explorer.edits.edited import Edited
from explorer.edits.settings import SetValue
from explorer.output.saving.parts import require_named_file
from explorer.output.stages.state import ExportState
from explorer.training.files.companions import named_part, with_companions


class ValuesSet(NamedTuple):
    checkpoint: Checkpoint
    changes: list[Change]
    # With the source's companions, and the verdicts.
    edited: Edited


def set_values(export: ExportState) -> ExportState:
    """With the verdicts, notes and code that `edit` would give."""
    if not export.options.set:
        return export
    checkpoint, changes, edited = with_values(export.checkpoint, export.options.set)
    export = replace(export, checkpoint=checkpoint, changes=tuple(changes), code=edited.regrouping_code())
    return export.with_notes(*(verdict.in_words for verdict in edited.verdicts), *edited.notes)


def with_values(checkpoint: Checkpoint, values: Mapping[str, Any]) -> ValuesSet:
    edited = _edited_with_companions(checkpoint, values)
    if checkpoint.parts or not edited.checkpoint.parts:
        return ValuesSet(edited.checkpoint, edited.changes, edited)
    # The edit saw the source's companions too, but only the source is exported.
    require_named_file(edited, checkpoint)
    name = named_part(edited.checkpoint)
    changes = [change._replace(path=change.path.removeprefix(f"{name}/")) for change in edited.changes]
    return ValuesSet(checkpoint.with_root(edited.checkpoint.root[name]), changes, edited)


def _edited_with_companions(checkpoint: Checkpoint, values: Mapping[str, Any]) -> Edited:
    try:
        return apply_edits(with_companions(checkpoint), [SetValue(*pair) for pair in values.items()])
    except ChoiceNeeded as choice:
        advice = tr(
            "An export cannot choose: give {set} a full path, or make the change with {edit} first.",
            set=Remedy("set"),
            edit=Command("edit"),
        )
        raise Refused(sentences(choice.question, advice)) from None


def require_written(changes: Iterable[Change], is_written: Callable[[Change], bool]) -> None:
    if lost := [change.path for change in changes if not is_written(change)]:
        raise Refused(
            tr(
                "{set} would change {paths}, which the output does not hold. Leave that {set} out, or export "
                "the whole checkpoint in its own format.",
                set=Remedy("set"),
                paths=text.some(lost),
            )
        )
