"""What the dialogs that export share: the options, a plan that follows them, and the ways to carry it out."""

from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog, QHBoxLayout, QWidget

from explorer.core import text
from explorer.core.errors import CheckpointError, ChoiceNeeded, Refused, ValueNeeded
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.remedies import Remedy, as_typed
from explorer.documents.states import DocumentState
from explorer.gui.export.actions import submit
from explorer.gui.export.command import export_command
from explorer.gui.export.details import Details
from explorer.gui.export.output_name import OutputName
from explorer.gui.export.recipe_menu import RecipeButton
from explorer.gui.export.verify_choice import VerifyChoice
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, fields, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.remedies import remedy_button, remedy_buttons
from explorer.output.options import OPPOSITES, OPTIONS, ExportOptions
from explorer.output.planning.plan import Plan
from explorer.output.saving.parts import changed_parts
from explorer.output.write.engine import existing_outputs
from explorer.training.weights.discovery import state_dicts

# How long typing must pause before the plan is made again.
_SETTLE_MILLISECONDS = 60


class PlanningDialog(QDialog):
    """Its whole state is the options in `details` and the name in `out`. A subclass plans, and draws."""

    def __init__(self, parent: QWidget, state: DocumentState, jobs: JobsPanel) -> None:
        super().__init__(parent)
        source = state.source
        self.finished.connect(self._dispose)
        self._source, self._jobs, self._edited = source, jobs, bool(state.edited.changes)
        self._about_edits = _about_edits(state)
        # None while a newer one is being made.
        self.plan: Plan | None = None
        self._planning, self._queueing = Latest(self, self._refused), Latest(self, self._show_error)
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MILLISECONDS)

        self.details = Details([model.path for model in state_dicts(source)], source.cut_short)
        self.out = OutputName(source, self.details)
        self.problem = Banner()
        self.summary = labels.ElidedLabel(bold=True)
        self.verify = VerifyChoice()
        self.recipe = RecipeButton(source.path, self.details.options, lambda: self.plan, self.verify, jobs)
        self.copy_button = controls.button(tr("Copy as command"), self._copy_command)
        self.export_button = controls.button(tr("Export"), self._export, primary=True)

        self._settled.timeout.connect(self._replan)
        self.details.changed.connect(self._invalidate)
        self.out.textChanged.connect(self._invalidate)
        self.recipe.loaded.connect(self._take_recipe)
        self.recipe.batch_queued.connect(self.accept)
        self.recipe.failed.connect(self._show_error)

    def _start_planning(self, out: Path, options: ExportOptions) -> None:
        """On `_planning`, whose result goes to `_take_plan`."""
        raise NotImplementedError

    def _refused(self, error: CheckpointError) -> None:
        raise NotImplementedError

    def _take_recipe(self, options: ExportOptions) -> None:
        raise NotImplementedError

    def _dispose(self) -> None:
        self._settled.stop()
        self._planning.cancel()
        self._queueing.cancel()
        memory.discard(self)
        memory.collect_soon()

    def _output_row(self, *more: QWidget) -> QHBoxLayout:
        browse = controls.button(tr("Browse…"), self.out.browse)
        return layouts.row(labels.Label(tr("Save to")), (self.out, 1), browse, *more)

    def _button_row(self) -> QHBoxLayout:
        cancel = controls.button(tr("Cancel"), self.reject)
        buttons = (self.verify, self.recipe, self.copy_button, cancel, self.export_button)
        return layouts.row((self.summary, 1), *buttons)

    def _resize_within_window(self, width: int, height: int) -> None:
        parent = self.parentWidget()
        assert parent is not None
        self.resize(min(width, parent.window().width() - 40), min(height, parent.window().height() - 40))

    # Planning

    def _invalidate(self) -> None:
        memory.release(self.plan)
        self.plan = None
        self._planning.cancel()
        self._queueing.cancel()
        self.export_button.setEnabled(False)
        self._settled.start()

    def _replan(self) -> None:
        try:
            out, options = self.out.path(), self.details.options()
        except CheckpointError as error:
            self._mistyped(error)
        else:
            self._start_planning(out, options)

    def _take_plan(self, plan: Plan) -> None:
        self.plan = plan
        self.problem.hide()
        self.summary.setText("" if plan.fit and plan.is_blocked else _summary(plan))
        self.export_button.setEnabled(not plan.is_blocked)

    def _mistyped(self, error: CheckpointError) -> None:
        self._refused(error)

    def _tell_refusal(self, error: CheckpointError, *more: QWidget) -> None:
        self.summary.setText("")
        if isinstance(error, ValueNeeded):
            message = sentences(error.question, tr("Type it here."))
            # Only an optimizer needs such values.
            without = remedy_button(Remedy("weights_only", True), self._apply_remedies)
            self.problem.tell(message, "warning", self._field_for(error.setting), without)
            return
        buttons = remedy_buttons(str(error), self._apply_remedies, [*OPTIONS, *OPPOSITES])
        if isinstance(error, ChoiceNeeded):
            self.problem.tell(error.question, "warning", *buttons)
        else:
            self.problem.tell(str(error), "error", *buttons, *more)

    def _field_for(self, setting: str) -> fields.Field:
        def entered(typed: str) -> None:
            if typed.strip():
                self._apply_remedies(Remedy("set", {setting: typed}))

        field = controls.configured(
            fields.Field(lambda typed: None), placeholderText=setting, accessibleName=setting
        )
        field.entered.connect(entered)
        return field

    def _apply_remedies(self, *remedies: Remedy) -> None:
        try:
            options = self.details.options()
        except CheckpointError as error:
            self._show_error(error)
            return
        for remedy in remedies:
            options = options.with_remedy(remedy)
        self._change(options)

    def _change(self, options: ExportOptions) -> None:
        self.details.show_options(options)

    # Carrying the plan out

    def _export(self) -> None:
        if plan := self.plan:
            verify, python = self.verify.wanted, self.verify.python
            submit(self, self._queueing, lambda: plan, self._jobs, lambda job: self.accept(), verify, python)

    def _show_error(self, error: CheckpointError) -> None:
        self.problem.error(error)

    def _copy_command(self) -> None:
        try:
            fields.enter_typed(self)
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
            self.problem.tell(message)

    def _command(self) -> str:
        if self._edited:
            raise Refused(
                tr(
                    "No command was copied: it would read the file on disk, which does not have your "
                    "unsaved edits. Save them first."
                )
            )
        options = self.details.options()
        return export_command(self._source, self.out.path(), options, self.verify.wanted, self.verify.python)


def remarks_of(plan: Plan) -> list[str]:
    """A line for each warning, and then for each note."""
    lines = [f"⚠ {labels.one_line(warning)}" for warning in plan.warnings]
    return [*lines, *(f"• {labels.one_line(note)}" for note in plan.notes)]


def _summary(plan: Plan) -> str:
    tensors = tr_count("{count:,} tensor", "{count:,} tensors", plan.tensor_count)
    size = text.size(plan.size)
    if plan.fit and plan.fit.has_optimizer:
        return tr("Weights and optimizer · about {size}", size=size)
    if len(plan.files) > 1:
        return tr(
            "{tensors} · about {size} in {files} files", tensors=tensors, size=size, files=len(plan.files)
        )
    return tr("{tensors} · about {size}", tensors=tensors, size=size)


def _about_edits(state: DocumentState) -> str:
    edited = state.edited
    if not edited.changes:
        return ""
    attached = [other.path for other in state.source.attached]
    if others := [name for name in changed_parts(edited) if edited.checkpoint.parts[name].path in attached]:
        return text.printable(
            tr("Your unsaved edits to {files} count only in a conversion.", files=text.some(others))
        )
    return tr("Your unsaved edits are included.")
