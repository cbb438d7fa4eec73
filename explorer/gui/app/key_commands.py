"""Edit › Drop and Rename, which act on the rows that are selected in the tree."""

from __future__ import annotations

from typing import TYPE_CHECKING

from explorer.core.messages import tr

if TYPE_CHECKING:
    from explorer.gui.checkpoint.tab import CheckpointTab
    from explorer.gui.checkpoint.tree.menu import RowActions


def drop(tab: CheckpointTab) -> None:
    if actions := _row_actions(tab):
        actions.drop()


def rename(tab: CheckpointTab) -> None:
    if actions := _row_actions(tab):
        if actions.are_weights:
            actions.rename()
        else:
            _explain(tab, tr("Only a model's weights can be renamed."))


def _row_actions(tab: CheckpointTab) -> RowActions | None:
    """None, with the reason in view, if the selection cannot be edited."""
    tab.problem.hide()
    if not tab.tensors.tree.selected_ranges():
        _explain(tab, tr("Select keys in the tree first."))
        return None
    actions = tab.tensors.keys.row_actions()
    if actions.why_fixed:
        _explain(tab, actions.why_fixed)
        return None
    return actions


def _explain(tab: CheckpointTab, reason: str) -> None:
    tab.problem.tell(reason, "note", tab.problem.dismiss_button())
