"""Chooses which two axes of a tensor to look at, and where to cut the others."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QSpinBox, QWidget

from explorer.core.shapes import Shape
from explorer.gui.widgets import controls

if TYPE_CHECKING:
    from explorer.analysis.measures.planes import Slicing


class SlicingBar(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.tiles = QCheckBox("Kernels as tiles")
        self.rows, self.columns = (
            controls.configured(QComboBox(), accessibleName="Axis down"),
            controls.configured(QComboBox(), accessibleName="Axis across"),
        )
        self.indices: list[QSpinBox] = []
        self._shape: Shape | None = None
        self._index_row = controls.row(spacing=4)
        controls.row(
            self.tiles, self.rows, self.columns, self._index_row, None, on=self, spacing=4
        ).setContentsMargins(6, 4, 6, 0)
        self.tiles.clicked.connect(self._chosen)
        self.rows.activated.connect(lambda: self._keep_apart(self.rows, self.columns))
        self.columns.activated.connect(lambda: self._keep_apart(self.columns, self.rows))
        self.hide()

    def set_shape(self, shape: Shape, first: "Slicing") -> None:
        """The choices stay while the shape does, so that a weight and its momentum show the same cut."""
        if shape == self._shape:
            return
        self._shape, self._first = shape, first
        self.setVisible(len(shape) > 2)
        controls.clear(self._index_row)
        self.indices = [
            controls.configured(
                QSpinBox(),
                prefix=f"axis {axis} = ",
                maximum=min(length, 1 << 31) - 1,
                accessibleName=f"Index on axis {axis}",
            )
            for axis, length in enumerate(shape)
        ]
        for spin in self.indices:
            spin.valueChanged.connect(self.changed)
            self._index_row.addWidget(spin)
        for box, arrow, axis in ((self.rows, "↓", first.rows), (self.columns, "→", first.columns)):
            box.clear()
            box.addItems([f"{arrow} axis {number}" for number in range(len(shape))])
            box.setCurrentIndex(-1 if axis is None else axis)
        self.tiles.setChecked(first.tiles)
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
        self.tiles.setVisible(len(self.indices) == 4 and self.tiles.isEnabled())
        self.rows.setVisible(cutting)
        self.columns.setVisible(cutting)
        for axis, spin in enumerate(self.indices):
            spin.setVisible(cutting and axis not in free and spin.maximum() > 0)
