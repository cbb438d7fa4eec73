"""Arranges widgets in rows, columns and splitters."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLayout,
    QScrollArea,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from explorer.gui import settings
from explorer.gui.widgets import controls
from explorer.gui.widgets.tokens import GAP, MARGIN

# None is empty room that stretches, and (item, n) stretches the item.
Item = QWidget | QLayout | None | tuple[QWidget | QLayout, int]

# A splitter counts a size below a pane's minimum as that minimum, so shares are given as large sizes.
_LARGE_SIZE = 100_000


def row(*items: Item, on: QWidget | None = None, margin: int = 0, spacing: int = GAP) -> QHBoxLayout:
    layout = QHBoxLayout(on) if on else QHBoxLayout()
    _fill(layout, items, margin, spacing)
    return layout


def column(*items: Item, on: QWidget | None = None, margin: int = 0, spacing: int = GAP) -> QVBoxLayout:
    layout = QVBoxLayout(on) if on else QVBoxLayout()
    _fill(layout, items, margin, spacing)
    return layout


def _fill(layout: QBoxLayout, items: tuple[Item, ...], margin: int, spacing: int) -> None:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for entry in items:
        item, stretch = entry if isinstance(entry, tuple) else (entry, 0)
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item, stretch)
        else:
            layout.addWidget(item, stretch)


def panel(*items: Item, margin: int = 0, spacing: int = GAP) -> QWidget:
    """A column as a widget."""
    made = QWidget()
    column(*items, on=made, margin=margin, spacing=spacing)
    return made


def scrolling(*items: Item, margin: int = 0, spacing: int = GAP) -> QScrollArea:
    """A column that starts at the top, and shows no frame until it has to scroll."""
    area = QScrollArea(widgetResizable=True)
    controls.own_viewport(area)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    content = QWidget()
    layout = column(*items, None, on=content, margin=margin, spacing=spacing)
    # Otherwise new items are squeezed in until the area next looks at their size.
    layout.setSizeConstraint(QLayout.SizeConstraint.SetMinimumSize)
    area.setWidget(content)
    content.setAutoFillBackground(False)
    area.viewport().setAutoFillBackground(False)
    return area


def splitter(name: str, *panes: tuple[QWidget, int], vertical: bool = False) -> QSplitter:
    """Each pane comes with its share of the room. What the user drags is stored under `name`."""
    made = QSplitter(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal)
    made.setChildrenCollapsible(False)
    made.setHandleWidth(MARGIN)
    for pane, _ in panes:
        made.addWidget(pane)
    shares = settings.pane_sizes(name)
    if len(shares) != len(panes) or not all(shares):
        shares = [share for _, share in panes]
    made.setSizes([_LARGE_SIZE * share // sum(shares) for share in shares])
    made.splitterMoved.connect(lambda: settings.remember_pane_sizes(name, made.sizes()))
    return made


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
