"""Follows the tree's selection: what it is, its links to the optimizer, and its pictures or value."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QGridLayout, QStackedWidget, QToolButton, QWidget

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.objects import Ordered, Record
from explorer.core.tensor import Encoded, StoredTensor, Tensor
from explorer.documents.outline import Entry
from explorer.edits.settings import SetValue
from explorer.formats.pickles.arrays import as_array, is_scalar
from explorer.formats.values import describe
from explorer.gui.checkpoint.inspector.pictures import Pictures
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.widgets import controls
from explorer.gui.widgets.fields import Field
from explorer.training.naming.relations import Relation, meaning_at, relations
from explorer.training.typed import is_editable, parsed_like, spelled

if TYPE_CHECKING:
    from explorer.analysis.measures.statistics import Statistics

_FIGURES = ("min", "max", "mean", "std", "zeros", "NaN", "Inf")
_MAX_TEXT = 200_000


class Inspector(QWidget):
    path_wanted = Signal(str)
    group_wanted = Signal(str, int)
    edit_wanted = Signal(object)
    failed = Signal(CheckpointError)

    def __init__(self, figures: StatisticsCache) -> None:
        super().__init__()
        self._figures = figures
        self._entry: Entry | None = None
        self.title = controls.ElidedLabel(bold=True, scale=1.1)
        self.title.elide = Qt.TextElideMode.ElideMiddle
        self.facts = controls.Label(tone="muted", wrap=True)
        self._links = controls.row(spacing=4)
        self._stack = QStackedWidget()
        # Only what is needed at once is built: the window's first paint waits for it.
        self._pictures: Pictures | None = None
        self.numbers: dict[str, controls.Label] = {}
        self.text = controls.TextView("Value", code=True)
        self.field = controls.configured(Field(self._check), accessibleName="New value")
        self._problem = controls.Label(tone="error", wrap=True)
        self._setter = QWidget()
        controls.row((self.field, 1), controls.button("Set", self.field.enter), on=self._setter)
        self._value_page = controls.panel(self._setter, self._problem, (self.text, 100), None)
        self._blank = QWidget()
        for page in (self._blank, self._value_page):
            self._stack.addWidget(page)
        self.field.entered.connect(self._set)
        self.field.refused.connect(lambda problem: self._problem.setText(problem))
        controls.column(
            self.title, self.facts, controls.row(self._links, None), (self._stack, 1), on=self
        ).setContentsMargins(8, 2, 2, 0)
        self.setMinimumWidth(380)
        self.clear()

    @property
    def pictures(self) -> Pictures:
        if self._pictures is None:
            self._pictures = Pictures()
            self._pictures.measured.connect(self._show_statistics)
            self._pictures.zeros_counted.connect(self._show_zeros)
            self._pictures.failed.connect(self.failed)
            grid = QGridLayout()
            grid.setVerticalSpacing(0)
            for number, name in enumerate(_FIGURES):
                self.numbers[name] = controls.Label()
                grid.addWidget(controls.Label(name, tone="muted"), 0, number)
                grid.addWidget(self.numbers[name], 1, number)
            self._tensor_page = controls.panel(grid, (self._pictures, 1))
            self._stack.addWidget(self._tensor_page)
        return self._pictures

    def clear(self) -> None:
        self._begin(
            None, "Nothing selected", "Select a tensor to see its statistics, histogram, heatmap and values."
        )
        self._stack.setCurrentWidget(self._blank)

    def _begin(self, entry: Entry | None, title: str, *facts: str) -> None:
        self.field.enter()
        self.field.show_text("")
        self._entry = entry
        self.title.setText(text.printable(title))
        self.facts.setText("\n".join(text.printable(fact) for fact in facts if fact))
        controls.clear(self._links)
        if self._pictures:
            self._pictures.show_tensors()

    def inspect(self, checkpoint: Checkpoint, entry: Entry) -> None:
        title, meaning = entry.path.removesuffix(".") or entry.name, meaning_at(checkpoint, entry.path)
        tensor = entry.tensor or (None if is_scalar(entry.value) else as_array(entry.value))
        if tensor is None:
            self._begin(entry, title, _branch_facts(entry), meaning)
            self._show_value(entry)
            return
        relation = relations(checkpoint).get(tensor.identity)
        self._begin(
            entry, title, _tensor_facts(tensor), f"Tied to {entry.tied_to}" if entry.tied_to else "", meaning
        )
        if relation:
            self._add_links(relation, entry.tied_to or entry.path)
        self.pictures.show_tensors(tensor)
        for label in self.numbers.values():
            label.setText("…")
        self._stack.setCurrentWidget(self._tensor_page)

    def _add_links(self, relation: Relation, path: str) -> None:
        group = relation.optimizer.groups[relation.slot.group]
        rate = "" if group.lr is None else f" · lr {text.number(group.lr, 4)}"
        self._link(
            f"group {group.number}{rate}",
            "Show this group",
            partial(self.group_wanted.emit, relation.optimizer.path, group.number),
        )
        for name, target in list(relation.paths().items())[:5]:
            link = self._link(name, target, partial(self.path_wanted.emit, target))
            link.setCheckable(True)
            link.setChecked(target == path)

    def _link(self, name: str, hint: str, follow: "partial[None]") -> QToolButton:
        link = controls.configured(
            QToolButton(), text=controls.literal(text.printable(name)[:24]), toolTip=controls.tip(hint)
        )
        link.setProperty("link", True)
        link.clicked.connect(lambda: follow())
        self._links.addWidget(link)
        return link

    def _show_statistics(self, tensors: list[Tensor], results: "list[Statistics | None]") -> None:
        found = results[0]
        if self._entry:
            self._figures.record(self._entry.path, tensors[0], found)
            self._figures.changed.emit()
        for name in _FIGURES:
            if name == "zeros":
                continue
            is_count = name in ("NaN", "Inf")
            value = getattr(found, name.lower()) if found and (found.finite or is_count) else None
            label = self.numbers[name]
            label.setText(
                "–" if value is None else f"{value:,}" if type(value) is int else text.number(value, 4)
            )
            label.setToolTip("" if value is None else repr(value))
            controls.set_look(label, "tone", "error" if value and is_count else "")

    def _show_zeros(self, zeros: int | None, elements: int) -> None:
        label = self.numbers["zeros"]
        label.setText("–" if zeros is None or not elements else f"{text.number(100 * zeros / elements, 3)}%")
        label.setToolTip("" if zeros is None else text.counted(zeros, "zero"))

    def _show_value(self, entry: Entry) -> None:
        value = entry.value
        if entry.is_module or (entry.nbytes and type(value) is not Ordered):
            self._stack.setCurrentWidget(self._blank)
            return
        short = not isinstance(value, str | list) or (len(value) < 500 and "\n" not in value)
        editable = short and is_editable(value) and bool(entry.path)
        self._setter.setVisible(editable)
        self._problem.setText("")
        self.field.show_text(spelled(value) if editable else "")
        if entry.nbytes:
            lines = [
                f"{name or '(model)'}: {describe(item)}"
                for name, item in list((value.metadata or {}).items())[:2000]
            ]
            shown = "\n".join(["_metadata", *lines]) if lines else ""
        else:
            shown = value[:_MAX_TEXT] if type(value) is str else describe(value, 4)
        self.text.setVisible(not editable or len(shown) > 40)
        self.text.setPlainText(text.printable_lines(shown))
        self._stack.setCurrentWidget(self._value_page if shown or editable else self._blank)

    def _check(self, typed: str) -> None:
        if self._entry:
            parsed_like(self._entry.value, typed, self._entry.name, real=True)

    def _set(self, typed: str) -> None:
        if self._entry:
            self._problem.setText("")
            self.edit_wanted.emit(SetValue("/" + self._entry.path, typed))


def _tensor_facts(tensor: Tensor) -> str:
    facts = [
        f"{tensor.dtype.name} {list(tensor.shape)}",
        tensor.device,
        text.counted(tensor.numel, "element"),
        text.size(tensor.nbytes),
    ]
    if isinstance(tensor, StoredTensor) and tensor.storage.nbytes > tensor.nbytes:
        facts.append(f"a view of {text.size(tensor.storage.nbytes)}")
    if isinstance(tensor, Encoded):
        facts.append("saved with no values" if tensor.device == "meta" else f"stored {tensor.form}")
    return " · ".join(facts + ["figures are of magnitudes"] * (tensor.dtype.kind == "complex"))


def _branch_facts(entry: Entry) -> str:
    facts = [
        entry.note,
        text.counted(entry.parameters, "parameter") * bool(entry.parameters),
        text.size(entry.nbytes) * bool(entry.nbytes),
    ]
    if type(entry.value) is Record:
        facts.append(f"{entry.value.class_name}, shown as data: none of its code was run")
    return " · ".join(filter(None, facts))
