"""Presets first, details folded away, and the plan as it stands after every change."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QPushButton, QToolButton, QWidget

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.messages import joined, sentences, tr
from explorer.core.progress import Progress
from explorer.core.remedies import Remedy
from explorer.documents.states import DocumentState
from explorer.formats.folders.hugging_face.specs import MODEL_INDEX
from explorer.gui.export.output_name import format_of
from explorer.gui.export.plan_table import PlanTable
from explorer.gui.export.planning_dialog import PlanningDialog, remarks_of
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.widgets import controls, labels, layouts
from explorer.output.export import plan_export
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import Plan
from explorer.output.presets import CLEAN_WEIGHTS, MODEL_FOLDER, PRESETS, SAME_ON_CPU, Preset
from explorer.output.write.engine import foreseen
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG
from explorer.training.weights.discovery import state_dicts

_MAX_NOTE_LINES = 6


class ExportDialog(PlanningDialog):
    # With the ExportOptions, and the output's name if the user chose one. The dialog has closed.
    fit_wanted = Signal(object, str)

    def __init__(self, parent: QWidget, state: DocumentState, jobs: JobsPanel, preset: Preset | None) -> None:
        super().__init__(parent, state, jobs)
        self.setWindowTitle(tr("Export {name}", name=text.printable(self._source.name)))
        self.presets = {one: self._preset_button(one) for one in PRESETS}
        self._description = labels.ElidedLabel(tone="muted")
        self.details.hide()
        self.fold = controls.configured(
            QToolButton(),
            text=tr("Details"),
            checkable=True,
            autoRaise=True,
            arrowType=Qt.ArrowType.RightArrow,
        )
        self.fold.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.table = PlanTable()
        self.notes = labels.TextView(tr("Notes"))
        self._lay_out()
        self.export_button.setDefault(True)
        self.fold.toggled.connect(self._unfold)
        self.table.decided.connect(self._decide)
        self.table.template_wanted.connect(partial(self.details.choose_file, "like"))

        self.presets[preset or _suggested_preset(self._source)].click()
        self._resize_within_window(1080, 680)

    def _preset_button(self, preset: Preset) -> QPushButton:
        button = controls.button(preset.name, partial(self._choose, preset))
        return controls.configured(button, checkable=True, preset=True, toolTip=preset.description)

    def _lay_out(self) -> None:
        group = QButtonGroup(self)
        for button in self.presets.values():
            group.addButton(button)
        fit = controls.button(tr("Fit to another model…"), self._go_to_fit)
        fit.setToolTip(
            tr("Make the weights load into a model with other names, another head or fused layers.")
        )
        layouts.column(
            layouts.row(*self.presets.values(), spacing=6),
            layouts.row((self._description, 1), fit),
            self._output_row(self.fold),
            self.details,
            self.problem,
            (self.table, 1),
            self.notes,
            self._button_row(),
            on=self,
            margin=12,
            spacing=8,
        )

    def tick(self, flag: str) -> None:
        self.details.checks[flag].setChecked(True)

    def _unfold(self, shown: bool) -> None:
        self.details.setVisible(shown)
        self.fold.setArrowType(Qt.ArrowType.DownArrow if shown else Qt.ArrowType.RightArrow)

    def _choose(self, preset: Preset) -> None:
        self._description.setText(sentences(preset.description, self._about_edits))
        to = preset.to or format_of(self._source)
        self.out.suggest(preset.tag, to, preset.model_folder)
        options = ExportOptions(
            to=to,
            weights_only=preset.weights_only,
            model_folder=preset.model_folder,
            dtype=preset.dtype,
            salvage=self.details.checks["salvage"].isChecked(),
        )
        self._show_options(options)

    def _show_options(self, options: ExportOptions) -> None:
        self.details.show_options(options)
        self.verify.suggest_for(options.to)

    def _take_recipe(self, options: ExportOptions) -> None:
        self._show_options(options)
        self.fold.setChecked(True)

    def _start_planning(self, out: Path, options: ExportOptions) -> None:
        source = self._source

        def work(progress: Progress) -> tuple[Plan, Plan]:
            plan = plan_export([source], out, options)
            progress.check()
            plan.rows, plan.size  # noqa: B018 - computed here, not on the window's thread
            return plan, foreseen(plan)

        self._planning.start(work, self._show_plan)

    def _show_plan(self, plans: tuple[Plan, Plan]) -> None:
        plan, with_remarks = plans
        self._take_plan(plan)
        self.table.show_plan(plan)
        self._show_notes(with_remarks)
        if plan.fit and not plan.fit.loads_strictly:
            self.problem.tell(plan.fit.verdict, "warning", self._matches_button())

    def _show_notes(self, plan: Plan) -> None:
        shown = joined("\n", [*remarks_of(plan), plan.code]).strip()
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
        has_template = bool(self.details.fields["like"].text().strip())
        self._tell_refusal(error, *([self._matches_button()] if has_template else []))

    def _decide(self, layers: list[str], kind: str) -> None:
        self._apply_remedies(Remedy("layer", {layer or "weight": kind for layer in layers}))

    def _matches_button(self) -> QPushButton:
        return controls.button(tr("Fit to this model…"), self._go_to_fit)

    def _go_to_fit(self) -> None:
        try:
            options = self.details.options()
        except CheckpointError as error:
            self._show_error(error)
            return
        self.reject()
        self.fit_wanted.emit(options, "" if self.out.is_suggested else self.out.text())


def _suggested_preset(source: Checkpoint) -> Preset:
    if not state_dicts(source):
        return SAME_ON_CPU
    has_config = any(one.name in (CONFIG, ADAPTER_CONFIG, MODEL_INDEX) for one in source.side_data)
    return MODEL_FOLDER if has_config else CLEAN_WEIGHTS
