"""The Tensors page: the tree, and the inspector beside it."""

from PySide6.QtCore import QPoint, Signal
from PySide6.QtWidgets import QCheckBox, QMenu, QWidget

from explorer.core.errors import CheckpointError
from explorer.core.messages import tr, tr_count
from explorer.documents.loading import CheckpointContents
from explorer.documents.outline import Entry
from explorer.documents.rows import text_filter
from explorer.documents.settings_rows import SettingEntry
from explorer.gui.checkpoint.inspector.panel import Inspector
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.checkpoint.tree.columns import key_columns, size_columns, statistics_columns
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.tables import Column
from explorer.gui.widgets.tree_view import TreeView
from explorer.training.weights.kinds import KIND_LABELS

# TRANSLATORS: a badge on a tensor that shares its values with another.
_TIED = tr("tied")
# TRANSLATORS: badges.
_READ_ONLY, _DAMAGED, _RANKS_DISAGREE = tr("read-only"), tr("unreadable"), tr("ranks disagree")


class TensorsPage(QWidget):
    edit_wanted = Signal(object)
    save_tensor_wanted = Signal(str)
    compare_wanted = Signal(str, str)
    failed = Signal(CheckpointError)

    def __init__(self, contents: CheckpointContents) -> None:
        super().__init__()
        self._contents = contents
        self.statistics_cache = StatisticsCache(self, self.failed.emit)
        self.flat = QCheckBox(tr("Flat list"))
        self.statistics = QCheckBox(tr("Statistics columns"))
        self.tree: TreeView[Entry] = TreeView(tr("Keys"), self._columns())
        self.tree.detail = lambda entry: entry.detail
        self.tree.badges = self._badges
        self.inspector = Inspector(self.statistics_cache)
        self._count = labels.Label(tone="muted")
        self._filtering = False
        self.splitter = layouts.splitter("tensors", (self._tree_with_tools(), 60), (self.inspector, 40))
        layouts.column(self.splitter, on=self, margin=6)

        self.flat.toggled.connect(self._show_tree)
        self.statistics.toggled.connect(self._show_tree)
        self.statistics_cache.changed.connect(lambda: self.tree.viewport().update())
        self.tree.current_changed.connect(
            lambda entry: self.inspector.inspect(self._contents.checkpoint, entry)
        )
        self.tree.rows_changed.connect(self._rows_moved)
        self.tree.verticalScrollBar().valueChanged.connect(self._rows_moved)
        self.tree.customContextMenuRequested.connect(self._open_menu)
        self.inspector.path_wanted.connect(self.reveal)
        self.inspector.edit_wanted.connect(self.edit_wanted)
        self.setFocusProxy(self.tree)
        self.tree.show_tree(contents.outline.roots, contents.outline.opened)

    def _tree_with_tools(self) -> QWidget:
        expand = controls.button(tr("Expand all"), lambda: self._set_all_open(True))
        collapse = controls.button(tr("Collapse all"), lambda: self._set_all_open(False))
        expand.setFlat(True)
        collapse.setFlat(True)
        tools = layouts.row(self.flat, self.statistics, expand, collapse, None, self._count)
        return layouts.panel((self.tree, 1), tools)

    def show_contents(self, contents: CheckpointContents) -> None:
        self._contents = contents
        self.inspector.clear()
        self.statistics_cache.find_faults(contents.outline.flat)
        self._show_tree()

    def set_filter(self, query: str) -> None:
        self._filtering = bool(query.strip())
        self.tree.set_filter(text_filter(query))

    def reveal(self, path: str) -> None:
        self.tree.reveal(path)

    def _set_all_open(self, is_open: bool) -> None:
        self.tree.set_open(self.tree.roots, is_open, deep=True)

    def _columns(self) -> list[Column]:
        keys = key_columns(self.flat.isChecked())
        if self.statistics.isChecked():
            return keys + statistics_columns(self.statistics_cache)
        return keys + size_columns(self._contents.outline.nbytes)

    def _show_tree(self) -> None:
        outline = self._contents.outline
        if self.statistics.isChecked():
            self._rows_moved()
            self.statistics_cache.scan(outline.flat)
        else:
            self.statistics_cache.stop()
        self.tree.set_columns(self._columns())
        self.tree.show_tree(outline.flat if self.flat.isChecked() else outline.roots)

    def _rows_moved(self) -> None:
        self.statistics_cache.prefer([self.tree.rows[number] for number in self.tree.visible_rows()])
        counts = [tr_count("{count:,} tensor", "{count:,} tensors", len(self._contents.outline.flat))]
        if self._filtering:
            counts.insert(0, tr_count("{count:,} row shown", "{count:,} rows shown", len(self.tree.rows)))
        self._count.setText(" · ".join(counts))

    def _badges(self, entry: Entry) -> list[tuple[str, str]]:
        badges, outline = [], self._contents.outline
        if isinstance(entry, SettingEntry):
            if entry.is_file:
                badges.append((_DAMAGED, "error") if entry.settings.problem else (_READ_ONLY, "muted"))
            return badges
        if entry.path and (kind := outline.kinds.get(entry.path)):
            badges.append((KIND_LABELS[kind], "green"))
        if entry.path in outline.disagreements:
            badges.append((_RANKS_DISAGREE, "error"))
        if entry.tied_to:
            badges.append((_TIED, "blue"))
        elif entry.ties:
            # TRANSLATORS: a badge on a module, with the number of its tensors that share their values.
            badges.append((tr("{count:,} tied", count=entry.ties), "blue"))
        if fault := self.statistics_cache.fault_under(entry):
            badges.append((fault, "error"))
        return badges

    def _open_menu(self, point: QPoint) -> None:
        if entries := self.tree.chosen():
            self.menu_for(entries).popup(self.tree.viewport().mapToGlobal(point))

    def menu_for(self, entries: list[Entry]) -> QMenu:
        # The window's first paint must not wait for the menu's edits and dialogs to load.
        from explorer.gui.checkpoint.tree.menu import MenuHandlers, tree_menu

        handlers = MenuHandlers(self.edit_wanted.emit, self.save_tensor_wanted.emit, self.compare_wanted.emit)
        return tree_menu(self, self._contents.checkpoint, entries, handlers)
