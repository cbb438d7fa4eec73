"""The main window: its tabs, and opening and closing them."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QByteArray, QMimeData, QSettings, QSize
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QTabWidget

from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.paths import Location, as_location
from explorer.core.urls import is_url
from explorer.desktop.file_types import TITLE
from explorer.documents.loading import Loading
from explorer.documents.rows import natural
from explorer.gui import settings
from explorer.gui.app.commands import Commands
from explorer.gui.app.welcome import Welcome
from explorer.gui.checkpoint.tab import CheckpointTab
from explorer.gui.tasks.background import wait_for
from explorer.gui.widgets import controls, dialogs, fields
from explorer.gui.widgets.jobs import JobsPanel
from explorer.gui.widgets.tab import Side, Tab
from explorer.storage.locations import is_folder

# Room for the title bar and borders on a small screen.
_FRAME = QSize(8, 36)


def _locations(dropped: QMimeData) -> list[Location]:
    found: list[Location] = []
    for url in dropped.urls():
        if url.isLocalFile():
            found.append(Path(url.toLocalFile()))
        elif is_url(spelled := bytes(url.toEncoded().data()).decode()):
            with suppress(CheckpointError):
                found.append(as_location(spelled))
    return found


def _run_folder(location: Location) -> Path | None:
    if not (isinstance(location, Path) and is_folder(location)):
        return None
    from explorer.analysis.history.listing import is_run

    return location if wait_for(lambda: is_run(location)) else None


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.tabs = QTabWidget(documentMode=True, tabsClosable=True, movable=True)
        self.jobs = JobsPanel()
        self.welcome = Welcome()
        self._stack = QStackedWidget()
        self._stack.addWidget(self.welcome)
        self._stack.addWidget(self.tabs)
        self.setCentralWidget(controls.panel((self._stack, 1), self.jobs))
        self.commands = Commands(self)
        self.welcome.browse_wanted.connect(self.browse)
        self.welcome.open_wanted.connect(self.open)
        self.tabs.currentChanged.connect(self._follow_tabs)
        self.tabs.tabCloseRequested.connect(lambda number: self.close_tab(self.all_tabs()[number]))
        saved = QSettings().value("geometry")
        if not (isinstance(saved, QByteArray) and self.restoreGeometry(saved)):
            self.resize((self.screen().availableSize() - _FRAME).boundedTo(QSize(1280, 800)))
        self._follow_tabs()

    def all_tabs(self) -> list[Tab]:
        return [
            tab for number in range(self.tabs.count()) if isinstance(tab := self.tabs.widget(number), Tab)
        ]

    @property
    def tab(self) -> Tab | None:
        tab = self.tabs.currentWidget()
        return tab if isinstance(tab, Tab) else None

    def browse(self) -> None:
        for path in dialogs.choose_files(self, "Open checkpoints"):
            self.open(path)

    def browse_folder(self) -> None:
        if path := dialogs.choose_folder(self, "Open a folder"):
            self.open(path)

    def ask_for_url(self) -> None:
        if location := dialogs.choose_url(self):
            self.open(location)

    def open(self, path: Location, loading: Loading | None = None) -> Tab:
        path = path.absolute()
        if folder := _run_folder(path):
            return self.open_run(folder)
        if (known := self._showing(path, history=False)) is not None:
            return known
        tab = CheckpointTab(path, self.jobs, loading)
        tab.compare_wanted.connect(self.compare)
        tab.history_wanted.connect(self.open_run)
        return self._add(tab)

    def open_run(self, folder: Path) -> Tab:
        from explorer.gui.history.tab import HistoryTab

        if (known := self._showing(folder, history=True)) is not None:
            return known
        tab = HistoryTab(folder)
        tab.open_wanted.connect(self.open)
        tab.compare_wanted.connect(self.compare)
        return self._add(tab)

    def _showing(self, path: Location, history: bool) -> Tab | None:
        """Brings the tab that has `path` to the front, if there is one."""
        for tab in self.all_tabs():
            if tab.path == path and isinstance(tab, CheckpointTab) != history:
                self.tabs.setCurrentWidget(tab)
                return tab
        return None

    def compare(self, a: Side, b: Side) -> Tab:
        from explorer.gui.compare.tab import CompareTab

        return self._add(CompareTab(a, b))

    def choose_comparison(self) -> None:
        from explorer.gui.compare.chooser import choose_sides

        tabs = [tab for tab in self.all_tabs() if isinstance(tab, CheckpointTab)]
        if unsettled := next((tab for tab in tabs if tab.editing), None):
            unsettled.after_edits(self.choose_comparison, "Nothing was compared")
        elif sides := choose_sides(self, tabs, self.tab):
            self.compare(*sides)

    def _add(self, tab: Tab) -> Tab:
        tab.changed.connect(self._follow_tabs)
        self.tabs.setCurrentIndex(self.tabs.addTab(tab, ""))
        self._follow_tabs()
        tab.setFocus()
        return tab

    def _follow_tabs(self) -> None:
        self._stack.setCurrentWidget(self.tabs if self.tabs.count() else self.welcome)
        for number, tab in enumerate(self.all_tabs()):
            self.tabs.setTabText(number, controls.literal(text.printable(tab.name)) + " •" * tab.modified)
            self.tabs.setTabToolTip(number, controls.tip(tab.description))
            tab.check_sides()
        current = self.tab
        # Qt would take [*] in a name for its own modified mark.
        name = (
            text.printable(current.name).replace("[*]", "[*][*]") + " •" * current.modified
            if current and current.ready
            else ""
        )
        self.setWindowTitle(f"{name} – {TITLE}" if name else TITLE)
        self.commands.follow(current)

    def close_tab(self, tab: Tab) -> None:
        if isinstance(tab, CheckpointTab) and tab.unsaved:
            answer = dialogs.ask(tab, f"{tab.name} has unsaved edits.", ["Save As…", "Discard"])
            if answer == 0:
                tab.save_as(then=lambda: self.close_tab(tab))
            if answer != 1:
                return
        self.remove_tab(tab)

    def remove_tab(self, tab: Tab) -> None:
        """Without asking."""
        fields.revert_typed(tab)
        self.tabs.removeTab(self.tabs.indexOf(tab))
        tab.dispose()

    def closeEvent(self, event: QCloseEvent) -> None:
        unsaved, running = (
            [tab.name for tab in self.all_tabs() if tab.unsaved],
            len(self.jobs.queue.unfinished),
        )
        losses = []
        if unsaved:
            losses.append(f"Edits to {text.some(unsaved)} are not saved.")
        if running:
            losses.append(
                f"{text.counted(running, 'job has', 'jobs have')} not finished, and will be cancelled."
            )
        if losses and dialogs.ask(self, "Quit now?", ["Quit"], "\n".join(losses)) is None:
            event.ignore()
            return
        settings.remember("geometry", self.saveGeometry())
        QSettings().sync()
        self.jobs.queue.close()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _locations(event.mimeData()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = _locations(event.mimeData())
        for path in paths:
            self.open(path)
        if len(paths) == 2 and not any(map(_run_folder, paths)):
            self.compare(*(Side(path) for path in sorted(paths, key=lambda path: natural(str(path)))))
