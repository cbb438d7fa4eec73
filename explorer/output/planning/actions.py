"""What a plan does to a tensor: as data, in the fixed words of JSON, and as a label to show."""

from functools import lru_cache
from typing import Literal, NamedTuple

from explorer.core import text
from explorer.core.derived import OperationKind
from explorer.core.messages import tr


class Action(NamedTuple):
    """An operation on the values, or something that happens to the tensor as a whole."""

    kind: OperationKind | Literal["copy", "add", "rename", "to CPU", "decide", "leave out"]
    detail: str = ""


COPY = Action("copy")
ADD = Action("add")
RENAME = Action("rename")
TO_CPU = Action("to CPU")
DECIDE = Action("decide")
LEAVE_OUT = Action("leave out")

# Not translated: the words of JSON, where they are more than the kind.
_FIXED_WORDS = {"split": "split {}", "multiply": "multiply by {}", "cast": "cast to {}"}


def _label_of(action: Action) -> str:
    # TRANSLATORS: what an export does to a tensor, in a column of the plan.
    labels = {
        "copy": tr("copy"),
        "add": tr("add"),
        "rename": tr("rename"),
        "to CPU": tr("to CPU"),
        "decide": tr("decide"),
        "leave out": tr("leave out"),
        "transpose": tr("transpose"),
        "split": tr("split {part}", part=action.detail),
        "join": tr("join"),
        "replace": tr("replace"),
        "merge LoRA": tr("merge LoRA"),
        "regroup heads": tr("regroup heads"),
        "overlap": tr("overlap"),
        "reshape": tr("reshape"),
        "multiply": tr("multiply by {factor}", factor=action.detail),
        "cast": tr("cast to {dtype}", dtype=action.detail),
        "compact": tr("compact"),
        "dequantize": tr("dequantize"),
        "average": tr("average"),
        "make dense": tr("make dense"),
    }
    return labels[action.kind]


# A plan may have a million rows, but they share a few lists of actions.


@lru_cache
def fixed_words(actions: tuple[Action, ...]) -> str:
    return ", ".join(_FIXED_WORDS.get(kind, kind).format(detail) for kind, detail in actions)


@lru_cache
def label(actions: tuple[Action, ...]) -> str:
    return text.listed(map(_label_of, actions))
