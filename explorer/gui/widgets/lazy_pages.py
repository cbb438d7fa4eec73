"""Pages behind a row of chips, each of which is built when it is first needed."""

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QLineEdit, QStackedWidget, QWidget

from explorer.gui.tasks import memory
from explorer.gui.widgets import layouts
from explorer.gui.widgets.chips import ChipRow


class LazyPages(QStackedWidget):
    def __init__(self, name: str, pages: Sequence[tuple[str, Callable[[], QWidget]]]) -> None:
        """Each page is a title and a function that builds it. There are none until `start_afresh`."""
        super().__init__()
        # The owner gives them their place.
        self.chips = ChipRow(name, {number: title for number, (title, _) in enumerate(pages)})
        self._pages = pages
        self._built: dict[int, QWidget] = {}
        self.chips.chosen.connect(self.setCurrentIndex)
        self.currentChanged.connect(self._turn_to)

    def start_afresh(self) -> None:
        """Discards what was built, and builds the first page. The one that was in view follows."""
        in_view = max(self.currentIndex(), 0)
        self.blockSignals(True)
        while holder := self.widget(0):
            self.removeWidget(holder)
            memory.discard(holder)
        self._built = {}
        for _ in self._pages:
            self.addWidget(layouts.panel())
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
        self.chips.choose(number)
        focused = self.window().focusWidget()
        if not isinstance(focused, QLineEdit) and focused not in self.chips.chips.values():
            page.setFocus()
