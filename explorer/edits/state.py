"""The edit of what an optimizer remembers about its parameters."""

from dataclasses import dataclass

from explorer.core.messages import tr
from explorer.edits.draft import Draft, Edit
from explorer.edits.editors import editor_of


@dataclass(frozen=True)
class ResetMomentum(Edit):
    selector: str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return tr("Reset momentum of {selector}", selector=self.selector)

    def apply(self, draft: Draft) -> None:
        optimizer = draft.optimizer(self.optimizer)
        draft.mark_edited(optimizer)
        editor_of(draft, optimizer).reset_state(draft.select(optimizer, self.selector))
        if optimizer.is_known:
            draft.judge("yes", tr("Once the optimizer is loaded, those parameters step as new ones do."))
        else:
            draft.judge(
                "depends",
                tr("The optimizer is not one that we know. See that its step() makes missing state anew."),
            )
        draft.refresh()
