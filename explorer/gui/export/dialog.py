"""Presets first, details folded away, and the plan as it stands after every change."""

import importlib.util
import sys
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import (
    QButtonGroup,
    QCheckBox,
    QDialog,
    QLineEdit,
    QMenu,
    QPushButton,
    QToolButton,
    QWidget,
)

from explorer.api.exporting import export
from explorer.core import text
from explorer.core.errors import CheckpointError, ChoiceNeeded, Refused, ValueNeeded
from explorer.core.messages import sentences, tr
from explorer.core.paths import as_path, stem_of
from explorer.core.progress import Progress
from explorer.core.remedies import Remedy
from explorer.documents.states import State
from explorer.gui import settings
from explorer.gui.export.actions import submit
from explorer.gui.export.command import export_command
from explorer.gui.export.details import Details
from explorer.gui.export.plan_table import PlanTable
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, dialogs, fields
from explorer.gui.widgets.jobs import JobsPanel
from explorer.gui.widgets.output_names import beside, output_folder
from explorer.gui.widgets.remedies import in_window_words, remedy_button, remedy_buttons
from explorer.gui.widgets.saving import save_now
from explorer.output import recipes
from explorer.output.batch import STEM, others_of_each, output_names
from explorer.output.export import plan_export
from explorer.output.options import OPPOSITES, OPTIONS, ExportOptions
from explorer.output.planning.plan import Plan
from explorer.output.presets import PRESETS, Preset
from explorer.output.saving.parts import changed_parts
from explorer.output.targets import TARGETS, own_target, target_named_by
from explorer.output.write.engine import existing_outputs, foreseen
from explorer.training.weights.discovery import state_dicts

