"""The window's tabs: opening them, naming them and closing them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import Signal

from explorer.core import text
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.run_names import distinct_names
from explorer.gui.app.tab_row import TabRow
from explorer.gui.saving.importing import when_exports_are_imported
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.tab import Tab
from explorer.gui.tasks import background
from explorer.gui.widgets import dialogs, fields, labels
from explorer.storage.locations import is_folder

if TYPE_CHECKING:
    from explorer.documents.comparison import ComparisonInput
    from explorer.documents.loading import EarlyLoad
    from explorer.gui.checkpoint.tab import CheckpointTab


def title_of(tab: Tab, name: str) -> str:
    shown = text.printable(name)
    return f"{shown} •" if tab.modified else shown


class OpenTabs(TabRow):
    # A tab has come, gone, changed or come to the front.
    changed = Signal()

    def __init__(self, jobs: JobsPanel) -> None:
        super().__init__()
        self._jobs = jobs
        self.currentChanged.connect(self._follow_tabs)
        self.tabCloseRequested.connect(lambda number: self.close_tab(self.all()[number]))

    def all(self) -> list[Tab]:
        widgets = map(self.widget, range(self.count()))
        return [widget for widget in widgets if isinstance(widget, Tab)]

    def checkpoint_tabs(self) -> list[CheckpointTab]:
        return [cast("CheckpointTab", tab) for tab in self.all() if tab.is_checkpoint]

    @property
    def current_checkpoint(self) -> CheckpointTab | None:
        """Only once it has loaded."""
        return next((tab for tab in self.checkpoint_tabs() if tab is self.current and tab.ready), None)

    @property
    def current(self) -> Tab | None:
        tab = self.currentWidget()
        return tab if isinstance(tab, Tab) else None

    def open(
        self,
        *paths: Location,
        compared: Sequence[Location] = (),
        early: dict[Location, EarlyLoad] | None = None,
        is_dropped: bool = False,
    ) -> None:
        """Opens each path as a checkpoint or as a run, and then compares a pair.

        A pair that `is_dropped` has no order, and is not compared if it has a run in it. The tabs come later
        if a disk is slow to tell whether a folder is a run. `early` is emptied, as it would otherwise hold
        each file for as long as the program runs.
        """
        absolute = [path.absolute() for path in paths]

        def add_tabs(runs: list[Path]) -> None:
            for path in absolute:
                started = early.pop(path, None) if early else None
                if isinstance(path, Path) and path in runs:
                    self.open_run(path)
                else:
                    self.open_checkpoint(path, started)
            if compared and not (is_dropped and any(path in runs for path in compared)):
                self.compare_files(*compared, in_any_order=is_dropped)

        folders = [path for path in absolute if isinstance(path, Path) and is_folder(path)]
        if folders:
            from explorer.documents.run_folders import opens_as_run

            background.ask_quickly(self, lambda: list(filter(opens_as_run, folders)), add_tabs)
        else:
            add_tabs([])

    def open_checkpoint(self, path: Location, early: EarlyLoad | None = None) -> CheckpointTab:
        """If a tab has it already, that tab comes to the front."""
        from explorer.gui.checkpoint.tab import CheckpointTab

        path = path.absolute()
        for tab in self.checkpoint_tabs():
            if tab.path == path:
                self.setCurrentWidget(tab)
                return tab
        tab = CheckpointTab(path, self._jobs)
        tab.compare_wanted.connect(self.compare)
        tab.choice_of_comparison_wanted.connect(self.choose_comparison)
        tab.history_wanted.connect(self.open_run)
        tab.open(early)
        self._add(tab)
        return tab

    def open_run(self, folder: Path) -> Tab:
        """If a tab has it already, that tab comes to the front."""
        from explorer.gui.history.tab import HistoryTab

        for tab in self.all():
            if isinstance(tab, HistoryTab) and tab.folder == folder:
                self.setCurrentWidget(tab)
                return tab
        tab = HistoryTab(folder)
        tab.open_wanted.connect(self.open)
        tab.average_wanted.connect(self.average)
        tab.compare_wanted.connect(self.compare)
        self._add(tab)
        return tab

    def compare_files(self, *paths: Location, in_any_order: bool = False) -> Tab:
        from explorer.documents.comparison import ComparisonInput

        return self.compare(*map(ComparisonInput, paths), in_any_order=in_any_order)

    def compare(self, a: ComparisonInput, b: ComparisonInput, *, in_any_order: bool = False) -> Tab:
        from explorer.gui.compare.tab import CompareTab

        background.put_window_first()
        tab = CompareTab(a, b, in_any_order)
        self._add(tab)
        return tab

    def choose_comparison(self) -> None:
        """Any open checkpoint may be chosen, so it waits for the edits of all of them."""
        from explorer.gui.checkpoint.document_tab import NOT_COMPARED
        from explorer.gui.compare.chooser import CompareDialog

        tabs = self.checkpoint_tabs()
        editing = [tab for tab in tabs if tab.editing]
        if editing:
            editing[0].after_edits(self.choose_comparison, NOT_COMPARED)
        else:
            dialog = CompareDialog(self, tabs, self.current)
            dialogs.show(dialog, lambda: self.compare(*dialog.inputs()))

    def choose_average(self) -> None:
        """It starts with the run that is in front, or else with the checkpoints that are open."""
        from explorer.gui.history.tab import HistoryTab

        if isinstance(self.current, HistoryTab):
            self.average(self.current.to_average())
        else:
            self.average([tab.path for tab in self.checkpoint_tabs() if tab.ready])

    def average(self, locations: Sequence[Location]) -> None:
        def open_dialog() -> None:
            from explorer.gui.average.dialog import AverageDialog

            background.put_window_first()
            AverageDialog(self.window(), self._jobs, locations).open()

        when_exports_are_imported(self, open_dialog)

    def close_tab(self, tab: Tab) -> None:
        """Asks first if that would lose edits."""
        from explorer.gui.checkpoint.tab import CheckpointTab

        if isinstance(tab, CheckpointTab) and tab.unsaved:
            dialogs.ask(
                tab,
                tr("{name} has unsaved edits.", name=tab.name),
                (tr("Save As…"), partial(tab.save_as, then=partial(self.close_tab, tab))),
                (tr("Discard"), partial(self.remove_tab, tab)),
            )
        else:
            self.remove_tab(tab)

    def remove_tab(self, tab: Tab) -> None:
        """Without asking."""
        fields.revert_typed(tab)
        self.removeTab(self.indexOf(tab))
        tab.dispose()

    def _add(self, tab: Tab) -> None:
        tab.changed.connect(self._follow_tabs)
        self.setCurrentIndex(self.addTab(tab, ""))
        self._follow_tabs()
        tab.setFocus()

    def _follow_tabs(self) -> None:
        checkpoints = self.checkpoint_tabs()
        names: dict[Tab, str] = dict(
            zip(checkpoints, distinct_names([tab.path for tab in checkpoints]), strict=True)
        )
        for number, tab in enumerate(self.all()):
            self.show_title(number, title_of(tab, names.get(tab, tab.name)))
            self.setTabToolTip(number, labels.tip(tab.description))
            tab.other_tab_changed()
        self.changed.emit()
