"""Presets first, details folded away, and the plan as it stands after every change."""

from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QButtonGroup, QDialog, QPushButton, QToolButton, QWidget

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError, ChoiceNeeded, Refused, ValueNeeded
from explorer.core.messages import joined, sentences, tr, tr_count
from explorer.core.progress import Progress
from explorer.core.remedies import Remedy, as_typed
from explorer.documents.states import DocumentState
from explorer.formats.folders.hugging_face.specs import MODEL_INDEX
from explorer.formats.registry import export_targets, saving_target
from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.gui.export.actions import submit
from explorer.gui.export.command import export_command
from explorer.gui.export.details import Details
from explorer.gui.export.output_name import OutputName
from explorer.gui.export.plan_table import PlanTable
from explorer.gui.export.recipe_menu import RecipeButton
from explorer.gui.export.verify_choice import VerifyChoice
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, fields, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.remedies import remedy_button, remedy_buttons
from explorer.output.export import plan_export
from explorer.output.options import OPPOSITES, OPTIONS, ExportOptions
from explorer.output.planning.plan import Plan
from explorer.output.presets import CLEAN_WEIGHTS, MODEL_FOLDER, PRESETS, SAME_ON_CPU, Preset
from explorer.output.saving.parts import changed_parts
from explorer.output.write.engine import existing_outputs, foreseen
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG
from explorer.training.weights.discovery import state_dicts

