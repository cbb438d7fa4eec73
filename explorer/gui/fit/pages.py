"""The pages under the matches: the current row, the notes, the code that compares, and every option."""

from PySide6.QtWidgets import QWidget

from explorer.core.messages import tr
from explorer.gui.export.choices import Choices
from explorer.gui.export.details import Details
from explorer.gui.export.pages import ChipPages, CodePage, RemarksPage, remarks_title
from explorer.gui.fit.match_page import MatchPage
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import layouts
from explorer.output.planning.fit import Fit
from explorer.output.planning.plan import Plan


class Pages(ChipPages):
    def __init__(self, choices: Choices) -> None:
        super().__init__(tr("About the fit"))
        self._fit: Fit | None = None
        self.match = MatchPage()
        self._writing = Latest(self, self.match.failed.emit)
        self.notes = RemarksPage()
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
        self.details = Details(choices, elsewhere=("like",), always=("to", "dtype", "model_folder"))
        self._options = layouts.scrolling(self.details)
        self.add_pages(self.match, self.notes, self.resuming, self.comparing, self._options)
        self.turned.connect(self._write_comparing_code)
        self.show_plan(None)

    def show_plan(self, plan: Plan | None) -> None:
        self._fit = plan.fit if plan else None
        self.notes.show_plan(plan)
        self.resuming.show_code(plan.code if plan else "")
        self._writing.cancel()
        self.comparing.show_code("")
        titles: dict[QWidget, str] = {self.match: tr("Selected row"), self.notes: remarks_title(plan)}
        if plan and plan.code:
            titles[self.resuming] = tr("Code to load it")
        self.offer(titles | {self.comparing: tr("Compare the models"), self._options: tr("All options")})

    def _write_comparing_code(self) -> None:
        if (fit := self._fit) and self.current is self.comparing:
            self._writing.start(lambda progress: fit.comparing_code, self.comparing.show_code)
