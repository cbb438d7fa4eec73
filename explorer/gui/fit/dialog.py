"""Fit to another model. It is an export whose template is given, so its whole state is the options."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from explorer.core import text
from explorer.core.errors import CheckpointError, ChoiceNeeded, ValueNeeded
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.documents.states import DocumentState
from explorer.gui.export.choices import without
from explorer.gui.export.planning_dialog import PlanningDialog
from explorer.gui.export.source_facts import SourceFacts, format_of
from explorer.gui.export.wording import about_edits, size_of
from explorer.gui.fit.answers import answer_widget
from explorer.gui.fit.header import Sides
from explorer.gui.fit.history import History
from explorer.gui.fit.matches import Matches
from explorer.gui.fit.outline import Outline
from explorer.gui.fit.pages import Pages
from explorer.gui.fit.planning import Planned, TargetModel, open_target, plan_fit, suited
from explorer.gui.fit.target import Invitation
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.tasks import memory
from explorer.gui.widgets import controls, dialogs, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.drops import DropTarget, dropped_locations
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.tokens import MARGIN
from explorer.output.options import ExportOptions
from explorer.output.planning.fit import Fit
from explorer.output.planning.plan import Plan
from explorer.output.stages.prepare.template import FIT_OPTIONS


class FitDialog(DropTarget, PlanningDialog):
    takes_several_at_once = False

    def __init__(
        self, parent: QWidget, state: DocumentState, jobs: JobsPanel, options: ExportOptions | None, out: str
    ) -> None:
        """`options` and `out` are what it starts from, if the user has chosen any already."""
        source = self._fitted = state.source
        options = options or ExportOptions(to=format_of(source))
        super().__init__(parent, jobs, options, "fitted")
        self.edits_note.setText(about_edits(state))
        self.setWindowTitle(tr("Fit {name} to another model", name=text.printable(source.name)))
        self.setAcceptDrops(True)
        self._target: TargetModel | None = None
        self._outline: Outline | None = None
        # Whether the format was chosen for the target that is being opened.
        self._keeps_format = bool(options.like) or options.to != format_of(source)
        self.sides = Sides(source, self.choices)
        self.history = History(self.choices)
        # One that no row stands for.
        self.question = Banner(stacked=True)
        self.running = RunningBar(self._planning, tr("Matching"), self.invalidate)
        self.matches = Matches()
        self.pages = Pages(self.choices)
        self.invitation = Invitation(source.name, self.sides.target)
        self._stack = QStackedWidget()
        self._lay_out()
        self._connect()

        self.show_source(source)
        if out:
            self.out.setText(out)
        self.invitation.choose_button.setFocus()
        self._replan()
        self._resize_within_window(1400, 900)

    def _lay_out(self) -> None:
        body = layouts.splitter("fit", (self.matches, 56), (self.pages, 44), vertical=True)
        self._stack.addWidget(self.invitation)
        self._stack.addWidget(body)
        layouts.column(
            self.headline,
            layouts.row((self.sides, 2), (self.running, 1), self.history),
            self.problem,
            self.question,
            (self._stack, 1),
            self._foot(),
            on=self,
            margin=MARGIN,
        )

    def _connect(self) -> None:
        self.sides.target.chosen.connect(self._choose_target)
        self.sides.change_wanted.connect(self._change)
        self.matches.moved.connect(self._show_current)
        self.matches.tree.pressed.connect(self._turn_to_match)
        self.matches.tree.key_moved.connect(self._turn_to_match)
        self.pages.match.answered.connect(self._answer)
        self.pages.match.reopened.connect(self._reopen)
        self.pages.match.failed.connect(self.problem.error)
        self.pages.notes.remedy_chosen.connect(self._apply_remedies)

    @property
    def busy(self) -> bool:
        return super().busy or self.matches.tree.busy or self.pages.match.busy

    # Changes

    def _change(self, options: ExportOptions) -> None:
        # The button that was pressed is about to go.
        self.matches.tree.setFocus()
        self.history.change(options)

    def _answer(self, remedies: tuple[Remedy, ...]) -> None:
        self._apply_remedies(*remedies)

    def _choose_target(self, like: str) -> None:
        options = self.choices.options
        if options.like not in (None, like):
            # Said of one target, they may be wrong for the next, and nothing would show that.
            options = without(options, *FIT_OPTIONS)
        # The same name is read again too, as its file may have been saved anew.
        self._forget_target()
        self._change(replace(options, like=like))

    def _reopen(self, names: tuple[str, ...]) -> None:
        self._change(without(self.choices.options, *names))

    def _take_recipe(self, options: ExportOptions) -> None:
        """A target that was chosen here stays, so that a recipe serves a deeper model of the family."""
        self._keeps_format = True
        self._change(replace(options, like=self.choices.options.like or options.like))

    def reject(self) -> None:
        """Escape is soon pressed, and matches that were picked one by one are long to make again."""
        if self.history.has_corrections:
            question = tr(
                "Close without exporting? The matches you picked are lost, unless a recipe has them."
            )
            dialogs.ask(self, question, (tr("Close"), partial(self.done, self.DialogCode.Rejected)))
        else:
            super().reject()

    def dropEvent(self, event: QDropEvent) -> None:
        self.sides.target.choose(dropped_locations(event.mimeData())[0])

    # Planning

    def _show_facts(self, facts: SourceFacts) -> None:
        self.sides.show_facts(facts)
        self.pages.details.show_facts(facts)

    def invalidate(self) -> None:
        super().invalidate()
        self.pages.match.setEnabled(False)

    def _start_planning(self, out: Path, options: ExportOptions) -> None:
        source, like, target = self._fitted, options.like, self._target
        self.sides.follow_options()
        self._show_body(has_target=like is not None)
        if like is None:
            self._forget_target()
            self.problem.hide()
            self.destination.notice.hide()
            self.headline.tell(tr("Fit to another model"))
        elif target is None or target.like != like:
            self._forget_target()
            self.headline.tell(tr("Matching the layers…"))
            self._planning.start(lambda progress: open_target(like, source), self._take_target)
        else:
            self._planning.start(partial(plan_fit, source, out, options, target), self._show_planned)
        self.running.watch()

    def _show_body(self, has_target: bool) -> None:
        if has_target != bool(self._stack.currentIndex()):
            self._stack.setCurrentIndex(int(has_target))
            (self.matches.tree if has_target else self.invitation.choose_button).setFocus()
        self.copy_button.setEnabled(has_target)
        self.verify.setEnabled(has_target)

    def _forget_target(self) -> None:
        memory.release(self._target)
        self._target = None
        self._clear()

    def _take_target(self, target: TargetModel) -> None:
        self._target = target
        self.sides.show_target(target)
        keeps_format = self._keeps_format or not self.out.is_suggested
        options = suited(self.choices.options, target, self._fitted, keeps_format)
        self._keeps_format = False
        self.choices.take(options)

    def _show_planned(self, planned: Planned) -> None:
        was_settled = self._outline is not None and not self._outline.fit.questions
        self._take_plan(planned.plan, planned.outlook)
        self.pages.show_plan(planned.outlook.with_remarks)
        if planned.outline is None:
            self.matches.clear()
            self.headline.tell(tr("This export has no layers to match"), size_of(planned.plan))
            self.pages.turn_to(self.pages.notes)
        else:
            self._show_verdict(planned.outline.fit, planned.plan)
            self._show_outline(planned.outline, was_settled)
        if planned.plan.fit and not (planned.plan.is_blocked or planned.problem):
            self.sides.optimizer.setChecked(planned.plan.fit.has_optimizer)
        if planned.problem:
            self.plan = None
            self.export_button.setEnabled(False)
            if not planned.plan.is_blocked:
                self.headline.tell(tr("The layers are matched, but this cannot be written"), tone="warning")
            self.problem.show_refusal(planned.problem)
        if refusal := self.history.end_trial():
            self.problem.tell(refusal, "error")

    def _show_verdict(self, fit: Fit, plan: Plan) -> None:
        size = "" if plan.is_blocked else size_of(plan)
        self.headline.tell(fit.verdict, size, "good" if fit.loads_strictly else "warning")

    def _show_outline(self, outline: Outline, stays_on_page: bool) -> None:
        memory.release(self._outline)
        self._outline, fit = outline, outline.fit
        self.matches.show_outline(outline)
        if self.pages.current in (self.pages.match, self.pages.notes):
            if fit.questions:
                self._turn_to_match()
            elif not stays_on_page:
                self.pages.turn_to(self.pages.notes)
        self.question.hide()
        for question in outline.other_questions[:1]:
            answers = (answer_widget(answer, self._answer) for answer in question.answers)
            self.question.tell(question.text, "warning", *answers)

    def _show_current(self) -> None:
        fit = self._outline.fit if self._outline else None
        self.pages.match.show_node(fit, self.matches.tree.current(), self.choices.options)
        self.pages.match.setEnabled(not super().busy)

    def _turn_to_match(self) -> None:
        self.pages.turn_to(self.pages.match)

    def _clear(self) -> None:
        memory.release(self._outline)
        self._outline = None
        self.question.hide()
        self.matches.clear()
        self.pages.show_plan(None)

    def _refused(self, error: CheckpointError) -> None:
        is_question = isinstance(error, ChoiceNeeded | ValueNeeded)
        if not is_question and self.history.take_back(str(error)):
            return
        self.history.end_trial()
        self._clear()
        if is_question:
            self.headline.tell(tr("One question first"))
        else:
            self.headline.tell(tr("This cannot be written"))
        if self._target is None:
            way_out = controls.button(tr("Choose another target…"), self.sides.target.choose_file)
        else:
            way_out = controls.button(tr("Undo the last change"), self.history.undo.click)
            way_out.setEnabled(self.history.undo.isEnabled())
        self.problem.show_refusal(error, way_out)
