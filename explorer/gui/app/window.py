"""The main window: it puts the tabs, the commands and the jobs together, takes drops and asks at quitting."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize
from PySide6.QtGui import QCloseEvent, QDropEvent, QShowEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QWidget

from explorer.core import text
from explorer.core.messages import tr, tr_count
from explorer.desktop.file_types import TITLE
from explorer.gui import settings
from explorer.gui.app.commands import Commands
from explorer.gui.app.tabs import OpenTabs, title_of
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.tab import Tab
from explorer.gui.widgets import dialogs, layouts
from explorer.gui.widgets.drops import DropTarget, dropped_locations
from explorer.gui.widgets.tokens import MARGIN, TIGHT

if TYPE_CHECKING:
    from explorer.gui.app.drop_offer import DropOffer
    from explorer.gui.app.welcome import Welcome

_FIRST_SIZE = QSize(1280, 800)
# Room for the title bar and borders on a small screen.
_FRAME = QSize(8, 36)


class MainWindow(DropTarget, QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self._losses_accepted = False
        self.jobs = JobsPanel()
        self.tabs = OpenTabs(self.jobs)
        self.commands = Commands(self, self.tabs, self._reopened)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.tabs)
        content = QWidget()
        self._column = layouts.column((self._stack, 1), self.jobs, on=content)
        self._column.setContentsMargins(MARGIN, TIGHT, MARGIN, MARGIN)
        self.setCentralWidget(content)
        self.tabs.changed.connect(self._follow_tabs)
        if not self.restoreGeometry(settings.geometry()):
            self.resize((self.screen().availableSize() - _FRAME).boundedTo(_FIRST_SIZE))
        self._follow_tabs()

    @property
    def tab(self) -> Tab | None:
        return self.tabs.current

    @cached_property
    def welcome(self) -> "Welcome":
        """A window that starts with a file does not wait for it."""
        from explorer.gui.app.welcome import Welcome

        commands = self.commands
        welcome = Welcome(commands.open, commands.open_folder, commands.open_url, commands.manual)
        welcome.open_wanted.connect(self.tabs.open)
        self._stack.addWidget(welcome)
        return welcome

    @cached_property
    def drop_offer(self) -> "DropOffer":
        from explorer.gui.app.drop_offer import DropOffer

        offer = DropOffer(self.tabs)
        self._column.insertWidget(1, offer)
        return offer

    def showEvent(self, event: QShowEvent) -> None:
        self._show_tabs_or_welcome()

    def _show_tabs_or_welcome(self) -> None:
        self._stack.setCurrentWidget(self.tabs if self.tabs.count() else self.welcome)

    def _follow_tabs(self) -> None:
        tab = self.tab
        if self.isVisible():
            self._show_tabs_or_welcome()
        if tab and tab.ready:
            # Qt would take [*] in a name for its own modified mark.
            name = title_of(tab, tab.name).replace("[*]", "[*][*]")
            self.setWindowTitle(f"{name} – {TITLE}")
        else:
            self.setWindowTitle(TITLE)
        self.commands.follow(tab)

    def closeEvent(self, event: QCloseEvent) -> None:
        losses = self._losses()
        if losses and not self._losses_accepted:
            event.ignore()
            dialogs.ask(self, tr("Quit now?"), (tr("Quit"), self._quit_anyway), detail="\n".join(losses))
            return
        settings.remember_geometry(self.saveGeometry())
        self.jobs.queue.close()

    def _losses(self) -> list[str]:
        """What quitting would lose."""
        losses = []
        if unsaved := [tab.name for tab in self.tabs.all() if tab.unsaved]:
            losses.append(tr("Edits to {names} are not saved.", names=text.some(unsaved)))
        if running := len(self.jobs.queue.unfinished):
            losses.append(
                tr_count(
                    "{count:,} job has not finished, and will be cancelled.",
                    "{count:,} jobs have not finished, and will be cancelled.",
                    running,
                )
            )
        return losses

    def _reopened(self) -> list[Path] | None:
        if self._losses():
            return None
        return [tab.path for tab in self.tabs.checkpoint_tabs() if isinstance(tab.path, Path)]

    def _quit_anyway(self) -> None:
        self._losses_accepted = True
        self.close()

    def dropEvent(self, event: QDropEvent) -> None:
        self.drop_offer.take(dropped_locations(event.mimeData()))
