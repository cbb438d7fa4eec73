"""One open checkpoint: its header and pages, and the exports and comparisons that start there."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.paths import Location
from explorer.documents.loading import Loading, View, view_of
from explorer.documents.states import State
from explorer.edits.apply import Edited
from explorer.gui import settings
from explorer.gui.checkpoint.document_tab import DocumentTab
from explorer.gui.checkpoint.header import Header
from explorer.gui.checkpoint.tree.page import TensorsPage
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.tasks.watcher import FileWatcher
from explorer.gui.widgets import controls, dialogs
from explorer.gui.widgets.jobs import JobsPanel
from explorer.gui.widgets.tab import Side, expect_freed
from explorer.output.presets import CLEAN_WEIGHTS, SAME_ON_CPU
from explorer.training.lost import whole_weights

if TYPE_CHECKING:
    from explorer.analysis.health.findings import Fix
    from explorer.gui.checkpoint.health import HealthPage
    from explorer.gui.checkpoint.optimizer.page import OptimizerPage

TENSORS, OPTIMIZER, HEALTH = range(3)


class CheckpointTab(DocumentTab):
    view: View
    tensors: TensorsPage
    compare_wanted = Signal(Side, Side)
    history_wanted = Signal(Path)

    def __init__(self, path: Location, jobs: JobsPanel, loading: Loading | None = None) -> None:
        super().__init__(path, jobs)
        self._new_view: View | None = None
        self.header = Header()
        self._refreshing = Latest(self, self.show_error)
        self._waiting = controls.panel(None, controls.row(None, (self.opening, 3), None), None)
        self._watcher = FileWatcher(self)
        self._body = controls.panel(self.header, (self.pages, 1))
        self._body.hide()
        banners = (self.banner, self.not_done, self.problem)
        controls.column(*banners, (self._waiting, 1), (self._body, 1), on=self, margin=6)
        self._made: dict[int, Any] = {}
        self.header.export_wanted.connect(self.export)
        self.pages.currentChanged.connect(self._turn_to)
        self._watcher.changed.connect(self._offer_reload)
        self._begin(loading)

    @property
    def busy(self) -> bool:
        """Whether the pages are about to change."""
        waiting = self._retry.isActive() and not self._occupied
        return bool(waiting or self._refreshing.progress or (self.document and self.document.progress))

    @property
    def optimizer(self) -> OptimizerPage:
        page: OptimizerPage = self._page(OPTIMIZER)
        return page

    @property
    def health(self) -> HealthPage:
        page: HealthPage = self._page(HEALTH)
        return page

    def _show(self, state: State, earlier: State | None) -> None:
        view, self._new_view = self._new_view, None
        if earlier is None or state.loaded is not earlier.loaded:
            self._show_file(state, earlier)
        elif state.edited is not earlier.edited:
            self._show_edited(state.edited)
        elif view is not None:
            memory.release(self.view)
            self.view = view
            self.header.show_summary(view.summary)
            self.tensors.show_view(view)

    def _show_file(self, state: State, earlier: State | None) -> None:
        loaded, original = state.loaded, state.edited.original
        if earlier:
            memory.release(self.view)
            expect_freed(earlier.edited.original)
        page = max(self.pages.currentIndex(), TENSORS)
        self._replace_pages(state.first_view)
        self.pages.setCurrentIndex(page)
        salvage = [controls.button("Export what is whole…", self.salvage)] if original.cut_short else []
        self.banner.tell(text.printable(" ".join(loaded.problems)), "warning", *salvage)
        self._watcher.watch(original)
        self._waiting.hide()
        self._body.show()
        self.path = loaded.path
        self.ready, self.name, self.description = True, self.path.name, str(self.path)
        settings.add_recent(self.path)
        if self.view.checkpoint is not state.edited.checkpoint:
            self._refresh_view(state.edited)
        self.changed.emit()
        if self.query:
            self.tensors.set_filter(self.query)
        self.setFocusProxy(self.tensors)
        if self.isVisible():
            self.setFocus()

    def _replace_pages(self, view: View) -> None:
        self._refreshing.cancel()
        self.pages.blockSignals(True)
        while old := self.pages.widget(0):
            self.pages.removeTab(0)
            memory.discard(old)
        self.view = view
        self.header.show_summary(view.summary)
        self.tensors = TensorsPage(view)
        self.tensors.edit_wanted.connect(self.apply)
        self.tensors.save_tensor_wanted.connect(self._save_tensor)
        self.tensors.compare_wanted.connect(self._compare_subtrees)
        self.tensors.inspector.group_wanted.connect(self.show_group)
        for signal in (self.tensors.failed, self.tensors.inspector.failed):
            signal.connect(self.show_error)
        self._made = {TENSORS: self.tensors}
        self.pages.addTab(self.tensors, "Tensors")
        self.pages.addTab(controls.panel(), "Optimizer")
        self.pages.addTab(controls.panel(), "Health")
        self.pages.blockSignals(False)

    def _show_edited(self, edited: Edited) -> None:
        if OPTIMIZER in self._made:
            self.optimizer.show_edited(edited)
        if HEALTH in self._made:
            self.health.show_checkpoint(edited.checkpoint)
        self._refresh_view(edited)

    def _refresh_view(self, edited: Edited) -> None:
        def show(view: View) -> None:
            self._new_view = view
            self._catch_up()

        self._refreshing.start(lambda progress: view_of(edited.checkpoint), show)

    def _turn_to(self, number: int) -> None:
        page = self._page(number)
        if not self.pages.tabBar().hasFocus() and not isinstance(self.window().focusWidget(), QLineEdit):
            page.setFocus()

    def _page(self, number: int) -> Any:
        """A page is built when it is first looked at."""
        if number not in self._made:
            self._made[number] = page = self._optimizer_page() if number == OPTIMIZER else self._health_page()
            holder = self.pages.widget(number)
            layout = holder.layout() if holder else None
            assert layout is not None
            layout.addWidget(page)
            page.show()
        return self._made[number]

    def _optimizer_page(self) -> QWidget:
        from explorer.gui.checkpoint.optimizer.page import OptimizerPage

        assert self._shown is not None
        page = OptimizerPage(self._shown.edited, self.apply)
        page.failed.connect(self.show_error)
        page.path_wanted.connect(self.reveal)
        page.attach_wanted.connect(self.choose_attachment)
        page.save_wanted.connect(self.save_as)
        return page

    def _health_page(self) -> QWidget:
        from explorer.gui.checkpoint.health import HealthPage

        assert self._shown is not None
        page = HealthPage(self._shown.edited.checkpoint, self.tensors.figures)
        page.path_wanted.connect(self.reveal)
        page.fix_wanted.connect(self._fix)
        page.failed.connect(self.show_error)
        return page

    def _fix(self, fix: Fix) -> None:
        from explorer.edits.state import ResetMomentum

        if fix.action == "salvage":
            self.salvage()
        elif fix.action in ("clean", "cpu"):
            self.export((CLEAN_WEIGHTS if fix.action == "clean" else SAME_ON_CPU).name)
        elif fix.action == "reset":
            self.apply(ResetMomentum(fix.parameter, fix.optimizer))
        else:
            self.show_history()

    def show_history(self) -> None:
        from explorer.analysis.history.listing import run_folder_of

        if isinstance(self.path, Path):
            self.history_wanted.emit(run_folder_of(self.path))
        else:
            self.show_error(Refused("A run's history is read from a local folder, not from a URL."))

    def _compare_subtrees(self, a: str, b: str) -> None:
        def compare() -> None:
            assert self.document is not None
            self.compare_wanted.emit(Side.of(self.document, a), Side.of(self.document, b))

        self.after_edits(compare, "Nothing was compared")

    def set_filter(self, query: str) -> None:
        super().set_filter(query)
        if self.ready:
            self.pages.setCurrentIndex(TENSORS)
            self.tensors.set_filter(query)

    def reveal(self, path: str) -> None:
        self.pages.setCurrentIndex(TENSORS)
        self.tensors.reveal(path)

    def show_group(self, optimizer: str, number: int) -> None:
        self.pages.setCurrentIndex(OPTIMIZER)
        self.optimizer.show_group(optimizer, number)

    def choose_attachment(self) -> None:
        if path := dialogs.choose_file(self, "Attach the other half"):
            self.attach(path)

    def salvage(self) -> None:
        preset = CLEAN_WEIGHTS if whole_weights(self.view.checkpoint) else SAME_ON_CPU
        self.export(preset.name, salvage=True)

    def export(self, preset: str | None = None, salvage: bool = False) -> None:
        from explorer.gui.export.dialog import ExportDialog

        def open_dialog() -> None:
            assert self.document is not None
            dialog = ExportDialog(self, self.document.state, self.jobs, preset)
            dialog.details.salvage.setChecked(salvage)
            dialog.open()

        self.after_edits(open_dialog, "Nothing was exported")

    def _save_tensor(self, path: str) -> None:
        from explorer.gui.export.actions import save_tensor

        def save() -> None:
            assert self.document is not None
            save_tensor(self, self.document.checkpoint, path, self.jobs, self.show_error)

        self.after_edits(save, "Nothing was saved")
