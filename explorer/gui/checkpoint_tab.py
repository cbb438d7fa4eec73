"""One open checkpoint: its header and pages, and the edits, saves and exports that start there."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Signal
from PySide6.QtGui import QUndoStack
from PySide6.QtWidgets import QLineEdit, QTabWidget, QWidget

from explorer.core import text
from explorer.core.errors import CheckpointError, ChoiceNeeded, Refused, SourceChanged, WouldNotHold
from explorer.core.paths import Location
from explorer.gui import dialogs, settings, widgets
from explorer.gui.background import Latest
from explorer.gui.document import Document
from explorer.gui.header import Header
from explorer.gui.jobs import JobsPanel
from explorer.gui.loading import Loaded, Loading, View, load, view_of
from explorer.gui.running import RunningBar
from explorer.gui.tab import Side, Tab
from explorer.gui.tree.page import TensorsPage
from explorer.gui.watcher import FileWatcher
from explorer.output.presets import CLEAN_WEIGHTS, SAME_ON_CPU
from explorer.training.edits.draft import ChooseSchedulers, Edit
from explorer.training.lost import whole_weights

if TYPE_CHECKING:
    from explorer.analysis.health.findings import Fix
    from explorer.gui.export.dialog import ExportDialog
    from explorer.gui.health import HealthPage
    from explorer.gui.optimizer.page import OptimizerPage

TENSORS, OPTIMIZER, HEALTH = range(3)


class CheckpointTab(Tab):
    path: Location
    compare_wanted = Signal(Side, Side)
    history_wanted = Signal(Path)

    def __init__(self, path: Location, jobs: JobsPanel, loading: Loading | None = None) -> None:
        super().__init__()
        self.path, self.name, self.description, self.jobs = path, path.name, str(path), jobs
        self.attached: tuple[Location, ...] = ()
        self.document: Document | None = None
        self.banner = widgets.Banner()
        self.header = Header()
        self.pages = QTabWidget(documentMode=True)
        self._loading, self._refreshing = Latest(self, self._not_opened), Latest(self, self.show_error)
        self.opening = RunningBar(self._loading, f"Opening {text.printable(path.name)}", self.reload)
        self._waiting = widgets.panel(None, widgets.row(None, (self.opening, 3), None), None)
        self._watcher = FileWatcher(self)
        self._body = widgets.panel(self.header, (self.pages, 1))
        self._body.hide()
        widgets.column(self.banner, (self._waiting, 1), (self._body, 1), on=self, margin=6)
        self._made: dict[int, Any] = {}
        self.header.export_wanted.connect(self.export)
        self.pages.currentChanged.connect(self._turn_to)
        self._watcher.changed.connect(self._offer_reload)
        if loading:
            self._loading.follow(loading.future, self._show, loading.progress)
            self.opening.watch()
        else:
            self.reload()

    @property
    def modified(self) -> bool:
        return bool(self.document and self.document.modified)

    @property
    def undo_stack(self) -> QUndoStack | None:
        return self.document.undo_stack if self.document else None

    @property
    def optimizer(self) -> OptimizerPage:
        page: OptimizerPage = self._page(OPTIMIZER)
        return page

    @property
    def health(self) -> HealthPage:
        page: HealthPage = self._page(HEALTH)
        return page

    def reload(self, keep_edits: bool = True) -> None:
        path, attached = self.path, self.attached
        dropped = len(self.document.steps) if self.document and not keep_edits else 0
        self._loading.start(partial(load, path, attached), partial(self._show, dropped=dropped))
        self.opening.watch()

    def attach(self, path: Path) -> None:
        before, self.attached = self.attached, (path,)
        if (
            self.modified
            and dialogs.ask(self, "Attaching a file discards the unsaved edits.", ["Attach"]) is None
        ):
            self.attached = before
        else:
            self.reload(keep_edits=False)

    def _not_opened(self, error: CheckpointError) -> None:
        self.attached = ()
        self.banner.tell(str(error), "error", widgets.button("Try again", self.reload))

    def _show(self, loaded: Loaded, dropped: int = 0) -> None:
        """All but the first `dropped` steps carry over, those made while the file was loading too."""
        steps = self.document.steps[dropped:] if self.document else ()
        document = Document(loaded.view.checkpoint, self)
        try:
            for step in steps:
                document.apply(*step)
        except CheckpointError as error:
            message = (
                f"The file as it is now does not take your edits, so the earlier version stays open. {error}"
            )
            self.banner.tell(
                message, "error", widgets.button("Reload without them", lambda: self.reload(keep_edits=False))
            )
            return
        page = max(self.pages.currentIndex(), TENSORS)
        self._replace_document(document, loaded.view)
        self.pages.setCurrentIndex(page)
        salvage = (
            [widgets.button("Export what is whole…", self.salvage)] if document.original.cut_short else []
        )
        self.banner.tell(text.printable(" ".join(loaded.problems)), "warning", *salvage)
        self._watcher.watch(document.original)
        self._waiting.hide()
        self._body.show()
        self.ready, self.name, self.description = True, self.path.name, str(self.path)
        settings.add_recent(self.path)
        if steps:
            self._edited()
        self.changed.emit()
        if self.query:
            self.set_filter(self.query)
        self.setFocusProxy(self.tensors)
        if self.isVisible():
            self.setFocus()

    def _replace_document(self, document: Document, view: View) -> None:
        self._refreshing.cancel()
        self.pages.blockSignals(True)
        for old in (self.document, *(self.pages.widget(number) for number in range(self.pages.count()))):
            if old:
                old.deleteLater()
        self.pages.clear()
        self.document, self.view = document, view
        document.changed.connect(self._edited)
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
        self.pages.addTab(widgets.panel(), "Optimizer")
        self.pages.addTab(widgets.panel(), "Health")
        self.pages.blockSignals(False)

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
        from explorer.gui.optimizer.page import OptimizerPage

        assert self.document is not None
        page = OptimizerPage(self.document, self.apply)
        page.path_wanted.connect(self.reveal)
        page.attach_wanted.connect(self.choose_attachment)
        page.save_wanted.connect(self.save_as)
        return page

    def _health_page(self) -> QWidget:
        from explorer.gui.health import HealthPage

        assert self.document is not None
        page = HealthPage(self.document, self.tensors.figures)
        page.path_wanted.connect(self.reveal)
        page.fix_wanted.connect(self._fix)
        page.failed.connect(self.show_error)
        return page

    def _fix(self, fix: Fix) -> None:
        from explorer.training.edits.state import ResetMomentum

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

    @property
    def side(self) -> Side:
        """For a comparison: the file that was opened, with its edits."""
        return Side(self.path, self.document.named if self.document and self.modified else None)

    def _compare_subtrees(self, a: str, b: str) -> None:
        self.compare_wanted.emit(*(Side(self.path, self.view.checkpoint, pick) for pick in (a, b)))

    def _edited(self) -> None:
        assert self.document is not None
        checkpoint = self.document.checkpoint
        self._refreshing.start(lambda progress: view_of(checkpoint), self._show_view)
        self.changed.emit()

    def _show_view(self, view: View) -> None:
        self.view = view
        self.header.show_summary(view.summary)
        self.tensors.show_view(view)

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

    def _offer_reload(self, change: str) -> None:
        message = text.printable(change) + " Reloading keeps your edits." * self.modified
        self.banner.tell(message, "warning", widgets.button("Reload", self.reload))

    def show_error(self, error: CheckpointError, banner: widgets.Banner | None = None) -> None:
        if isinstance(error, SourceChanged):
            self._offer_reload(f"{self.name} has changed since it was opened.")
        elif isinstance(error, WouldNotHold):
            show = partial(dialogs.show_text, self, "This edit would not hold", error.reason, error.code)
            (banner or self.banner).tell(
                f"Not applied. {error.reason}", "error", widgets.button("Show the code that does it", show)
            )
        else:
            (banner or self.banner).tell(
                str(error), "error", widgets.button("Dismiss", (banner or self.banner).hide)
            )

    def apply(self, *edits: Edit, banner: widgets.Banner | None = None) -> bool:
        """A refusal is shown in `banner`, where the edit was made."""
        assert self.document is not None
        self.banner.hide()
        try:
            self.document.apply(*edits)
        except CheckpointError as error:
            if not isinstance(error, ChoiceNeeded) or error.setting != "scheduler":
                self.show_error(error, banner)
                return False
            paths = [str(path) for path in error.options]
            answer = dialogs.ask(self, error.question, paths)
            return answer is not None and self.apply(
                ChooseSchedulers((paths[answer],), getattr(edits[0], "optimizer", None)),
                *edits,
                banner=banner,
            )
        return True

    def save_as(self, then: Callable[[], Any] | None = None) -> None:
        from explorer.gui.export.actions import save_edits

        assert self.document is not None
        saved = self.document.steps

        def continue_with(path: Path, whole: bool) -> None:
            """The tab goes on with the saved file, unless it was edited again meanwhile."""
            if self.document and self.document.steps == saved:
                others = [part.path for part in self.document.checkpoint.parts.values()]
                self.path, self.attached = (
                    path,
                    () if whole else tuple(other for other in others if other != replaced),
                )
                self.document.mark_saved()
                self.reload(keep_edits=False)
                if then:
                    then()

        replaced = save_edits(self, self.document, self.jobs, continue_with, self.show_error)

    def salvage(self) -> None:
        preset = CLEAN_WEIGHTS if whole_weights(self.view.checkpoint) else SAME_ON_CPU
        self.export(preset.name).details.salvage.setChecked(True)

    def export(self, preset: str | None = None) -> ExportDialog:
        from explorer.gui.export.dialog import ExportDialog

        assert self.document is not None
        dialog = ExportDialog(self, self.document.named, self.jobs, preset, edited=self.modified)
        dialog.open()
        return dialog

    def _save_tensor(self, path: str) -> None:
        from explorer.gui.export.actions import save_tensor

        assert self.document is not None
        save_tensor(self, self.document.checkpoint, path, self.jobs, self.show_error)
