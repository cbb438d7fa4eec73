"""A row that goes on in the next line when it runs out of room."""

from itertools import pairwise

from PySide6.QtCore import QEvent, QRect, QSize, Qt
from PySide6.QtWidgets import QWidget

from explorer.gui.widgets.tokens import GAP, TIGHT

_NARROWEST = 80
_SHOWN_OR_HIDDEN_ON_PURPOSE = Qt.WidgetAttribute.WA_WState_ExplicitShowHide
_REASONS_TO_PLACE = (QEvent.Type.LayoutRequest, QEvent.Type.Show, QEvent.Type.Resize)


class Flow(QWidget):
    def __init__(self, *widgets: QWidget, spacing: int = GAP) -> None:
        super().__init__()
        self._widgets: list[QWidget] = []
        self._spacing = spacing
        # By width. A layout asks for the same ones many times over.
        self._heights: dict[int, int] = {}
        self.show_widgets(*widgets)

    def show_widgets(self, *widgets: QWidget) -> None:
        """Any others that it held are deleted."""
        for widget in self._widgets:
            if widget not in widgets:
                widget.hide()
                widget.deleteLater()
        for widget in widgets:
            if widget.parentWidget() is not self:
                # A new parent hides a widget, and only a layout would show it again.
                hidden = widget.isHidden() and widget.testAttribute(_SHOWN_OR_HIDDEN_ON_PURPOSE)
                widget.setParent(self)
                widget.setHidden(hidden)
        self._widgets = list(widgets)
        self._join_tab_order()
        self._place()

    def _join_tab_order(self) -> None:
        """The Tab key would otherwise come to new widgets last of all in the window."""
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        stops = [one for one in self._widgets if one.focusPolicy() != Qt.FocusPolicy.NoFocus]
        for first, second in pairwise([self, *stops]):
            QWidget.setTabOrder(first, second)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        if width not in self._heights:
            self._heights[width] = max((place.bottom() + 1 for _, place in self._places(width)), default=0)
        return self._heights[width]

    def sizeHint(self) -> QSize:
        hints = [widget.sizeHint() for widget in self._shown()]
        width = sum(hint.width() + self._spacing for hint in hints) - self._spacing
        return QSize(max(width, 0), max((hint.height() for hint in hints), default=0))

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint().boundedTo(QSize(_NARROWEST, self.maximumHeight()))

    def event(self, event: QEvent) -> bool:
        if event.type() in _REASONS_TO_PLACE:
            self._place()
        return super().event(event)

    def _shown(self) -> list[QWidget]:
        return [widget for widget in self._widgets if widget.isVisibleTo(self)]

    def _place(self) -> None:
        self._heights = {}
        if self.isVisible():
            for widget, place in self._places(self.width()):
                widget.setGeometry(place)
        self.updateGeometry()

    def _places(self, width: int) -> list[tuple[QWidget, QRect]]:
        lines: list[list[tuple[QWidget, QRect]]] = [[]]
        left = 0
        for widget in self._shown():
            size = widget.sizeHint()
            if size.width() > width:
                size = QSize(width, max(size.height(), widget.heightForWidth(width)))
            if left and left + size.width() > width:
                lines.append([])
                left = 0
            lines[-1].append((widget, QRect(left, 0, size.width(), size.height())))
            left += size.width() + self._spacing
        top = 0
        for line in lines:
            height = max((place.height() for _, place in line), default=0)
            for _, place in line:
                place.moveTop(top + (height - place.height()) // 2)
            top += height + TIGHT
        return [placed for line in lines for placed in line]
