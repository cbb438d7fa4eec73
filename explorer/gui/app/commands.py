"""The menus, the toolbar and their shortcuts."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, QSize, Qt, qVersion
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QLineEdit, QMenu, QMessageBox, QSizePolicy, QWidget

from explorer import __version__
from explorer.core.resources import resource
from explorer.core.text import printable
from explorer.gui import settings
from explorer.gui.app.welcome import SAMPLES
from explorer.gui.checkpoint.tab import CheckpointTab
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, dialogs, theme
from explorer.gui.widgets.tab import Tab

if TYPE_CHECKING:
    from explorer.gui.app.window import MainWindow

Keys = QKeySequence.StandardKey


class Commands(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._icons: dict[QAction, str] = {}
        self._need_tab: list[QAction] = []
        self._need_checkpoint: list[QAction] = []
        self.filter = controls.configured(
            QLineEdit(),
            placeholderText="Filter keys   Ctrl+F",
            clearButtonEnabled=True,
            accessibleName="Filter keys",
        )
        self.filter.setFixedWidth(280)
        self.filter.textEdited.connect(lambda query: window.tab.set_filter(query) if window.tab else None)
        bar = window.menuBar()
        self._file_menu(bar.addMenu("&File"))
        self._edit_menu(bar.addMenu("&Edit"))
        self._view_menu(bar.addMenu("&View"))
        self._tools_menu(bar.addMenu("&Tools"))
        self._help_menu(bar.addMenu("&Help"))
        self._toolbar()
        self._tint_icons()
        theme.current.changed.connect(self._tint_icons)

    def follow(self, tab: Tab | None) -> None:
        for action in self._need_tab:
            action.setEnabled(tab is not None)
        for action in self._need_checkpoint:
            action.setEnabled(isinstance(tab, CheckpointTab) and tab.ready)
        self.filter.setEnabled(tab is not None)
        if self.filter.text() != (query := tab.query if tab else ""):
            self.filter.setText(query)
        document = tab.document if isinstance(tab, CheckpointTab) else None
        state = document.state if document else None
        for action, title, steps in (
            (self.undo, "&Undo", state.steps if state else ()),
            (self.redo, "&Redo", state.undone if state else ()),
        ):
            label = controls.literal(printable(steps[-1].edits[-1].label)[:60]) if steps else ""
            action.setText(f"{title} {label}".strip())
            action.setEnabled(bool(steps) or bool(document and document.editing))

    def _on_tab(
        self,
        menu: QMenu,
        title: str,
        run: Callable[[Any], Any],
        keys: Keys | str = "",
        checkpoint: bool = True,
    ) -> QAction:
        made = controls.action(menu, title, lambda: run(self._window.tab), keys)
        (self._need_checkpoint if checkpoint else self._need_tab).append(made)
        return made

    def _file_menu(self, menu: QMenu) -> None:
        window = self._window
        self.open = controls.action(menu, "&Open…", window.browse, Keys.Open)
        controls.action(menu, "Open &Folder…", window.browse_folder, "Ctrl+Shift+O")
        controls.action(menu, "Open &URL…", window.ask_for_url, "Ctrl+U")
        recent = menu.addMenu("Open &Recent")
        recent.aboutToShow.connect(lambda: self._list_recent(recent))
        self._on_tab(menu, "A&ttach the Other Half…", CheckpointTab.choose_attachment)
        self._on_tab(menu, "Re&load", lambda tab: tab.reload(), "F5", checkpoint=False)
        menu.addSeparator()
        self.save = self._on_tab(menu, "Save &As…", CheckpointTab.save_as)
        self.save.setShortcuts([QKeySequence("Ctrl+S"), QKeySequence("Ctrl+Shift+S")])
        self.export = self._on_tab(menu, "&Export…", CheckpointTab.export, "Ctrl+E")
        menu.addSeparator()
        self._on_tab(menu, "&Close Tab", window.close_tab, "Ctrl+W", checkpoint=False)
        controls.action(menu, "&Quit", window.close, "Ctrl+Q")

    def _list_recent(self, menu: QMenu) -> None:
        menu.clear()
        for path in settings.recent_files():
            controls.action(menu, controls.literal(printable(str(path))), partial(self._window.open, path))
        menu.addSeparator()
        controls.action(menu, "Clear List", lambda: settings.remember("recent", []))

    def _edit_menu(self, menu: QMenu) -> None:
        self.undo = self._on_tab(menu, "&Undo", CheckpointTab.undo, Keys.Undo)
        self.redo = self._on_tab(menu, "&Redo", CheckpointTab.redo)
        self.redo.setShortcuts([QKeySequence("Ctrl+Shift+Z"), QKeySequence("Ctrl+Y")])
        menu.addSeparator()
        self._on_tab(menu, "&Filter Keys", self._focus_filter, Keys.Find, checkpoint=False)

    def _focus_filter(self, tab: Tab) -> None:
        self.filter.setFocus()
        self.filter.selectAll()

    def _view_menu(self, menu: QMenu) -> None:
        for number, page in enumerate(("&Tensors", "&Optimizer", "&Health")):
            self._on_tab(menu, page, partial(_show_page, number), f"Ctrl+{number + 1}")
        menu.addSeparator()
        self._on_tab(menu, "Flat &List", lambda tab: tab.tensors.flat.toggle(), "Ctrl+L")
        self._on_tab(menu, "&Statistics Columns", lambda tab: tab.tensors.statistics.toggle(), "Ctrl+T")
        menu.addSeparator()
        schemes, group = menu.addMenu("&Colours"), QActionGroup(menu)
        for scheme in theme.SCHEMES:
            choice = group.addAction(controls.action(schemes, scheme, partial(theme.choose, scheme)))
            choice.setCheckable(True)
            choice.setChecked(scheme == settings.text("scheme", theme.SCHEMES[0]))

    def _tools_menu(self, menu: QMenu) -> None:
        self.compare = controls.action(menu, "&Compare…", self._window.choose_comparison, "Ctrl+D")
        self._on_tab(menu, "&History of This Run", CheckpointTab.show_history, "Ctrl+H")
        self._on_tab(menu, "Strip &Wrapper Prefixes", _strip_wrappers)
        # An installer has done this already.
        if not getattr(sys, "frozen", False):
            menu.addSeparator()
            controls.action(menu, "Open Checkpoints on &Double-click…", self._register)

    def _register(self) -> None:
        from explorer.desktop import registration

        question, answer, change = (
            (
                "Checkpoint files are registered to open here. Undo that?",
                "Unregister",
                registration.unregister,
            )
            if registration.is_registered()
            else (
                "Register checkpoint files to open here, for your user only?",
                "Register",
                registration.register,
            )
        )
        if dialogs.ask(self._window, question, [answer]) is not None:
            Latest(self, lambda error: dialogs.tell(self._window, str(error))).start(
                lambda progress: change(), partial(dialogs.tell, self._window)
            )

    def _help_menu(self, menu: QMenu) -> None:
        samples = menu.addMenu("Open a &Sample")
        for name, description in SAMPLES.items():
            controls.action(
                samples, f"{name} – {description}", partial(self._window.open, resource("samples") / name)
            )
        about = (
            f"<h3>Checkpoint Explorer {__version__}</h3>"
            "<p>See, edit, compare and export PyTorch and Paddle checkpoints without running them.</p>"
            "<p>It uses the network only to read a URL that you give it.</p>"
            f"<p>MIT licence. Built with Qt {qVersion()} (LGPL), pyqtgraph and NumPy.</p>"
        )
        controls.action(menu, "&About", lambda: QMessageBox.about(self._window, "About", about))

    def _toolbar(self) -> None:
        bar = self._window.addToolBar("Toolbar")
        bar.setMovable(False)
        bar.setIconSize(QSize(18, 18))
        bar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        bar.toggleViewAction().setVisible(False)
        self._icons = {
            self.open: "open",
            self.save: "save",
            self.compare: "compare",
            self.export: "export",
            self.undo: "undo",
            self.redo: "redo",
        }
        for action, name in self._icons.items():
            action.setIconText(
                action.text().replace("&", "") if name not in ("undo", "redo") else name.capitalize()
            )
            action.setIconVisibleInMenu(False)
            bar.addAction(action)
        bar.insertSeparator(self.undo)
        gap = QWidget()
        gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        bar.addWidget(gap)
        bar.addWidget(self.filter)

    def _tint_icons(self) -> None:
        for action, name in self._icons.items():
            action.setIcon(theme.icon(name))


def _show_page(number: int, tab: CheckpointTab) -> None:
    tab.pages.setCurrentIndex(number)


def _strip_wrappers(tab: CheckpointTab) -> None:
    from explorer.edits.renaming import StripWrappers

    tab.apply(StripWrappers())
