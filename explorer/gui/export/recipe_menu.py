"""The Recipe button: saves a dialog's choices, loads them, and applies them to other files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QPushButton

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.gui.export.batch import BatchItem, plan_batch, queue_item
from explorer.gui.export.choices import Choices
from explorer.gui.export.verify_choice import VerifyChoice
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.saving.names import beside
from explorer.gui.saving.small_files import save_now
from explorer.gui.tasks.background import Latest, ask_quickly
from explorer.gui.widgets import controls, dialogs, fields, file_dialogs
from explorer.gui.widgets.running import RunningBar
from explorer.output import recipes
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import Plan

_RECIPES = file_dialogs.file_kind(tr("Recipes"), ".json")


class RecipeButton(QPushButton):
    # With the ExportOptions.
    loaded = Signal(object)
    batch_queued = Signal()
    # With the error.
    failed = Signal(object)

    def __init__(
        self, choices: Choices, plan: Callable[[], Plan | None], verify: VerifyChoice, jobs: JobsPanel
    ) -> None:
        super().__init__(tr("Recipe"), autoDefault=False)
        self._choices, self._plan, self._verify, self._jobs = choices, plan, verify, jobs
        self._source: Location = Path.home() / "export"
        self._looking = Latest(self, self.failed.emit)
        # Shown while a batch's files are read.
        self.running = RunningBar(self._looking, tr("Planning"))
        self.setMenu(menu := QMenu(self))
        controls.action(menu, tr("Save these choices…"), self._ask_where_to_save)
        controls.action(menu, tr("Load choices…"), self._ask_what_to_load)
        self.batch = controls.action(menu, tr("Apply these choices to other files…"), self._ask_for_sources)

    def name_after(self, source: Checkpoint) -> None:
        self._source = source.path

    def _guarded(self, action: Callable[..., None], *arguments: Any) -> None:
        try:
            if fields.enter_typed(self.window()):
                action(*arguments)
        except CheckpointError as error:
            self.failed.emit(error)

    def _ask_where_to_save(self) -> None:
        suggested = beside(self._source, "_recipe", ".json")
        file_dialogs.choose_output(
            self.window(), tr("Save recipe"), suggested, partial(self._guarded, self._save), _RECIPES
        )

    def _save(self, path: Path) -> None:
        def write(options: ExportOptions) -> None:
            save_now(self.window(), recipes.plan_recipe(options, path))

        if plan := self._plan():
            mapped = partial(recipes.with_mapping, self._choices.options, plan)
            ask_quickly(self, mapped, partial(self._guarded, write))
        else:
            write(self._choices.options)

    def _ask_what_to_load(self) -> None:
        file_dialogs.choose_file(
            self.window(), tr("Load recipe"), partial(self._guarded, self._load), _RECIPES
        )

    def _load(self, path: Path) -> None:
        choices = {"to": self._choices.options.to, **recipes.read_recipe(path)}
        self.loaded.emit(ExportOptions(**choices))

    def _ask_for_sources(self) -> None:
        file_dialogs.choose_files(self.window(), tr("Choose the files to export"), self._ask_for_folder)

    def _ask_for_folder(self, sources: list[Path]) -> None:
        chosen = partial(self._guarded, self._prepare_batch, sources)
        file_dialogs.choose_folder(self.window(), tr("Choose the folder to export to"), chosen)

    def _prepare_batch(self, sources: list[Path], folder: Path) -> None:
        how = (self._choices.options, self._verify.wanted, self._verify.python)
        self._looking.start(partial(plan_batch, sources, folder, *how), self._confirm_batch)
        self.running.watch()

    def _confirm_batch(self, items: list[BatchItem]) -> None:
        existing = [path for item in items for path in item.in_the_way]
        dialogs.ask_to_replace(self.window(), existing, partial(self._queue_batch, items))

    def _queue_batch(self, items: list[BatchItem]) -> None:
        for item in items:
            queue_item(self._jobs, item)
        self.batch_queued.emit()