_RECIPES = "Recipes (*.json)"


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget, state: State, jobs: JobsPanel, preset: str | None) -> None:
        super().__init__(parent)
        source = state.named
        self.finished.connect(self._dispose)
        self.setWindowTitle(f"Export {text.printable(source.name)}")
        self._source, self._jobs, self._edited = source, jobs, bool(state.edited.changes)
        self._about_edits = _about_edits(state)
        self.plan: Plan | None = None
        self._planning, self._queueing = Latest(self, self._refused), Latest(self, self._not_queued)
        self._settled = QTimer(self, singleShot=True, interval=60)
        self._settled.timeout.connect(self._replan)

        self._description = controls.Label(tone="muted")
        self.out = controls.configured(QLineEdit(), accessibleName="Output file")
        self.details = Details([model.path for model in state_dicts(source)], source.cut_short)
        self.details.hide()
        self.fold = controls.configured(
            QToolButton(), text="Details", checkable=True, autoRaise=True, arrowType=Qt.ArrowType.RightArrow
        )
        self.fold.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.problem = controls.Banner()
        self.table = PlanTable()
        self.notes = controls.TextView("Notes")
        self.summary = controls.ElidedLabel(bold=True)
        self.verify = QCheckBox("&Verify")
        self.verify.setToolTip(
            "Compare every value with the source, and have the real framework load the file."
        )
        self.export_button = controls.button("Export", self._export, primary=True)
        self.export_button.setDefault(True)
        self.copy_button = controls.button("Copy as command", self._copy_command)
        self._lay_out()

        self.fold.toggled.connect(self._unfold)
        self.details.changed.connect(self._choices_changed)
        self.out.textChanged.connect(self._name_changed)
        self.table.decided.connect(self._decide)
        self.table.template_wanted.connect(partial(self.details.choose_file, "like"))
        self.presets[preset or PRESETS[0 if state_dicts(source) else 1].name].click()
        self.resize(min(1080, parent.window().width() - 40), min(680, parent.window().height() - 40))

    def _dispose(self) -> None:
        self._settled.stop()
        self._planning.cancel()
        self._queueing.cancel()
        memory.discard(self)
        memory.collect_soon()

    def _lay_out(self) -> None:
        self.presets = {
            preset.name: controls.button(preset.name, partial(self._choose, preset)) for preset in PRESETS
        }
        group = QButtonGroup(self)
        for preset in PRESETS:
            chooser = self.presets[preset.name]
            chooser.setCheckable(True)
            chooser.setProperty("preset", True)
            chooser.setToolTip(preset.description)
            group.addButton(chooser)
        recipe = QPushButton("Recipe", autoDefault=False)
        recipe.setMenu(menu := QMenu(recipe))
        controls.action(menu, "Save these choices…", self._save_recipe)
        controls.action(menu, "Load choices…", self._load_recipe)
        controls.action(menu, "Apply these choices to other files…", self._apply_to_files)
        python = controls.button("Python…", self._choose_python)
        python.setToolTip("Choose the Python whose torch or Paddle verifies the file.")
        controls.column(
            controls.row(*self.presets.values(), spacing=6),
            self._description,
            controls.row(
                controls.Label("Save to"), (self.out, 1), controls.button("Browse…", self._browse), self.fold
            ),
            self.details,
            self.problem,
            (self.table, 1),
            self.notes,
            controls.row(
                (self.summary, 1),
                self.verify,
                python,
                recipe,
                self.copy_button,
                controls.button("Cancel", self.reject),
                self.export_button,
            ),
            on=self,
            margin=12,
            spacing=8,
        )

    def _unfold(self, shown: bool) -> None:
        self.details.setVisible(shown)
        self.fold.setArrowType(Qt.ArrowType.DownArrow if shown else Qt.ArrowType.RightArrow)

    def _choose(self, preset: Preset) -> None:
        own = own_target(self._source)
        to = preset.to or (
            own.name if own and own.name in TARGETS else self._source.format.framework or "safetensors"
        )
        self._description.setText(f"{preset.description} {self._about_edits}".strip())
        self.out.setText(str(beside(self._source.path, preset.tag, TARGETS[to].suffixes[0])))
        self._show_options(
            ExportOptions(
                to=to,
                weights_only=preset.weights_only,
                dtype=preset.dtype,
                salvage=self.details.checks["salvage"].isChecked(),
            )
        )

    def _show_options(self, options: ExportOptions) -> None:
        self.details.show_options(options)
        self.verify.setChecked(_has_framework(options.to or ""))

    def _choices_changed(self) -> None:
        """The format and the name's extension follow each other."""
        target, out = TARGETS.get(self.details.choices["to"].currentData()), Path(self.out.text())
        if target and target_named_by(out) not in (None, target):
            self.out.setText(str(out.with_suffix(target.suffixes[0])))
        self._invalidate()

    def _name_changed(self) -> None:
        box, named = self.details.choices["to"], target_named_by(Path(self.out.text()))
        if named and box.findData(named.name) >= 0:
            box.setCurrentIndex(box.findData(named.name))
        self._invalidate()

    def _invalidate(self) -> None:
        memory.release(self.plan)
        self.plan = None
        self._planning.cancel()
        self._queueing.cancel()
        self.export_button.setEnabled(False)
        self._settled.start()

    def _path(self) -> Path:
        """A bare name means beside the source, not wherever the program was started."""
        typed = self.out.text().strip().replace(STEM, stem_of(self._source.path))
        return output_folder(self._source.path) / as_path(typed)

    def _replan(self) -> None:
        try:
            source, out, options = self._source, self._path(), self.details.options()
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
        lines = [f"⚠ {line}" for line in with_remarks.warnings] + with_remarks.notes
        self.notes.setPlainText("\n".join([*map(text.printable, lines), plan.code]).strip())
        self.notes.setVisible(bool(lines or plan.code))
        metrics, room = self.fontMetrics(), max(self.width() - 60, 200)
        needed = sum(
            metrics.horizontalAdvance(line) // room + 1 for line in self.notes.toPlainText().split("\n")[:6]
        )
        self.notes.setFixedHeight(metrics.lineSpacing() * min(needed, 6) + 14)
        files = f" in {len(plan.files)} files" * (len(plan.files) > 1)
        self.summary.setText(
            f"{text.counted(plan.tensor_count, 'tensor')} · about {text.size(plan.size)}{files}"
        )
        self.export_button.setEnabled(not plan.questions)

    def _refused(self, error: CheckpointError) -> None:
        self.table.show_plan(None)
        self.notes.hide()
        self.summary.setText("")
        buttons = remedy_buttons(str(error), self._apply_remedy, [*OPTIONS, *OPPOSITES])
        if isinstance(error, ChoiceNeeded):
            self.problem.tell(in_window_words(error.question), "warning", *buttons)
        elif isinstance(error, ValueNeeded):
            message = sentences(error.question, tr("Type it here."))
            # Only an optimizer needs such values.
            without = remedy_button(Remedy("weights_only", True), self._apply_remedy)
            self.problem.tell(in_window_words(message), "warning", self._field_for(error.setting), without)
        else:
            self.problem.tell(in_window_words(str(error)), "error", *buttons)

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

    def _browse(self) -> None:
        if path := dialogs.choose_output(self, "Export to", Path(self.out.text())):
            self.out.setText(str(path))

    def _choose_python(self) -> None:
        if path := dialogs.choose_file(self, "Choose the Python that has torch or Paddle", "All files (*)"):
            settings.remember("python", str(path))
            self.verify.setChecked(True)

    def _guarded(self, action: Any) -> None:
        try:
            fields.enter_typed(self)
            action()
        except CheckpointError as error:
            self.problem.error(error)

    @property
    def _python(self) -> str | None:
        """The one to verify with, if another than our own was chosen."""
        return (settings.text("python") or None) if self.verify.isChecked() else None

    def _export(self) -> None:
        if plan := self.plan:
            verify = self.verify.isChecked()
            submit(
                self,
                self._queueing,
                lambda: plan,
                self._jobs,
                lambda job: self.accept(),
                verify,
                self._python,
            )

    def _not_queued(self, error: CheckpointError) -> None:
        self.problem.error(error)

    def _copy_command(self) -> None:
        def copy() -> None:
            if self._edited:
                raise Refused(
                    "No command was copied: it would read the file on disk, which does not have your unsaved "
                    "edits. Save them first."
                )
            out = self._path()
            controls.copy(
                export_command(
                    self._source, out, self.details.options(), self.verify.isChecked(), self._python
                )
            )
            message = "The command is on the clipboard."
            if self.plan and existing_outputs(self.plan):
                message += " The output exists already: add --force to replace it."
            self.problem.tell(message)

        self._guarded(copy)

    def _save_recipe(self) -> None:
        suggested = beside(self._source.path, "_recipe", ".json")
        if path := dialogs.choose_output(self, "Save recipe", suggested, _RECIPES):
            self._guarded(lambda: save_now(self, recipes.plan_recipe(self.details.options(), path)))

    def _load_recipe(self) -> None:
        if path := dialogs.choose_file(self, "Load recipe", _RECIPES):
            self._guarded(
                lambda: self._show_options(
                    ExportOptions(**{"to": self.details.options().to, **recipes.read_recipe(path)})
                )
            )
            self.fold.setChecked(True)

    def _apply_to_files(self) -> None:
        def queue(sources: list[Path], folder: Path) -> None:
            options = self.details.options()
            choices = options.chosen()
            outs = output_names(sources, folder, choices["to"])
            existing = [
                path
                for out in outs
                for path in {out, out.with_suffix(".pdopt") if choices["to"] == "paddle" else out}
                if path.exists()
            ]
            if dialogs.confirm_replacing(self, existing):
                for source, out, others in zip(sources, outs, others_of_each(sources, outs), strict=True):
                    work = partial(
                        export,
                        source,
                        out,
                        force=existing,
                        protected=others,
                        verify=self.verify.isChecked(),
                        python=self._python,
                        **choices,
                    )
                    self._jobs.submit(out.name, lambda progress, work=work: work(progress=progress))  # type: ignore[misc]
                self.accept()

        sources = dialogs.choose_files(self, "Choose the files to export")
        if sources and (folder := dialogs.choose_folder(self, "Choose the folder to export to")):
            self._guarded(lambda: queue(sources, folder))


def _about_edits(state: State) -> str:
    edited = state.edited
    if not edited.changes:
        return ""
    attached = [other.path for other in state.named.attached]
    if others := [name for name in changed_parts(edited) if edited.checkpoint.parts[name].path in attached]:
        return text.printable(f"Your unsaved edits to {text.some(others)} count only in a conversion.")
    return "Your unsaved edits are included."


def _has_framework(target: str) -> bool:
    if settings.text("python"):
        return True
    needed = {"safetensors": ("safetensors", "torch"), "npz": ("numpy",)}.get(target, (target,))
    return not getattr(sys, "frozen", False) and all(
        name and importlib.util.find_spec(name) for name in needed
    )
