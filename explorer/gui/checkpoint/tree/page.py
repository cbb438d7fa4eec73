"""The Tensors page: the tree, the inspector beside it, and what the tree's context menu does."""

from functools import partial
from glob import escape

from PySide6.QtCore import QPoint, Signal
from PySide6.QtWidgets import QCheckBox, QMenu, QWidget

from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.tree import is_within
from explorer.documents.loading import View
from explorer.documents.outline import Entry
from explorer.documents.rows import descendants, text_filter
from explorer.formats.values import describe
from explorer.gui.checkpoint.inspector.panel import Inspector
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.checkpoint.tree.columns import statistics_columns, tree_columns
from explorer.gui.checkpoint.tree.rename import ask_new_prefix
from explorer.gui.widgets import controls
from explorer.gui.widgets.tree_view import TreeView
from explorer.training.weights.finding import state_dicts
from explorer.training.weights.state_dict import StateDict


class TensorsPage(QWidget):
    edit_wanted = Signal(object)
    save_tensor_wanted = Signal(str)
    compare_wanted = Signal(str, str)
    failed = Signal(CheckpointError)

    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view
        self.figures = StatisticsCache(self, self.failed.emit)
        self.tree: TreeView[Entry] = TreeView("Keys", tree_columns(view.outline.nbytes, flat=False))
        self.tree.detail = lambda entry: entry.detail
        self.tree.badges = self._badges
        self.inspector = Inspector(self.figures)
        self.flat = QCheckBox("Flat list")
        self.statistics = QCheckBox("Statistics columns")
        self._count = controls.Label(tone="muted")
        self._filtering = False
        expand = controls.button("Expand all", lambda: self.tree.set_open(self.tree.roots, True, deep=True))
        collapse = controls.button(
            "Collapse all", lambda: self.tree.set_open(self.tree.roots, False, deep=True)
        )
        for plain in (expand, collapse):
            plain.setFlat(True)
        tools = controls.row(self.flat, self.statistics, expand, collapse, None, self._count)
        self.splitter = controls.splitter(
            "tensors", (controls.panel((self.tree, 1), tools), 60), (self.inspector, 40)
        )
        controls.column(self.splitter, on=self, margin=6)

        self.flat.toggled.connect(self._relayout)
        self.statistics.toggled.connect(self._relayout)
        self.figures.changed.connect(lambda: self.tree.viewport().update())
        self.tree.current_changed.connect(lambda entry: self.inspector.inspect(self._view.checkpoint, entry))
        self.tree.rows_changed.connect(self._rows_moved)
        self.tree.verticalScrollBar().valueChanged.connect(self._rows_moved)
        self.tree.customContextMenuRequested.connect(self._open_menu)
        self.inspector.path_wanted.connect(self.reveal)
        self.inspector.edit_wanted.connect(self.edit_wanted)
        self.setFocusProxy(self.tree)
        self.tree.show_tree(view.outline.roots, view.outline.opened)

    def show_view(self, view: View) -> None:
        self._view = view
        self.inspector.clear()
        self.figures.find_faults(view.outline.flat)
        self._relayout()

    def set_filter(self, query: str) -> None:
        self._filtering = bool(query.strip())
        self.tree.set_filter(text_filter(query))

    def reveal(self, path: str) -> None:
        self.tree.reveal(path)

    def _relayout(self) -> None:
        outline, flat = self._view.outline, self.flat.isChecked()
        columns = tree_columns(outline.nbytes, flat)
        if self.statistics.isChecked():
            columns = [*columns[:3], *statistics_columns(self.figures)]
            self._rows_moved()
            self.figures.scan(outline.flat)
        else:
            self.figures.stop()
        self.tree.set_columns(columns)
        self.tree.show_tree(outline.flat if flat else outline.roots)

    def _rows_moved(self) -> None:
        self.figures.prefer([self.tree.rows[number] for number in self.tree.visible_rows()])
        total = text.counted(len(self._view.outline.flat), "tensor")
        self._count.setText(
            f"{text.counted(len(self.tree.rows), 'row')} shown · {total}" if self._filtering else total
        )

    def _badges(self, entry: Entry) -> list[tuple[str, str]]:
        badges = [("tied" if entry.tied_to else f"{entry.ties:,} tied", "blue")] if entry.ties else []
        return badges + ([(fault, "error")] if (fault := self.figures.fault_under(entry)) else [])

    def _open_menu(self, point: QPoint) -> None:
        if entries := self.tree.chosen():
            self.menu_for(entries).popup(self.tree.viewport().mapToGlobal(point))

    def menu_for(self, entries: list[Entry]) -> QMenu:
        menu, entry = controls.popup_menu(self), entries[0]
        path = entry.path.removesuffix(".")
        models = state_dicts(self._view.checkpoint)
        model = next(
            (one for one in models if is_within(entry.path, one.path) and entry.path != one.path), None
        )
        key = path.removeprefix(model.path + "/" * bool(model.path)) if model else entry.name
        copies = {"key": key, "path": "\n".join(one.path.removesuffix(".") for one in entries)}
        if entry.tensor:
            copies |= {"shape": str(list(entry.tensor.shape)), "Python line": self._python_line(path)}
        elif not entry.is_module and not entry.nbytes:
            copies["value"] = entry.value if type(entry.value) is str else describe(entry.value, 4)
        for what, copied in copies.items():
            controls.action(menu, f"Copy {what}", partial(controls.copy, copied))
        menu.addSeparator()
        if entry.tensor:
            controls.action(menu, "Save tensor as .npy or CSV…", lambda: self.save_tensor_wanted.emit(path))
        for other in models if any(one.path == path for one in models) else ():
            if other.path != path:
                title = f"Compare with {controls.literal(text.printable(other.path))}"
                controls.action(menu, title, partial(self.compare_wanted.emit, path, other.path))
        self._add_shaping(menu, entries, model, key)
        return menu

    def _add_shaping(self, menu: QMenu, entries: list[Entry], model: StateDict | None, key: str) -> None:
        from explorer.edits import shaping

        entry, edit = entries[0], self.edit_wanted.emit
        globs = tuple("/" + escape(one.path) + "*" * one.is_module for one in entries)
        controls.action(menu, "Drop", lambda: edit(shaping.Drop(globs)))
        if model and not model.is_module:
            controls.action(menu, "Keep only these weights", lambda: edit(shaping.Keep(globs)))
            controls.action(menu, "Rename prefix…", lambda: self._rename(key + "." * entry.is_module))
        if (
            len(entries) == 1
            and not entry.is_module
            and not entry.tensor
            and any(one.tensor for one in descendants([entry]))
        ):
            controls.action(menu, "Pick as the whole checkpoint", lambda: edit(shaping.Pick(entry.path)))

    def _rename(self, prefix: str) -> None:
        from explorer.edits.renaming import Rename

        models = state_dicts(self._view.checkpoint)
        if pair := ask_new_prefix(self, prefix, [(one.path, key) for one in models for key in one.entries]):
            self.edit_wanted.emit(Rename((pair,)))

    def _python_line(self, path: str) -> str:
        checkpoint = self._view.checkpoint
        part, _, inner = path.partition("/")
        file, path = (
            (checkpoint.parts[part].path, inner) if part in checkpoint.parts else (checkpoint.path, path)
        )
        return f"import explorer; tensor = explorer.open({str(file)!r})[{path!r}].numpy()"
