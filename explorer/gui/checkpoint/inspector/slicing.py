"""Chooses which two axes of a tensor to look at, and where to cut the others."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QSpinBox, QWidget

from explorer.core.messages import tr
from explorer.core.shapes import Shape
from explorer.gui.widgets import controls, layouts

if TYPE_CHECKING:
    from explorer.analysis.measures.matrices import Slicing

# A spin box holds a 32-bit integer.
_MAX_SPIN = (1 << 31) - 1
# Out channels, in channels, height and width.
_KERNEL_AXES = 4


def last_index(length: int) -> int:
    """Of an axis, as far as a spin box can count."""
    return min(length - 1, _MAX_SPIN)


def _index_box(axis: int, length: int) -> QSpinBox:
    return controls.configured(
        QSpinBox(),
        prefix=tr("axis {number}", number=axis) + " = ",
        maximum=last_index(length),
        accessibleName=tr("Index on axis {number}", number=axis),
    )


class SlicingBar(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.tiles = QCheckBox(tr("Kernels as tiles"))
        self.rgb = QCheckBox("RGB")
        self.rows = controls.configured(QComboBox(), accessibleName=tr("Axis down"))
        self.columns = controls.configured(QComboBox(), accessibleName=tr("Axis across"))
        self.indices: list[QSpinBox] = []
        self._shape: Shape | None = None
        self._index_row = layouts.row()
        layouts.row(self.tiles, self.rgb, self.rows, self.columns, self._index_row, None, on=self)
        self.tiles.clicked.connect(self._chosen)
        self.rgb.clicked.connect(self._chosen)
        self.rows.activated.connect(lambda: self._keep_apart(self.rows, self.columns))
        self.columns.activated.connect(lambda: self._keep_apart(self.columns, self.rows))
        self.hide()

    def set_shape(self, shape: Shape, first: "Slicing") -> None:
        """The choices stay while the shape does, so that a weight and its momentum show the same cut."""
        if shape == self._shape:
            return
        self._shape, self._first = shape, first
        self.setVisible(len(shape) > 2)
        layouts.clear(self._index_row)
        self.indices = [_index_box(axis, length) for axis, length in enumerate(shape)]
        for spin in self.indices:
            spin.valueChanged.connect(self.changed)
            self._index_row.addWidget(spin)
        for box, arrow, axis in ((self.rows, "↓", first.rows), (self.columns, "→", first.columns)):
            box.clear()
            for number in range(len(shape)):
                box.addItem(arrow + " " + tr("axis {number}", number=number))
            box.setCurrentIndex(-1 if axis is None else axis)
        self.tiles.setChecked(first.tiles)
        self.rgb.setChecked(first.rgb)
        self._show_what_applies()

    def allow_tiles(self, allowed: bool) -> None:
        self.tiles.setEnabled(allowed)
        self._show_what_applies()

    @property
    def _tiled(self) -> bool:
        return self.tiles.isChecked() and self.tiles.isEnabled()

    def slicing(self) -> "Slicing":
        if len(self.indices) <= 2:
            return self._first
        fixed = tuple(spin.value() for spin in self.indices)
        return self._first._replace(
            rows=self.rows.currentIndex(),
            columns=self.columns.currentIndex(),
            fixed=fixed,
            tiles=self._tiled,
            rgb=self._tiled and self.rgb.isChecked(),
        )

    def _keep_apart(self, chosen: QComboBox, other: QComboBox) -> None:
        if chosen.currentIndex() == other.currentIndex():
            other.setCurrentIndex((other.currentIndex() + 1) % other.count())
        self._chosen()

    def _chosen(self) -> None:
        self._show_what_applies()
        self.changed.emit()

    def _show_what_applies(self) -> None:
        cutting, free = not self._tiled, (self.rows.currentIndex(), self.columns.currentIndex())
        self.tiles.setVisible(len(self.indices) == _KERNEL_AXES and self.tiles.isEnabled())
        self.rgb.setVisible(self._tiled and self._first.rgb)
        self.rows.setVisible(cutting)
        self.columns.setVisible(cutting)
        for axis, spin in enumerate(self.indices):
            spin.setVisible(cutting and axis not in free and spin.maximum() > 0)
