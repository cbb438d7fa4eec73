"""The pages under the matches: the current row, the notes, the code that compares, and every option."""

from PySide6.QtWidgets import QFrame, QTabWidget, QWidget

from explorer.core.messages import joined, tr, tr_count
from explorer.gui.export.details import Details
from explorer.gui.export.planning_dialog import remarks_of
from explorer.gui.fit.match_page import MatchPage
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, labels, layouts
from explorer.output.planning.fit import Fit
from explorer.output.planning.plan import Plan


class CodePage(QWidget):
    def __init__(self, name: str, advice: str) -> None:
        super().__init__()
        self.view = labels.TextView(name, code=True)
        self.copy = controls.button(tr("Copy the code"), lambda: controls.copy(self.view.toPlainText()))
        beside = layouts.column(
            labels.Label(advice, wrap=True), layouts.row(self.copy, None), None, spacing=8
        )
        layouts.row((beside, 1), (self.view, 3), on=self, margin=10, spacing=14)

    def show_code(self, code: str) -> None:
        self.view.setPlainText(code)
        self.copy.setEnabled(bool(code))


class Pages(QTabWidget):
    def __init__(self, details: Details) -> None:
        super().__init__(documentMode=True)
        self._fit: Fit | None = None
        self.match = MatchPage()
        self._writing = Latest(self, self.match.failed.emit)
        self.notes = labels.TextView(tr("Notes"))
        self.notes.setFrameShape(QFrame.Shape.NoFrame)
        self.notes.document().setDocumentMargin(10)
        self.notes.setPlaceholderText(tr("There is nothing to note."))
        self.resuming = CodePage(
            tr("Code that resumes"), tr("These lines load the output, and build the optimizer that it fits.")
        )
        self.comparing = CodePage(
            tr("Code that compares"),
            tr(
                "Files show that the weights load, but not that both models compute the same. These lines "
                "run both on one input, and print how far apart they are."
            ),
        )
        self.comparing.view.setPlaceholderText(tr("The code comes once every question has its answer."))
        self.addTab(self.match, tr("Selected row"))
        self.addTab(self.notes, tr("Notes"))
        self.addTab(self.resuming, tr("Code to load it"))
        self.addTab(self.comparing, tr("Compare the models"))
        self.addTab(layouts.scrolling(details, margin=10), tr("All options"))
        self.currentChanged.connect(self._write_comparing_code)
        self.show_plan(None)

    def show_plan(self, plan: Plan | None) -> None:
        self._fit = plan.fit if plan else None
        self.notes.setPlainText(joined("\n", remarks_of(plan)) if plan else "")
        title = tr("Notes")
        if plan and plan.warnings:
            title = tr_count("Notes · {count:,} warning", "Notes · {count:,} warnings", len(plan.warnings))
        self.setTabText(self.indexOf(self.notes), title)
        self.resuming.show_code(plan.code if plan else "")
        self.setTabVisible(self.indexOf(self.resuming), bool(plan and plan.code))
        self._writing.cancel()
        self.comparing.show_code("")
        self._write_comparing_code()

    def _write_comparing_code(self) -> None:
        if (fit := self._fit) and self.currentWidget() is self.comparing:
            self._writing.start(lambda progress: fit.comparing_code, self.comparing.show_code)
