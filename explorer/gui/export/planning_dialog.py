"""What the dialogs that export share: the options, a plan that follows them, and the ways to carry it out."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog, QVBoxLayout, QWidget

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError, Refused
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy, as_typed
from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.gui.export.actions import submit
from explorer.gui.export.adapter_list import AdapterList
from explorer.gui.export.choices import Choices
from explorer.gui.export.command import export_command
from explorer.gui.export.destination import DestinationRow, Outlook
from explorer.gui.export.focus import order_as_read
from explorer.gui.export.output_name import OutputName
from explorer.gui.export.recipe_menu import RecipeButton
from explorer.gui.export.refusal import Refusal
from explorer.gui.export.source_facts import SourceFacts, facts_of, has_config
from explorer.gui.export.verify_choice import VerifyChoice
from explorer.gui.export.wording import name_tag
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest, ask_quickly
from explorer.gui.widgets import controls, fields, labels, layouts
from explorer.gui.widgets.cards import Headline
from explorer.gui.widgets.tokens import WIDE
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import Plan
from explorer.output.write.engine import existing_outputs

# How long typing must pause before the plan is made again.
_SETTLE_MILLISECONDS = 60


class PlanningDialog(QDialog):
    """Its whole state is the options in `choices` and the name in `out`. A subclass plans, and draws."""

    def __init__(self, parent: QWidget, jobs: JobsPanel, options: ExportOptions, tag: str = "") -> None:
        """`tag` goes into the suggested name. If `options` has no format, the source's is taken."""
        super().__init__(parent)
        self.finished.connect(self._dispose)
        self._jobs, self._tag = jobs, tag
        self._source: Checkpoint | None = None
        # None until there is a source, and nothing is planned until then.
        self._facts: SourceFacts | None = None
        # The format and `model_folder` that came with the source, and go with it unless they were changed.
        self._form_of_source: tuple[str | None, bool] = (None, False)
        # None while a newer one is being made.
        self.plan: Plan | None = None
        self._planning, self._queueing = Latest(self, self._refused), Latest(self, self._show_error)
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MILLISECONDS)

        self.choices = Choices(self, options)
        self.headline = Headline()
        self.problem = Refusal(self._apply_remedies)
        self.out = OutputName(self.choices)
        self.destination = DestinationRow(self.out)
        # It has words only if the source has unsaved edits.
        self.edits_note = labels.ElidedLabel(tone="muted")
        self.verify = VerifyChoice(self.choices)
        self.recipe = RecipeButton(self.choices, lambda: self.plan, self.verify, jobs)
        self.copy_button = controls.button(tr("Copy as command"), self._copy_command)
        self.export_button = controls.button(tr("Export"), self._export, primary=True)
        self.export_button.setEnabled(False)

        self._settled.timeout.connect(self._replan)
        self.choices.changed.connect(self._follow_choices)
        self.destination.folder_made.connect(self.invalidate)
        self.recipe.loaded.connect(self._take_recipe)
        self.recipe.batch_queued.connect(self.accept)
        self.recipe.failed.connect(self._show_error)

    @property
    def busy(self) -> bool:
        """Whether what it shows is about to change."""
        return self._settled.isActive() or self._planning.progress is not None

    def _start_planning(self, out: Path, options: ExportOptions) -> None:
        """On `_planning`, whose result goes to `_take_plan`."""
        raise NotImplementedError

    def _refused(self, error: CheckpointError) -> None:
        raise NotImplementedError

    def _take_recipe(self, options: ExportOptions) -> None:
        self._change(options)

    def _dispose(self) -> None:
        self._settled.stop()
        self._planning.cancel()
        self._queueing.cancel()
        memory.discard(self)
        memory.collect_soon()

    def _foot(self) -> QVBoxLayout:
        cancel = controls.button(tr("Cancel"), self.reject)
        left = (self.recipe, self.copy_button, (self.edits_note, 1))
        buttons = layouts.row(*left, self.verify, cancel, self.export_button)
        return layouts.column(self.recipe.running, self.destination, buttons)

    def _resize_within_window(self, width: int, height: int) -> None:
        parent = self.parentWidget()
        assert parent is not None
        window = parent.window()
        self.resize(min(width, window.width() - 2 * WIDE), min(height, window.height() - 2 * WIDE))

    def focusNextPrevChild(self, next: bool) -> bool:
        order_as_read(self)
        return super().focusNextPrevChild(next)

    # The source

    def show_source(self, source: Checkpoint | None) -> None:
        """Its weights, format and name are what the choices go by."""
        memory.release(self._source)
        self._source, self._facts = source, None
        self.invalidate()
        if source is not None:
            ask_quickly(self, partial(facts_of, source), partial(self._take_facts, source))

    def _take_facts(self, source: Checkpoint, facts: SourceFacts) -> None:
        if source is not self._source:
            return
        self._facts = facts
        self.out.name_after(self._named_after(source))
        self.recipe.name_after(self._named_after(source))
        self.problem.name_sets(facts)
        self._show_facts(facts)
        options = self.choices.options
        if (options.to, options.model_folder) == self._form_of_source:
            to, is_folder = (SAFETENSORS.name, True) if has_config(source) else (facts.format, False)
            self._form_of_source = to, is_folder
            self.choices.change(to=to, model_folder=is_folder)
        else:
            self._follow_choices()

    def _named_after(self, source: Checkpoint) -> Checkpoint:
        return source

    def _show_facts(self, facts: SourceFacts) -> None:
        raise NotImplementedError

    # Planning

    def _follow_choices(self) -> None:
        if self._facts:
            self.out.suggest(name_tag(self._tag, self.choices.options, self._facts))
        self.invalidate()

    def invalidate(self) -> None:
        """The plan is made again, once the changes pause."""
        memory.release(self.plan)
        self.plan = None
        self._planning.cancel()
        self._queueing.cancel()
        self.export_button.setEnabled(False)
        self._settled.start()

    def _replan(self) -> None:
        if self._facts is None or any(one.is_mistyped for one in self.findChildren(AdapterList)):
            return
        try:
            out = self.out.path()
        except CheckpointError as error:
            self.destination.show_error(error)
        else:
            self._start_planning(out, self.choices.options)

    def _take_plan(self, plan: Plan, outlook: Outlook) -> None:
        self.plan = plan
        self.problem.hide()
        self.destination.show_outlook(outlook)
        self.export_button.setEnabled(outlook.is_clear and not plan.is_blocked)

    def _apply_remedies(self, *remedies: Remedy) -> None:
        options = self.choices.options
        for remedy in remedies:
            options = options.with_remedy(remedy)
        self._change(options)

    def _change(self, options: ExportOptions) -> None:
        self.choices.take(options)

    # Carrying the plan out

    def _export(self) -> None:
        if plan := self.plan:
            verify, python = self.verify.wanted, self.verify.python
            submit(self, self._queueing, lambda: plan, self._jobs, self.accept, verify, python)

    def _show_error(self, error: CheckpointError) -> None:
        """Of one of the buttons at the foot."""
        self.destination.notice.error(error)

    def _copy_command(self) -> None:
        if not fields.enter_typed(self):
            return
        try:
            controls.copy(self._command())
            message = tr("The command is on the clipboard.")
            if self.plan and existing_outputs(self.plan):
                # It is about the copied line, so the option stays a flag.
                flag = as_typed(Remedy("force", True))
                message = sentences(
                    message, tr("The output exists already: add {flag} to replace it.", flag=flag)
                )
        except CheckpointError as error:
            self._show_error(error)
        else:
            # The way out of a problem with the output must stay in view.
            if self.export_button.isEnabled() or self.destination.notice.isHidden():
                self.destination.notice.tell(message, "good")

    def _command(self) -> str:
        if self.edits_note.text():
            raise Refused(
                tr(
                    "No command was copied: it would read the file on disk, which does not have your "
                    "unsaved edits. Save them first."
                )
            )
        if self._source is None:
            raise Refused(tr("No command was copied: there is nothing to export yet."))
        options = self.choices.options
        return export_command(self._source, self.out.path(), options, self.verify.wanted, self.verify.python)
