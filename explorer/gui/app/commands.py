"""The menus and their shortcuts, and which of their entries suit the current tab."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, cast

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from explorer.core.messages import tr
from explorer.core.text import as_typed_in_ascii, printable
from explorer.gui import settings
from explorer.gui.app import key_commands, prompts
from explorer.gui.app.language_menu import Reopened, add_language_menu
from explorer.gui.app.samples import SAMPLES
from explorer.gui.app.tabs import OpenTabs
from explorer.gui.app.toolbar import Toolbar
from explorer.gui.checkpoint.pages import Page
from explorer.gui.tab import Tab
from explorer.gui.widgets import controls, file_dialogs, labels, theme

if TYPE_CHECKING:
    from explorer.documents.states import UndoStep
    from explorer.gui.checkpoint.tab import CheckpointTab

Keys = QKeySequence.StandardKey

_MAX_EDIT_LABEL = 60


class Commands(QObject):
    def __init__(self, window: QMainWindow, tabs: OpenTabs, reopened: Reopened) -> None:
        super().__init__(window)
        self._reopened = reopened
        self._window = window
        self._tabs = tabs
        self._need_tab: list[QAction] = []
        self._need_checkpoint: list[QAction] = []
        bar = window.menuBar()
        self._file_menu(bar.addMenu(tr("&File")))
        self._edit_menu(bar.addMenu(tr("&Edit")))
        self._view_menu(bar.addMenu(tr("&View")))
        self._tools_menu(bar.addMenu(tr("&Tools")))
        self._help_menu(bar.addMenu(tr("&Help")))
        toolbar = Toolbar(self.compare, self.export)
        tabs.setCornerWidget(toolbar)
        tabs.another_wanted.connect(self.open.trigger)
        self.filter = toolbar.filter
        self.filter.textEdited.connect(self._filter_tab)

    def follow(self, tab: Tab | None) -> None:
        """Call it whenever the current tab is another one, or has changed."""
        checkpoint_tab = self._tabs.current_checkpoint
        for action in self._need_tab:
            action.setEnabled(tab is not None)
        for action in self._need_checkpoint:
            action.setEnabled(checkpoint_tab is not None)
        for action in self._need_tree:
            action.setEnabled(
                checkpoint_tab is not None and checkpoint_tab.pages.currentIndex() == Page.TENSORS
            )
        self.export.setEnabled(tab is not None and tab.can_export)
        self.filter.setEnabled(tab is not None)
        query = tab.query if tab else ""
        if as_typed_in_ascii(self.filter.text()) != query:
            self.filter.setText(query)
        self._follow_edits(checkpoint_tab)

    def _follow_edits(self, tab: CheckpointTab | None) -> None:
        steps = tab.document.state.steps if tab else ()
        undone = tab.document.state.undone if tab else ()
        editing = tab is not None and tab.document.editing
        self.undo.setEnabled(bool(steps) or editing)
        self.redo.setEnabled(bool(undone) or editing)
        self.undo.setText(tr("&Undo {edit}", edit=_last_label(steps)) if steps else tr("&Undo"))
        self.redo.setText(tr("&Redo {edit}", edit=_last_label(undone)) if undone else tr("&Redo"))

    def _for_any_tab(self, menu: QMenu, title: str, run: Callable[[Any], Any], keys: Keys | str) -> QAction:
        action = controls.action(menu, title, lambda: run(self._tabs.current), keys)
        self._need_tab.append(action)
        return action

    def _for_checkpoint(
        self, menu: QMenu, title: str, run: Callable[[CheckpointTab], Any], keys: Keys | str = ""
    ) -> QAction:
        action = controls.action(menu, title, lambda: run(cast("CheckpointTab", self._tabs.current)), keys)
        self._need_checkpoint.append(action)
        return action

    def _file_menu(self, menu: QMenu) -> None:
        window = self._window
        self.open = controls.action(menu, tr("&Open…"), self._choose_files, Keys.Open)
        self.open_folder = controls.action(menu, tr("Open &Folder…"), self._choose_folder, "Ctrl+Shift+O")
        self.open_url = controls.action(
            menu,
            tr("Open &URL…"),
            partial(prompts.ask_for_url, window, self._tabs.open),
            "Ctrl+U",
        )
        recent = menu.addMenu(tr("Open &Recent"))
        recent.aboutToShow.connect(lambda: self._list_recent(recent))
        self._for_checkpoint(menu, tr("A&ttach the Other Half…"), lambda tab: tab.choose_attachment())
        self._for_any_tab(menu, tr("Re&load"), lambda tab: tab.reload(), "F5")
        menu.addSeparator()
        save = self._for_checkpoint(menu, tr("Save &As…"), lambda tab: tab.save_as())
        save.setShortcuts([QKeySequence("Ctrl+S"), QKeySequence("Ctrl+Shift+S")])
        self.export = self._for_any_tab(menu, tr("&Export…"), lambda tab: tab.export(), "Ctrl+E")
        self._for_checkpoint(menu, tr("Fit to Another &Model…"), lambda tab: tab.fit(), "Ctrl+Shift+E")
        self._for_checkpoint(menu, tr("A&pply a LoRA…"), lambda tab: tab.apply_lora())
        merge = self._for_checkpoint(menu, tr("Merge into Its &Base…"), lambda tab: tab.merge_into_base())
        menu.aboutToShow.connect(lambda: merge.setEnabled(_is_adapter(self._tabs.current_checkpoint)))
        menu.addSeparator()
        self._for_any_tab(menu, tr("&Close Tab"), self._tabs.close_tab, "Ctrl+W")
        controls.action(menu, tr("&Quit"), window.close, "Ctrl+Q")

    def _choose_files(self) -> None:
        file_dialogs.choose_files(self._window, tr("Open checkpoints"), lambda paths: self._tabs.open(*paths))

    def _choose_folder(self) -> None:
        file_dialogs.choose_folder(self._window, tr("Open a folder"), self._tabs.open)

    def _list_recent(self, menu: QMenu) -> None:
        menu.clear()
        for path in settings.recent_files():
            controls.action(menu, controls.literal(printable(str(path))), partial(self._tabs.open, path))
        menu.addSeparator()
        controls.action(menu, tr("Clear List"), settings.clear_recent)

    def _edit_menu(self, menu: QMenu) -> None:
        self.undo = self._for_checkpoint(menu, tr("&Undo"), lambda tab: tab.undo(), Keys.Undo)
        self.redo = self._for_checkpoint(menu, tr("&Redo"), lambda tab: tab.redo())
        self.redo.setShortcuts([QKeySequence("Ctrl+Shift+Z"), QKeySequence("Ctrl+Y")])
        menu.addSeparator()
        self._need_tree = (
            # TRANSLATORS: removes the selected keys from the checkpoint.
            self._for_checkpoint(menu, tr("&Drop"), key_commands.drop, "Del"),
            self._for_checkpoint(menu, tr("Re&name…"), key_commands.rename, "F2"),
        )
        menu.addSeparator()
        self._for_any_tab(menu, tr("&Filter Keys"), lambda tab: self._focus_filter(), Keys.Find)

    def _view_menu(self, menu: QMenu) -> None:
        titles = {
            Page.TENSORS: tr("&Tensors"),
            Page.OPTIMIZER: tr("&Optimizer"),
            Page.HEALTH: tr("&Health"),
            Page.FILES: tr("&Files"),
        }
        for page, title in titles.items():
            self._for_checkpoint(menu, title, methodcaller("turn_to", page), f"Ctrl+{page + 1}")
        menu.addSeparator()
        self._for_any_tab(menu, tr("&Next Tab"), lambda tab: self._tabs.turn(1), "Ctrl+Tab")
        self._for_any_tab(menu, tr("&Previous Tab"), lambda tab: self._tabs.turn(-1), "Ctrl+Shift+Tab")
        menu.addSeparator()
        self._for_checkpoint(menu, tr("Flat &List"), lambda tab: tab.tensors.keys.toggle_flat(), "Ctrl+L")
        self._for_checkpoint(
            menu, tr("&Statistics Columns"), lambda tab: tab.tensors.keys.statistics.click(), "Ctrl+T"
        )
        menu.addSeparator()
        schemes = menu.addMenu(tr("&Colours"))
        group = QActionGroup(menu)
        for scheme, title in theme.SCHEME_TITLES.items():
            choice = group.addAction(controls.action(schemes, title, partial(theme.choose, scheme)))
            choice.setCheckable(True)
            choice.setChecked(scheme == theme.chosen_scheme())
        add_language_menu(menu, self._window, self._reopened)

    def _tools_menu(self, menu: QMenu) -> None:
        self.compare = controls.action(menu, tr("&Compare…"), self._tabs.choose_comparison, "Ctrl+D")
        controls.action(menu, tr("&Average Checkpoints…"), self._tabs.choose_average)
        self._for_checkpoint(menu, tr("&History of This Run"), lambda tab: tab.show_history(), "Ctrl+H")
        self._for_checkpoint(menu, tr("Strip &Wrapper Prefixes"), lambda tab: tab.strip_wrappers())
        # For a frozen program, the installer has registered the file types.
        if not getattr(sys, "frozen", False):
            menu.addSeparator()
            register = partial(prompts.offer_registration, self._window)
            controls.action(menu, tr("Open Checkpoints on &Double-click…"), register)

    def _help_menu(self, menu: QMenu) -> None:
        self.manual = controls.action(menu, tr("&Manual"), self._show_manual, "F1")
        samples = menu.addMenu(tr("Open a &Sample"))
        for path, description in SAMPLES.items():
            controls.action(samples, f"{path.name} – {description}", partial(self._tabs.open, path))
        controls.action(menu, tr("&About"), partial(prompts.show_about, self._window))

    def _show_manual(self) -> None:
        from explorer.gui.app.manual import Manual

        manual = self._window.findChild(Manual) or Manual(self._window)
        manual.show()
        manual.raise_()
        manual.activateWindow()

    def _filter_tab(self, query: str) -> None:
        if tab := self._tabs.current:
            tab.set_filter(as_typed_in_ascii(query))

    def _focus_filter(self) -> None:
        self.filter.setFocus()
        self.filter.selectAll()


def _is_adapter(tab: CheckpointTab | None) -> bool:
    from explorer.training.adapters.discovery import adapter_in

    return tab is not None and adapter_in(tab.document.state.source) is not None


def _last_label(steps: Sequence[UndoStep]) -> str:
    label = steps[-1].edits[-1].label
    return controls.literal(labels.one_line(label)[:_MAX_EDIT_LABEL])