# How long typing must pause before the plan is made again.
_SETTLE_MILLISECONDS = 60
_MAX_NOTE_LINES = 6


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget, state: DocumentState, jobs: JobsPanel, preset: Preset | None) -> None:
        super().__init__(parent)
        source = state.source
        self.finished.connect(self._dispose)
        self.setWindowTitle(tr("Export {name}", name=text.printable(source.name)))
        self._source, self._jobs, self._edited = source, jobs, bool(state.edited.changes)
        self._about_edits = _about_edits(state)
        self.plan: Plan | None = None
        self._planning, self._queueing = Latest(self, self._refused), Latest(self, self._show_error)
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MILLISECONDS)

        self.presets = {one: self._preset_button(one) for one in PRESETS}
        self._description = labels.Label(tone="muted")
        self.details = Details([model.path for model in state_dicts(source)], source.cut_short)
        self.details.hide()
        self.out = OutputName(source, self.details)
        self.fold = controls.configured(
            QToolButton(),
            text=tr("Details"),
            checkable=True,
            autoRaise=True,
            arrowType=Qt.ArrowType.RightArrow,
        )
        self.fold.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.problem = Banner()
        self.table = PlanTable()
        self.notes = labels.TextView(tr("Notes"))
        self.summary = labels.ElidedLabel(bold=True)
        self.verify = VerifyChoice()
        self._recipe = RecipeButton(source.path, self.details, self.verify, jobs)
        self.export_button = controls.button(tr("Export"), self._export, primary=True)
        self.export_button.setDefault(True)
        self.copy_button = controls.button(tr("Copy as command"), self._copy_command)
        self._lay_out()
        self._connect()

        self.presets[preset or _suggested_preset(source)].click()
        self.resize(min(1080, parent.window().width() - 40), min(680, parent.window().height() - 40))

    def _dispose(self) -> None:
        self._settled.stop()
        self._planning.cancel()
        self._queueing.cancel()
        memory.discard(self)
        memory.collect_soon()

    def _preset_button(self, preset: Preset) -> QPushButton:
        button = controls.button(preset.name, partial(self._choose, preset))
        return controls.configured(button, checkable=True, preset=True, toolTip=preset.description)

    def _lay_out(self) -> None:
        group = QButtonGroup(self)
        for button in self.presets.values():
            group.addButton(button)
        browse = controls.button(tr("Browse…"), self.out.browse)
        layouts.column(
            layouts.row(*self.presets.values(), spacing=6),
            self._description,
            layouts.row(labels.Label(tr("Save to")), (self.out, 1), browse, self.fold),
            self.details,
            self.problem,
            (self.table, 1),
            self.notes,
            layouts.row(
                (self.summary, 1),
                self.verify,
                self._recipe,
                self.copy_button,
                controls.button(tr("Cancel"), self.reject),
                self.export_button,
            ),
            on=self,
            margin=12,
            spacing=8,
        )

    def _connect(self) -> None:
        self._settled.timeout.connect(self._replan)
        self.fold.toggled.connect(self._unfold)
        self.details.changed.connect(self._invalidate)
        self.out.textChanged.connect(self._invalidate)
        self.table.decided.connect(self._decide)
        self.table.template_wanted.connect(partial(self.details.choose_file, "like"))
        self._recipe.loaded.connect(self._show_recipe)
        self._recipe.batch_queued.connect(self.accept)
        self._recipe.failed.connect(self._show_error)

    def _unfold(self, shown: bool) -> None:
        self.details.setVisible(shown)
        self.fold.setArrowType(Qt.ArrowType.DownArrow if shown else Qt.ArrowType.RightArrow)

    def _choose(self, preset: Preset) -> None:
        self._description.setText(sentences(preset.description, self._about_edits))
        to = preset.to or self._source_format()
        self.out.suggest(preset, to)
        options = ExportOptions(
            to=to,
            weights_only=preset.weights_only,
            model_folder=preset.model_folder,
            dtype=preset.dtype,
            salvage=self.details.checks["salvage"].isChecked(),
        )
        self._show_options(options)

    def _source_format(self) -> str:
        """Or the nearest one that can be written."""
        own = saving_target(self._source.format)
        if own and own.name in export_targets():
            return own.name
        return self._source.format.framework or SAFETENSORS.name

    def _show_options(self, options: ExportOptions) -> None:
        self.details.show_options(options)
        self.verify.suggest_for(options.to)

    def _show_recipe(self, options: ExportOptions) -> None:
        self._show_options(options)
        self.fold.setChecked(True)

    def _invalidate(self) -> None:
        memory.release(self.plan)
        self.plan = None
        self._planning.cancel()
        self._queueing.cancel()
        self.export_button.setEnabled(False)
        self._settled.start()

    def _replan(self) -> None:
        try:
            source, out, options = self._source, self.out.path(), self.details.options()
        except CheckpointError as error:
            self._refused(error)
            return

        def work(progress: Progress) -> tuple[Plan, Plan]:
            plan = plan_export([source], out, options)
            progress.check()
            plan.rows, plan.size  # noqa: B018 - computed here, not on the window's thread
            return plan, foreseen(plan)

        self._planning.start(work, self._show_plan)

    def _show_plan(self, plans: tuple[Plan, Plan]) -> None:
        plan, with_remarks = plans
        self.plan = plan
        self.problem.hide()
        self.table.show_plan(plan)
        self._show_notes(with_remarks)
        self.summary.setText(_summary(plan))
        self.export_button.setEnabled(not plan.questions)

    def _show_notes(self, plan: Plan) -> None:
        lines = [f"⚠ {labels.one_line(warning)}" for warning in plan.warnings]
        lines += map(labels.one_line, plan.notes)
        shown = joined("\n", [*lines, plan.code]).strip()
        self.notes.setPlainText(shown)
        self.notes.setVisible(bool(shown))
        metrics, room = self.fontMetrics(), max(self.width() - 60, 200)
        wrapped = sum(
            metrics.horizontalAdvance(line) // room + 1 for line in shown.split("\n")[:_MAX_NOTE_LINES]
        )
        self.notes.setFixedHeight(metrics.lineSpacing() * min(wrapped, _MAX_NOTE_LINES) + 14)

    def _refused(self, error: CheckpointError) -> None:
        self.table.show_plan(None)
        self.notes.hide()
        self.summary.setText("")
        if isinstance(error, ValueNeeded):
            message = sentences(error.question, tr("Type it here."))
            # Only an optimizer needs such values.
            without = remedy_button(Remedy("weights_only", True), self._apply_remedy)
            self.problem.tell(message, "warning", self._field_for(error.setting), without)
            return
        buttons = remedy_buttons(str(error), self._apply_remedy, [*OPTIONS, *OPPOSITES])
        if isinstance(error, ChoiceNeeded):
            self.problem.tell(error.question, "warning", *buttons)
        else:
            self.problem.tell(str(error), "error", *buttons)

    def _field_for(self, setting: str) -> fields.Field:
        def entered(typed: str) -> None:
            if typed.strip():
                self._apply_remedy(Remedy("set", {setting: typed}))

        field = controls.configured(
            fields.Field(lambda typed: None), placeholderText=setting, accessibleName=setting
        )
        field.entered.connect(entered)
        return field

    def _apply_remedy(self, remedy: Remedy) -> None:
        self.details.show_options(self.details.options().with_remedy(remedy))

    def _decide(self, layers: list[str], kind: str) -> None:
        self._apply_remedy(Remedy("layer", {layer or "weight": kind for layer in layers}))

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


def _suggested_preset(source: Checkpoint) -> Preset:
    if not state_dicts(source):
        return SAME_ON_CPU
    has_config = any(one.name in (CONFIG, ADAPTER_CONFIG, MODEL_INDEX) for one in source.side_data)
    return MODEL_FOLDER if has_config else CLEAN_WEIGHTS


def _summary(plan: Plan) -> str:
    tensors = tr_count("{count:,} tensor", "{count:,} tensors", plan.tensor_count)
    size = text.size(plan.size)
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
