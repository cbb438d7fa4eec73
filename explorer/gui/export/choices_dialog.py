"""A headline, independent choices on the left, and the plan as it stands after every change on the right."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError, ChoiceNeeded, ValueNeeded
from explorer.core.messages import sentences, tr
from explorer.core.progress import Progress
from explorer.core.remedies import Remedy
from explorer.gui.export import wording
from explorer.gui.export.destination import Outlook, outlook_of
from explorer.gui.export.details import Details
from explorer.gui.export.editors import choose_file_for
from explorer.gui.export.main_choices import MAIN_OPTIONS, MainChoices
from explorer.gui.export.pages import SETTABLE
from explorer.gui.export.plan_pages import PlanPages, SortedRows, sorted_rows
from explorer.gui.export.planning_dialog import PlanningDialog
from explorer.gui.export.source_facts import SourceFacts
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.widgets import layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.remedies import remedy_buttons
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.tokens import MARGIN
from explorer.output.export import plan_export
from explorer.output.options import ExportOptions
from explorer.output.planning.fit import Fit
from explorer.output.planning.plan import Plan

Planner = Callable[[Path, ExportOptions], Plan]
_MAX_ANSWERS = 4


class ChoicesDialog(PlanningDialog):
    # False where the output can only be weights.
    offers_everything = True
    # Those that a card of the subclass has the controls for.
    own_options: tuple[str, ...] = ()

    def __init__(self, parent: QWidget, jobs: JobsPanel, options: ExportOptions, tag: str = "") -> None:
        super().__init__(parent, jobs, options, tag)
        self.main = MainChoices(self.choices, self.offers_everything)
        self.details = Details(self.choices, elsewhere=(*MAIN_OPTIONS, *self.own_options))
        self.problem.details = self.details
        self.pages = PlanPages(self.problem)
        # A misfit, or else the first warning, so that none is overlooked behind its chip.
        self.warning = Banner(stacked=True)
        self._running = RunningBar(self._planning, tr("Planning"), self.invalidate)
        self._form = layouts.panel(self.main, Card("", self.details), spacing=MARGIN)
        self._form.hide()
        self._cards = layouts.column(spacing=MARGIN)
        self._lay_out()
        self.export_button.setDefault(True)
        self.recipe.batch.setVisible(self.offers_everything)
        self.main.target_wanted.connect(self._choose_target)
        self.pages.written.decided.connect(self._decide)
        self.pages.written.template_wanted.connect(partial(choose_file_for, "like", self.choices, self))
        self.pages.remarks.remedy_chosen.connect(self._apply_remedies)
        self.pages.turned.connect(self._show_warning)
        self._resize_within_window(1200, 780)
        # Not on a control that a stray key would change.
        self.setFocus()

    def _lay_out(self) -> None:
        left = layouts.scrolling(self._cards, self._form, spacing=MARGIN)
        left.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        right = layouts.panel(self.warning, (self.pages, 1), self._running)
        body = layouts.splitter("export", (left, 38), (right, 62))
        layouts.column(self.headline, (body, 1), self._foot(), on=self, margin=MARGIN, spacing=MARGIN)

    # For subclasses

    def add_card(self, card: QWidget) -> None:
        """It goes above the choices."""
        self._cards.addWidget(card)

    def wait_for(self, headline: str, title: str, detail: str = "", *buttons: QWidget) -> None:
        """Says what is still needed, in place of a plan."""
        self.headline.tell(headline)
        self.problem.hide()
        self.warning.tell("")
        self.destination.notice.hide()
        self.pages.tell(title, detail, *buttons)

    def _planner(self) -> Planner:
        """What it returns runs on a worker. Either may raise CheckpointError."""
        assert self._source is not None
        return partial(plan_export, [self._source])

    def _what(self, plan: Plan) -> str:
        """The headline's subject."""
        return wording.subject_of(self.choices.options, self._facts or SourceFacts())

    def _choose_target(self) -> None:
        choose_file_for("like", self.choices, self)

    def _ways_out(self) -> list[QWidget]:
        """More buttons for when there is no plan, or the weights do not load into the target model."""
        return []

    # Planning

    def show_source(self, source: Checkpoint | None) -> None:
        if source is None:
            self._form.hide()
        super().show_source(source)

    def _show_facts(self, facts: SourceFacts) -> None:
        self.main.weights.show_facts(facts)
        self.details.show_facts(facts)
        self._form.show()

    def _start_planning(self, out: Path, options: ExportOptions) -> None:
        try:
            planner = self._planner()
        except CheckpointError as error:
            self._refused(error)
            return

        def work(progress: Progress) -> tuple[Plan, Outlook, SortedRows]:
            plan = planner(out, options)
            progress.check()
            return plan, outlook_of(plan), sorted_rows(plan)

        self._planning.start(work, lambda planned: self._show_plan(*planned))
        self._running.watch()

    def _show_plan(self, plan: Plan, outlook: Outlook, rows: SortedRows) -> None:
        self._take_plan(plan, outlook)
        size = "" if plan.fit and plan.is_blocked else wording.size_of(plan)
        self.headline.tell(wording.headline_of(self._what(plan), self.choices.options), size)
        if plan.fit and not plan.fit.loads_strictly:
            self._tell_misfit(plan.fit)
        else:
            first = self._caution(rows) or next(iter(outlook.with_remarks.warnings), "")
            self.warning.tell(first, "warning", *remedy_buttons(first, self._apply_remedies, SETTABLE))
        self.pages.show_plan(outlook.with_remarks, rows)

    def _caution(self, rows: SortedRows) -> str:
        """What the window knows against the plan. It comes before the plan's own warnings."""
        return ""

    def _tell_misfit(self, fit: Fit) -> None:
        """With its first question, whose answer brings the next."""
        words, answers = fit.verdict, []
        for question in fit.questions[:1]:
            words = sentences(words, question.text)
            for answer in question.answers[:_MAX_ANSWERS]:
                if given := [remedy for remedy in answer.remedies if remedy.value is not None]:
                    answers.append(Chip(answer.label, partial(self._apply_remedies, *given)))
        self.warning.tell(words, "warning", *answers, *self._ways_out())

    def _show_warning(self) -> None:
        self.warning.setVisible(
            self.pages.current is not self.pages.remarks and bool(self.warning.message.text())
        )

    def _refused(self, error: CheckpointError) -> None:
        is_question = isinstance(error, ChoiceNeeded | ValueNeeded)
        self.wait_for(self.windowTitle() if is_question else tr("This cannot be written"), "")
        self.pages.show_refusal()
        self.problem.show_refusal(error, *self._ways_out())

    def _decide(self, layers: list[str], kind: str) -> None:
        self._apply_remedies(Remedy("layer", {layer or "weight": kind for layer in layers}))
