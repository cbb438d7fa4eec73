"""Exports the checkpoint of a tab, with its unsaved edits."""

from collections.abc import Container

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.documents.states import DocumentState
from explorer.gui.export.choices_dialog import ChoicesDialog
from explorer.gui.export.plan_pages import SortedRows
from explorer.gui.export.source_facts import format_of
from explorer.gui.export.wording import about_edits
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.widgets import controls
from explorer.output.options import ExportOptions
from explorer.training.weights.discovery import state_dicts


class ExportDialog(ChoicesDialog):
    # With the ExportOptions, and the output's name if the user chose one. The dialog has closed.
    fit_wanted = Signal(object, str)

    def __init__(
        self,
        parent: QWidget,
        state: DocumentState,
        jobs: JobsPanel,
        weights_only: bool | None,
        with_nan: Container[str] = (),
    ) -> None:
        """`with_nan` are the paths of the tensors that are known to hold one."""
        source, self._with_nan = state.source, with_nan
        super().__init__(parent, jobs, _first_options(source, weights_only))
        self.setWindowTitle(tr("Export {name}", name=text.printable(source.name)))
        self.edits_note.setText(about_edits(state))
        self.wait_for(self.windowTitle(), tr("Planning…"))
        self.show_source(source)

    def tick(self, flag: str) -> None:
        self.choices.change(**{flag: True})

    def _caution(self, rows: SortedRows) -> str:
        spoiled = [row.target for row in rows.written if row.source in self._with_nan]
        return tr("The output will hold NaN, in {names}.", names=text.some(spoiled, 2)) if spoiled else ""

    def _ways_out(self) -> list[QWidget]:
        if self.choices.options.like is None:
            return []
        return [controls.button(tr("Fit to this model…"), self._choose_target)]

    def _choose_target(self) -> None:
        self.reject()
        self.fit_wanted.emit(self.choices.options, "" if self.out.is_suggested else self.out.text())


def _first_options(source: Checkpoint, weights_only: bool | None) -> ExportOptions:
    if weights_only is None and state_dicts(source):
        return ExportOptions(weights_only=True)
    return ExportOptions(to=format_of(source), weights_only=bool(weights_only))
