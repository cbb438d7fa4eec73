"""Pages behind a row of titles, each of which is built when it is first needed."""

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QLineEdit, QTabWidget, QWidget

from explorer.gui.tasks import memory
from explorer.gui.widgets import layouts


class LazyPages(QTabWidget):
    def __init__(self, pages: Sequence[tuple[str, Callable[[], QWidget]]]) -> None:
        """Each page is a title and a function that builds it. There are none until `start_afresh`."""
        super().__init__(documentMode=True)
        self._pages = pages
        self._built: dict[int, QWidget] = {}
        self.currentChanged.connect(self._turn_to)

    def start_afresh(self) -> None:
        """Discards what was built, and builds the first page and the one that was in view."""
        in_view = max(self.currentIndex(), 0)
        self.blockSignals(True)
        while holder := self.widget(0):
            self.removeTab(0)
            memory.discard(holder)
        self._built = {}
        for title, _ in self._pages:
            self.addTab(layouts.panel(), title)
        self.blockSignals(False)
        self.page(0)
        self.setCurrentIndex(in_view)

    def is_built(self, number: int) -> bool:
        return number in self._built

    def page(self, number: int) -> QWidget:
        if number not in self._built:
            _, build = self._pages[number]
            page = self._built[number] = build()
            holder = self.widget(number)
            layout = holder.layout() if holder else None
            assert layout is not None
            layout.addWidget(page)
            page.show()
        return self._built[number]

    def _turn_to(self, number: int) -> None:
        page = self.page(number)
        is_typing = isinstance(self.window().focusWidget(), QLineEdit)
        if not self.tabBar().hasFocus() and not is_typing:
            page.setFocus()
