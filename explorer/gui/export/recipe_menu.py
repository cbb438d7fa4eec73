"""The Recipe button: saves a dialog's choices, loads them, and applies them to other files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QPushButton

from explorer.api.exporting import export
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX, PADDLE
from explorer.gui.export.verify_choice import VerifyChoice
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.saving.names import beside
from explorer.gui.saving.small_files import save_now
from explorer.gui.tasks.background import ask_quickly
from explorer.gui.widgets import controls, dialogs, fields, file_dialogs
from explorer.output import recipes
from explorer.output.batch import others_of_each, output_names
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import Plan
from explorer.output.write.engine import Report

_RECIPES = file_dialogs.file_kind(tr("Recipes"), ".json")


class RecipeButton(QPushButton):
    # With the ExportOptions.
    loaded = Signal(object)
    batch_queued = Signal()
    # With the error.
    failed = Signal(object)

    def __init__(
        self,
        source: Location,
        options: Callable[[], ExportOptions],
        plan: Callable[[], Plan | None],
        verify: VerifyChoice,
        jobs: JobsPanel,
    ) -> None:
        super().__init__(tr("Recipe"), autoDefault=False)
        self._source, self._verify, self._jobs = source, verify, jobs
        self._options, self._plan = options, plan
        self.setMenu(menu := QMenu(self))
        controls.action(menu, tr("Save these choices…"), self._ask_where_to_save)
        controls.action(menu, tr("Load choices…"), self._ask_what_to_load)
        controls.action(menu, tr("Apply these choices to other files…"), self._ask_for_sources)

    def _guarded(self, action: Callable[..., None], *arguments: Any) -> None:
        try:
            fields.enter_typed(self.window())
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
            mapped = partial(recipes.with_mapping, self._options(), plan)
            ask_quickly(self, mapped, partial(self._guarded, write))
        else:
            write(self._options())

    def _ask_what_to_load(self) -> None:
        file_dialogs.choose_file(
            self.window(), tr("Load recipe"), partial(self._guarded, self._load), _RECIPES
        )

    def _load(self, path: Path) -> None:
        choices = {"to": self._options().to, **recipes.read_recipe(path)}
        self.loaded.emit(ExportOptions(**choices))

    def _ask_for_sources(self) -> None:
        file_dialogs.choose_files(self.window(), tr("Choose the files to export"), self._ask_for_folder)

    def _ask_for_folder(self, sources: list[Path]) -> None:
        chosen = partial(self._guarded, self._prepare_batch, sources)
        file_dialogs.choose_folder(self.window(), tr("Choose the folder to export to"), chosen)

    def _prepare_batch(self, sources: list[Path], folder: Path) -> None:
        options = self._options()
        outs = output_names(sources, folder, options.to, options.model_folder)
        written = list(outs)
        if options.to == PADDLE.name:
            written += [out.with_suffix(OPTIMIZER_SUFFIX) for out in outs]
        if options.model_folder:
            written = [path for out in outs for path in sorted(out.rglob("*")) if not path.is_dir()]
        existing = [path for path in written if path.exists()]
        keywords = options.chosen() | {
            "force": existing,
            "verify": self._verify.wanted,
            "python": self._verify.python,
        }
        dialogs.ask_to_replace(
            self.window(), existing, partial(self._guarded, self._queue_batch, sources, outs, keywords)
        )

    def _queue_batch(self, sources: list[Path], outs: list[Path], keywords: dict[str, Any]) -> None:
        for source, out, others in zip(sources, outs, others_of_each(sources, outs), strict=True):
            self._jobs.submit(out.name, partial(_export, source, out, keywords | {"protected": others}))
        self.batch_queued.emit()


def _export(source: Path, out: Path, keywords: dict[str, Any], progress: Progress) -> Report:
    return export(source, out, progress=progress, **keywords)
