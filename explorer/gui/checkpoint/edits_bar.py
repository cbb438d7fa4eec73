"""Says that there are unsaved edits, and offers to undo, redo and save them."""

from PySide6.QtWidgets import QWidget

from explorer.core.messages import tr, tr_count
from explorer.gui.checkpoint.document_tab import DocumentTab
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.tokens import MARGIN


class EditsBar(QWidget):
    """Hidden until the first edit."""

    def __init__(self, tab: DocumentTab) -> None:
        super().__init__()
        self._document = tab.document
        self.status = labels.Label(bold=True)
        self._undo = Chip(tr("Undo"), tab.undo)
        self._redo = Chip(tr("Redo"), tab.redo)
        self._save = controls.configured(Chip(tr("Save As…"), tab.save_as), tone="accent")
        layouts.row(self.status, self._undo, self._redo, self._save, on=self).setContentsMargins(
            MARGIN, 0, 0, 0
        )
        tab.changed.connect(self._follow_document)
        self.hide()

    def _follow_document(self) -> None:
        if not self._document.is_open:
            return
        state = self._document.state
        unsaved = tr_count("{count:,} unsaved edit", "{count:,} unsaved edits", len(state.steps))
        self.status.setText(f"● {unsaved}" if state.modified else "")
        self._undo.setEnabled(bool(state.steps))
        self._redo.setVisible(bool(state.undone))
        self._save.setVisible(state.modified)
        self.setVisible(bool(state.steps or state.undone))
