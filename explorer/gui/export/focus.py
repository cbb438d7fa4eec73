"""Where the keyboard goes in a dialog whose controls come and go."""

from collections.abc import Iterator
from functools import cmp_to_key
from itertools import pairwise

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QScrollArea, QWidget

# Two rounds of layout pass before a new widget has its place.
_PLACED_MILLISECONDS = 30


def order_as_read(dialog: QWidget) -> None:
    """Qt would put the newest control last in the order of the Tab key."""
    for first, second in pairwise(list(_controls_in(dialog))):
        QWidget.setTabOrder(first, second)


def _controls_in(parent: QWidget) -> Iterator[QWidget]:
    shown = [one for one in parent.children() if isinstance(one, QWidget) and one.isVisible()]
    for child in sorted(shown, key=cmp_to_key(_reading_order)):
        if child.focusPolicy() & Qt.FocusPolicy.TabFocus:
            yield child
        elif not child.isWindow():
            yield from _controls_in(child)


def _reading_order(a: QWidget, b: QWidget) -> int:
    are_side_by_side = a.y() <= b.geometry().bottom() and b.y() <= a.geometry().bottom()
    return a.x() - b.x() if are_side_by_side else a.y() - b.y()


def scroll_to(widget: QWidget) -> None:
    area = widget.parentWidget()
    while area is not None and not isinstance(area, QScrollArea):
        area = area.parentWidget()
    if scrolling := area:
        QTimer.singleShot(_PLACED_MILLISECONDS, widget, lambda: scrolling.ensureWidgetVisible(widget))
