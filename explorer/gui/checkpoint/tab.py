"""One open checkpoint: its header and pages, and the exports and comparisons that start there."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from explorer.core.errors import Refused
from explorer.core.messages import remedies_in, sentences, tr
from explorer.core.paths import Location
from explorer.core.remedies import Command
from explorer.documents.comparison import ComparisonInput
from explorer.documents.loading import CheckpointContents, contents_of
from explorer.documents.states import DocumentState
from explorer.edits.edited import Edited
from explorer.gui import settings
from explorer.gui.checkpoint.document_tab import NOT_COMPARED, NOT_EXPORTED, NOT_SAVED, DocumentTab
from explorer.gui.checkpoint.header import Header
from explorer.gui.checkpoint.tree.page import TensorsPage
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.tasks import background, memory
from explorer.gui.tasks.background import Latest
from explorer.gui.tasks.watcher import FileWatcher
from explorer.gui.widgets import controls, file_dialogs, labels, layouts
from explorer.gui.widgets.lazy_pages import LazyPages
from explorer.output.presets import CLEAN_WEIGHTS, SAME_ON_CPU, Preset
from explorer.training.files.salvaged import whole_weights

if TYPE_CHECKING:
    from explorer.analysis.health.findings import Fix
    from explorer.gui.checkpoint.health import HealthPage
    from explorer.gui.checkpoint.optimizer.page import OptimizerPage
    from explorer.output.options import ExportOptions


class Page(IntEnum):
    TENSORS = 0
    OPTIMIZER = 1
    HEALTH = 2


class CheckpointTab(DocumentTab):
    # What the header and the tree show. After an edit it follows a moment later.
    contents: CheckpointContents
    compare_wanted = Signal(ComparisonInput, ComparisonInput)
    history_wanted = Signal(Path)

    def __init__(self, path: Location, jobs: JobsPanel) -> None:
        super().__init__(path, jobs)
        self._new_contents: CheckpointContents | None = None
        self._refreshing = Latest(self, self.show_error)
        self._watcher = FileWatcher(self)
        self.header = Header()
        # In the order of `Page`.
        self.pages = LazyPages(
            [
                (tr("Tensors"), self._build_tensors),
                (tr("Optimizer"), self._build_optimizer),
                (tr("Health"), self._build_health),
            ]
        )
        self.pages.setCornerWidget(self.working)
        self._waiting = layouts.panel(None, layouts.row(None, (self.opening, 3), None), None)
        self._body = layouts.panel(self.header, (self.pages, 1))
        self._body.hide()
        banners = (self.banner, self.not_done, self.problem)
        layouts.column(*banners, (self._waiting, 1), (self._body, 1), on=self, margin=6)
        self.header.export_wanted.connect(self.export)
        self._watcher.changed.connect(self._offer_reload)

    @property
    def busy(self) -> bool:
        return super().busy or self._refreshing.progress is not None

    # Pages

    @property
    def tensors(self) -> TensorsPage:
        return cast("TensorsPage", self.pages.page(Page.TENSORS))

    @property
    def optimizer(self) -> OptimizerPage:
        return cast("OptimizerPage", self.pages.page(Page.OPTIMIZER))

    @property
    def health(self) -> HealthPage:
        return cast("HealthPage", self.pages.page(Page.HEALTH))

    def _build_tensors(self) -> QWidget:
        page = TensorsPage(self.contents)
        page.edit_wanted.connect(self.apply)
        page.save_tensor_wanted.connect(self._save_tensor)
        page.compare_wanted.connect(self._compare_subtrees)
        page.failed.connect(self.show_error)
        page.inspector.group_wanted.connect(self.show_group)
        page.inspector.failed.connect(self.show_error)
        return page

    def _build_optimizer(self) -> QWidget:
        from explorer.gui.checkpoint.optimizer.page import OptimizerPage

        assert self._shown is not None
        page = OptimizerPage(self._shown.edited, self.apply)
        page.failed.connect(self.show_error)
        page.path_wanted.connect(self.reveal)
        page.attach_wanted.connect(self.choose_attachment)
        page.save_wanted.connect(self.save_as)
        return page

    def _build_health(self) -> QWidget:
        from explorer.gui.checkpoint.health import HealthPage

        assert self._shown is not None
        page = HealthPage(self._shown.edited.checkpoint, self.tensors.statistics_cache)
        page.path_wanted.connect(self.reveal)
        page.fix_wanted.connect(self._fix)
        page.failed.connect(self.show_error)
        return page

    def _page_in_view(self) -> QWidget:
        return self.pages.currentWidget()

    def turn_to(self, page: Page) -> None:
        self.pages.setCurrentIndex(page)

    def set_filter(self, query: str) -> None:
        super().set_filter(query)
        if self.ready:
            self.turn_to(Page.TENSORS)
            self.tensors.set_filter(query)

    def reveal(self, path: str) -> None:
        self.turn_to(Page.TENSORS)
        self.tensors.reveal(path)

    def show_group(self, optimizer: str, number: int) -> None:
        self.turn_to(Page.OPTIMIZER)
        self.optimizer.show_group(optimizer, number)

    # Showing a state

    def _show(self, state: DocumentState, earlier: DocumentState | None) -> None:
        new_contents = self._new_contents
        self._new_contents = None
        if earlier is None or state.loaded is not earlier.loaded:
            self._show_file(state, earlier)
        elif state.edited is not earlier.edited:
            self._show_edited(state.edited)
        elif new_contents is not None:
            memory.release(self.contents)
            self._take_contents(new_contents)
            self.tensors.show_contents(new_contents)

    def _show_file(self, state: DocumentState, earlier: DocumentState | None) -> None:
        if earlier:
            memory.release(self.contents)
            memory.expect_freed(earlier.edited.original)
        self._refreshing.cancel()
        self._take_contents(state.first_contents)
        self.pages.start_afresh()
        self._show_problems(state)
        self._watcher.watch(state.edited.original)
        self._waiting.hide()
        self._body.show()
        path = state.loaded.path
        self.ready = True
        self.name = state.loaded.title
        self.description = str(path)
        settings.add_recent(path)
        if self.contents.checkpoint is not state.edited.checkpoint:
            self._refresh_contents(state.edited)
        self.changed.emit()
        if self.query:
            self.tensors.set_filter(self.query)
        self.setFocusProxy(self.tensors)
        if self.isVisible():
            self.setFocus()

    def _show_problems(self, state: DocumentState) -> None:
        message = sentences(*state.loaded.problems)
        options = _options_named_in(message)
        source = state.loaded.source
        if state.edited.original.cut_short or (source.folder and source.broken):
            options.add("salvage")
        self.banner.tell(labels.one_line(message), "warning", *self._buttons_for(options))

    def _show_edited(self, edited: Edited) -> None:
        if self.pages.is_built(Page.OPTIMIZER):
            self.optimizer.show_edited(edited)
        if self.pages.is_built(Page.HEALTH):
            self.health.show_checkpoint(edited.checkpoint)
        self._refresh_contents(edited)

    def _take_contents(self, contents: CheckpointContents) -> None:
        self.contents = contents
        self.header.show_summary(contents.summary)

    def _refresh_contents(self, edited: Edited) -> None:
        def show(contents: CheckpointContents) -> None:
            self._new_contents = contents
            self._catch_up()

        unchanged = self.contents.settings
        self._refreshing.start(lambda progress: contents_of(edited.checkpoint, unchanged), show)

    # Remedies

    def _remedy_buttons(self, message: str) -> list[QWidget]:
        return self._buttons_for(_options_named_in(message))

    def _buttons_for(self, options: set[str]) -> list[QWidget]:
        """Each opens a dialog, so a remedy needs no value to get its button."""
        offered: dict[str, tuple[str, Callable[[], None]]] = {
            "salvage": (tr("Export what is whole…"), self.salvage),
            "eval_weights": (
                tr("Export those weights…"),
                partial(self.export, CLEAN_WEIGHTS, "eval_weights"),
            ),
            "with_": (tr("Attach the other half…"), self.choose_attachment),
        }
        return [controls.button(title, act) for option, (title, act) in offered.items() if option in options]

    def _fix(self, fix: Fix) -> None:
        from explorer.edits.state import ResetMomentum

        if fix.command.name == "history":
            self.show_history()
        elif fix.command.name == "edit":
            self.apply(ResetMomentum(fix.value_of("reset_momentum"), fix.value_of("optimizer")))
        elif fix.value_of("salvage"):
            self.salvage()
        else:
            self.export(CLEAN_WEIGHTS if fix.value_of("weights_only") else SAME_ON_CPU)

    # Commands

    def choose_attachment(self) -> None:
        file_dialogs.choose_file(self, tr("Attach the other half"), self.attach)

    def strip_wrappers(self) -> None:
        from explorer.edits.renaming import StripWrappers

        self.apply(StripWrappers())

    def show_history(self) -> None:
        from explorer.documents.run_folders import run_of

        if isinstance(self.path, Path):
            background.ask_quickly(self, partial(run_of, self.path), self.history_wanted.emit)
        else:
            self.show_error(Refused(tr("A run's history is read from a local folder, not from a URL.")))

    def salvage(self) -> None:
        self.export(CLEAN_WEIGHTS if whole_weights(self.contents.checkpoint) else SAME_ON_CPU, "salvage")

    def export(self, preset: Preset | None = None, ticked: str | None = None) -> None:
        """`ticked` is an option that the dialog starts with."""
        from explorer.gui.export.dialog import ExportDialog

        def open_dialog() -> None:
            dialog = ExportDialog(self, self.document.state, self.jobs, preset)
            if ticked:
                dialog.tick(ticked)
            dialog.fit_wanted.connect(self.fit)
            dialog.open()

        self.after_edits(open_dialog, NOT_EXPORTED)

    def fit(self, options: ExportOptions | None = None, out: str = "") -> None:
        """`options` and `out` are what was chosen in the export dialog."""
        from explorer.gui.fit.dialog import FitDialog

        def open_dialog() -> None:
            FitDialog(self, self.document.state, self.jobs, options, out).open()

        self.after_edits(open_dialog, NOT_EXPORTED)

    def _save_tensor(self, path: str) -> None:
        from explorer.gui.export.actions import save_tensor

        def save() -> None:
            save_tensor(self, self.document.checkpoint, path, self.jobs, self.show_error)

        self.after_edits(save, NOT_SAVED)

    def _compare_subtrees(self, a: str, b: str) -> None:
        def compare() -> None:
            self.compare_wanted.emit(
                ComparisonInput.of(self.document, a), ComparisonInput.of(self.document, b)
            )

        self.after_edits(compare, NOT_COMPARED)


def _options_named_in(message: str) -> set[str]:
    options: set[str] = set()
    for remedy in remedies_in(message):
        own = remedy.options if isinstance(remedy, Command) else (remedy,)
        options.update(one.option for one in own)
    return options
