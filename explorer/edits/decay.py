"""The edit of the base weight decay."""

from dataclasses import dataclass

from explorer.core.messages import tr
from explorer.edits.draft import Draft, Edit
from explorer.edits.editors import editor_at
from explorer.training.values.parsing import rate


@dataclass(frozen=True)
class SetBaseDecay(Edit):
    """Moves every group, keeping its multiplier."""

    value: float | str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return tr("Set base decay to {value}", value=self.value)

    def apply(self, draft: Draft) -> None:
        decay = rate(self.value, tr("The base decay"))
        editor_at(draft, self.optimizer).set_base_decay(decay)
