"""The table of a plan: what becomes of each tensor, and why."""

from typing import Any, NamedTuple

LEFT_OUT = "leave out"


class Row(NamedTuple):
    source: str
    target: str
    shape: tuple[int, ...]
    dtype: str
    action: str
    reason: str
    # For a row that needs a decision: its layer, and the kinds that it could be.
    layer: str | None = None
    choices: tuple[str, ...] = ()
    file: str = ""

    @property
    def action_label(self) -> str:
        return self.action

    @property
    def is_left_out(self) -> bool:
        return self.action == LEFT_OUT

    def as_document(self) -> dict[str, Any]:
        return self._asdict()
