"""What saving will change, and the code that builds the groups."""

from PySide6.QtWidgets import QComboBox, QTabWidget

from explorer.core import text
from explorer.core.compare import Change
from explorer.edits.apply import Edited
from explorer.gui.plots.lazy_plots import PlotPlace
from explorer.gui.widgets import controls
from explorer.gui.widgets.tables import Column, Table
from explorer.training.optimizers.finding import Optimizer
from explorer.training.typed import describe_plain

_TITLES = {"torch": "PyTorch", "paddle": "Paddle", "mmengine": "mmcv / mmengine"}


def _short(value: object) -> str:
    return text.number(value, 5) if type(value) is float else describe_plain(value, 1)


class OutcomePane(QTabWidget):
    def __init__(self) -> None:
        super().__init__(documentMode=True)
        columns = [
            Column("Field", lambda change: change.path),
            Column(
                "Was",
                lambda change: _short(change.old),
                9,
                right=True,
                tooltip=lambda change: describe_plain(change.old),
            ),
            Column(
                "Becomes",
                lambda change: _short(change.new),
                9,
                right=True,
                tooltip=lambda change: describe_plain(change.new),
                mark=lambda _: "accent",
            ),
        ]
        self.changes: PlotPlace[Table[Change]] = PlotPlace(lambda: Table("Changes", columns))
        self.code = controls.TextView("Script", code=True)
        self.framework = controls.configured(QComboBox(), accessibleName="Framework")
        self.framework.currentIndexChanged.connect(
            lambda: self.code.setPlainText(self.framework.currentData() or "")
        )
        self.code.setPlaceholderText("Code for these groups needs every parameter's name.")
        tools = controls.row(
            self.framework,
            None,
            controls.button("Copy", lambda: controls.copy(self.code.toPlainText())),
            margin=2,
        )
        self.addTab(self.changes, "Changes")
        self.addTab(controls.panel((self.code, 1), tools), "Script")
        self._subject: tuple[Edited, Optimizer] | None = None
        self.currentChanged.connect(self._show_script)

    def show_edits(self, edited: Edited, optimizer: Optimizer) -> None:
        self._subject = edited, optimizer
        self.setTabText(0, f"Changes ({len(edited.changes):,})" if edited.changes else "Changes")
        if edited.changes:
            self.changes.plot().show_rows(edited.changes)
        else:
            self.changes.say(
                "Double-click a number above to edit it. Every field that saving will change is listed here."
            )
        self._show_script()

    def _show_script(self) -> None:
        if self._subject and self.currentIndex() == 1:
            edited, optimizer = self._subject
            chosen = self.framework.currentText()
            self.framework.clear()
            for name, code in edited.scripts(optimizer).items():
                self.framework.addItem(_TITLES[name], code)
            self.framework.setCurrentText(chosen)
