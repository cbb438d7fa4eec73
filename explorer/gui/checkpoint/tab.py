"""One open checkpoint: its header and its pages, kept in step with the document."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Protocol, cast

from PySide6.QtWidgets import QWidget

from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.run_names import run_name
from explorer.documents.loading import CheckpointContents, contents_of
from explorer.documents.states import DocumentState
from explorer.edits.edited import Edited
from explorer.gui import settings
from explorer.gui.checkpoint.command_tab import CommandTab
from explorer.gui.checkpoint.edits_bar import EditsBar
from explorer.gui.checkpoint.header import Header
from explorer.gui.checkpoint.health.monitor import HealthMonitor
from explorer.gui.checkpoint.pages import Page
from explorer.gui.checkpoint.tree.page import TensorsPage
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.tasks.watcher import FileWatcher
from explorer.gui.widgets import layouts
from explorer.gui.widgets.lazy_pages import LazyPages
from explorer.gui.widgets.tokens import MARGIN

if TYPE_CHECKING:
    from explorer.gui.checkpoint.files import FilesPage
    from explorer.gui.checkpoint.health.page import HealthPage
    from explorer.gui.checkpoint.optimizer.page import OptimizerPage

_HEALTH = tr("Health")


class _Filtered(Protocol):
    def set_filter(self, query: str) -> None: ...


class CheckpointTab(CommandTab):
    # What the header and the tree show. After an edit it follows a moment later.
    contents: CheckpointContents
    is_checkpoint = True

    def __init__(self, path: Location, jobs: JobsPanel) -> None:
        super().__init__(path, jobs)
        self._refreshed: CheckpointContents | None = None
        # What each page was last filtered by. A page catches up when it comes into view.
        self._queries: dict[int, str] = {}
        self._refreshing = Latest(self, self.show_error)
        self._watcher = FileWatcher(self)
        self.health_monitor = HealthMonitor(self)
        # In the order of `Page`.
        self.pages = LazyPages(
            tr("Pages"),
            [
                (tr("Tensors"), self._build_tensors),
                (tr("Optimizer"), self._build_optimizer),
                (_HEALTH, self._build_health),
                (tr("Files"), self._build_files),
            ],
        )
        self.edits = EditsBar(self)
        self.header = Header(self.pages.chips, self.edits, self.working)
        self.header.hide()
        self.pages.hide()
        banners = (self.banner, self.not_done, self.problem)
        layouts.column(self.header, *banners, (self.waiting, 1), (self.pages, 1), on=self, spacing=MARGIN)
        self.header.export_wanted.connect(self.export)
        self.pages.currentChanged.connect(self._turned)
        self.health_monitor.changed.connect(self._show_verdict)
        self.health_monitor.failed.connect(self.show_error)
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

    @property
    def files(self) -> FilesPage:
        return cast("FilesPage", self.pages.page(Page.FILES))

    def _build_tensors(self) -> QWidget:
        page = TensorsPage(self.contents)
        page.edit_wanted.connect(self.apply)
        page.save_tensor_wanted.connect(self._save_tensor)
        page.compare_wanted.connect(self._compare_subtrees)
        page.failed.connect(self.show_error)
        page.side.group_wanted.connect(self.show_group)
        page.side.action_wanted.connect(self._take_next_step)
        return page

    def _take_next_step(self, step: str) -> None:
        steps: dict[str, Callable[[], None]] = {
            "health": partial(self.turn_to, Page.HEALTH),
            "export": partial(self.export, weights_only=True),
            "fit": self.fit,
            "apply_lora": self.apply_lora,
            "merge": self.merge_into_base,
            "compare": self.choice_of_comparison_wanted.emit,
            "history": self.show_history,
        }
        steps[step]()

    def _build_optimizer(self) -> QWidget:
        from explorer.gui.checkpoint.optimizer.page import OptimizerPage

        assert self._shown is not None
        page = OptimizerPage(self._shown.edited, self.apply)
        page.failed.connect(self.show_error)
        page.path_wanted.connect(self.reveal)
        page.attach_wanted.connect(self.choose_attachment)
        return page

    def _build_health(self) -> QWidget:
        from explorer.gui.checkpoint.health.page import HealthPage

        page = HealthPage(self.health_monitor)
        page.path_wanted.connect(self.reveal)
        page.fix_wanted.connect(self._fix)
        return page

    def _build_files(self) -> QWidget:
        from explorer.gui.checkpoint.files import FilesPage

        assert self._shown is not None
        page = FilesPage(self._shown.loaded)
        page.failed.connect(self.show_error)
        return page

    def _page_in_view(self) -> QWidget:
        return self.pages.page(self.pages.currentIndex())

    def turn_to(self, page: Page) -> None:
        self.pages.setCurrentIndex(page)

    def _turned(self) -> None:
        self._filter_page()
        self.changed.emit()

    def set_filter(self, query: str) -> None:
        super().set_filter(query)
        if self.ready:
            self._filter_page()

    def _filter_page(self) -> None:
        number = self.pages.currentIndex()
        if self._queries.get(number, "") != self.query:
            self._queries[number] = self.query
            cast("_Filtered", self._page_in_view()).set_filter(self.query)

    def reveal(self, path: str) -> None:
        self.turn_to(Page.TENSORS)
        self.tensors.reveal(path)

    def show_group(self, optimizer: str, number: int) -> None:
        self.turn_to(Page.OPTIMIZER)
        self.optimizer.show_group(optimizer, number)

    # Showing a state

    def _show(self, state: DocumentState, earlier: DocumentState | None) -> None:
        refreshed = self._refreshed
        self._refreshed = None
        if earlier is None or state.loaded is not earlier.loaded:
            self._show_file(state, earlier)
        elif state.edited is not earlier.edited:
            self._show_edited(state.edited)
        elif refreshed is not None:
            memory.release(self.contents)
            self._take_contents(refreshed)
            self.tensors.show_contents(refreshed)

    def _show_file(self, state: DocumentState, earlier: DocumentState | None) -> None:
        if earlier:
            memory.release(self.contents)
            memory.expect_freed(earlier.edited.original)
        self._refreshing.cancel()
        self._take_contents(state.first_contents)
        self._queries = {}
        self.pages.start_afresh()
        self.health_monitor.follow(state.edited.checkpoint, self.tensors.statistics_cache)
        self._show_problems(state)
        self._watcher.watch(state.edited.original)
        self.waiting.hide()
        self.header.show()
        self.pages.show()
        path = state.loaded.path
        self.ready = True
        self.name = state.loaded.title
        self.description = str(path)
        settings.add_recent(path)
        if self.contents.checkpoint is not state.edited.checkpoint:
            self._refresh_contents(state.edited)
        self.changed.emit()
        self._filter_page()
        self.setFocusProxy(self.tensors)
        if self.isVisible():
            self.setFocus()

    def _show_edited(self, edited: Edited) -> None:
        if self.pages.is_built(Page.OPTIMIZER):
            self.optimizer.show_edited(edited)
        self.health_monitor.follow(edited.checkpoint, self.tensors.statistics_cache)
        self._refresh_contents(edited)

    def _paths_with_nan(self) -> set[str]:
        return self.tensors.statistics_cache.paths_with_nan()

    def _take_contents(self, contents: CheckpointContents) -> None:
        self.contents, summary = contents, contents.summary
        self.header.show_checkpoint(run_name(self.path), contents.facts, summary)
        chip = self.pages.chips.chips[Page.OPTIMIZER]
        chip.show_text(chip.text(), "" if summary.phrases.optimizers else "muted")

    def _refresh_contents(self, edited: Edited) -> None:
        unchanged = self.contents.settings

        def work(progress: Progress) -> CheckpointContents:
            return contents_of(edited.checkpoint, unchanged, edited.original)

        def show(refreshed: CheckpointContents) -> None:
            self._refreshed = refreshed
            self._catch_up()

        self._refreshing.start(work, show)

    def _show_verdict(self) -> None:
        verdict, chip = self.health_monitor.verdict, self.pages.chips.chips[Page.HEALTH]
        chip.show_text(f"{_HEALTH} {verdict.badge}".strip(), "" if verdict.tone == "muted" else verdict.tone)
        chip.setToolTip(verdict.figure)
        chip.setAccessibleDescription(verdict.figure)
        self.tensors.side.show_health(verdict)
