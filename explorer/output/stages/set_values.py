"""An export's --set, which is an edit like any other."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import Change
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.edits.apply import apply_edits
from explorer.edits.settings import SetValue
from explorer.output.saving.parts import require_named_file
from explorer.training.companions import named_part, with_companions


class ValuesSet(NamedTuple):
    checkpoint: Checkpoint
    changes: list[Change]
    # The verdicts and notes that `edit` would print, and its code for new groups.
    notes: list[str]
    code: str = ""

    def require_written(self, is_written: Callable[[Change], bool]) -> None:
        if lost := [change.path for change in self.changes if not is_written(change)]:
            raise Refused(
                f"--set would change {text.some(lost)}, which the output does not hold. Leave that --set "
                "out, or export the whole checkpoint in its own format."
            )


def set_values(checkpoint: Checkpoint, values: Mapping[str, Any]) -> ValuesSet:
    if not values:
        return ValuesSet(checkpoint, [], [])
    try:
        edited = apply_edits(with_companions(checkpoint), [SetValue(*pair) for pair in values.items()])
    except ChoiceNeeded as choice:
        raise Refused(
            f"{choice.question} An export cannot choose: give --set a full path, or make the change with "
            "ckpt edit first."
        ) from None
    notes = [verdict.in_words for verdict in edited.verdicts] + list(edited.notes)
    code = edited.regrouping_code()
    if checkpoint.parts or not edited.checkpoint.parts:
        return ValuesSet(edited.checkpoint, edited.changes, notes, code)
    require_named_file(edited, checkpoint)
    name = named_part(edited.checkpoint)
    changes = [change._replace(path=change.path.removeprefix(f"{name}/")) for change in edited.changes]
    return ValuesSet(checkpoint.with_root(edited.checkpoint.root[name]), changes, notes, code)
