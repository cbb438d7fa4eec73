"""What a list of edits amounts to.

Every open document holds one, edited or not, so the code that edits is not loaded from here.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import Change
from explorer.training.groups.multipliers import Bases, bases_of
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.verdict import Verdict

if TYPE_CHECKING:
    from explorer.edits.draft import OptimizerEdits


@dataclass(frozen=True)
class Edited:
    original: Checkpoint
    checkpoint: Checkpoint
    changes: list[Change] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # By the optimizer's path.
    optimizer_edits: dict[str, OptimizerEdits] = field(default_factory=dict)

    def bases(self, optimizer: Optimizer) -> Bases:
        return bases_of(self.checkpoint, optimizer)

    def regrouped(self) -> list[Optimizer]:
        paths = {path for path, edits in self.optimizer_edits.items() if edits.regrouped}
        return [one for one in optimizers(self.checkpoint) if one.path in paths]

    def regrouping_code(self) -> str:
        """The likeliest script for each optimizer whose groups changed."""
        return "\n\n".join(next(self._scripts(one), ("", ""))[1] for one in self.regrouped())

    def scripts(self, optimizer: Optimizer) -> dict[str, str]:
        """Code that builds the optimizer's groups. `script_title` names each key."""
        return dict(self._scripts(optimizer))

    def _scripts(self, optimizer: Optimizer) -> Iterator[tuple[str, str]]:
        from explorer.edits.scripts.pytorch import group_scripts

        edits = self.optimizer_edits.get(optimizer.path)
        origins = edits.origins if edits and edits.regrouped else None
        return group_scripts(self.checkpoint, optimizer, origins, self.original)
