"""The manual, read from the pages that ship with the program. It needs no network."""

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QKeySequence, QTextCursor
from PySide6.QtWidgets import QDialog, QLineEdit, QListWidget, QWidget

from explorer.core.messages import tr
from explorer.core.resources import resource
from explorer.gui.app.manual_page import ManualPage
from explorer.gui.tasks import memory
from explorer.gui.widgets import controls, layouts
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.tokens import MARGIN

# The everyday pages, in the order of reading. The others follow by name.
_FIRST = (
    "browse",
    "health",
    "optimizer",
    "compare",
    "history",
    "export",
    "average",
    "lora",
    "convert",
    "fit",
)
_CONTENTS_DIGITS = 34


class Manual(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Manual"))
        self.finished.connect(lambda: memory.discard(self))
        files = sorted(resource("../docs").resolve().glob("*.md"))
        files.sort(key=lambda file: _FIRST.index(file.stem) if file.stem in _FIRST else len(_FIRST))
        self._texts = {file: file.read_text(encoding="utf-8") for file in files}
        self._files = files
        self.page = ManualPage()
        self.contents = controls.configured(QListWidget(), accessibleName=tr("Contents"), wordWrap=True)
        self.contents.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.contents.addItems([words.partition("\n")[0].lstrip("# ") for words in self._texts.values()])
        self.search = QLineEdit(placeholderText=tr("Search the manual"), clearButtonEnabled=True)
        self.search.setAccessibleName(self.search.placeholderText())
        back = controls.button(tr("Back"), self.page.backward)
        back.setShortcut(QKeySequence.StandardKey.Back)
        back.setEnabled(False)
        side = Card("", layouts.row(back, (self.search, 1)), (self.contents, 1))
        side.setFixedWidth(_CONTENTS_DIGITS * self.fontMetrics().horizontalAdvance("0"))
        layouts.row(side, (self.page, 1), on=self, margin=MARGIN, spacing=MARGIN)
        self.resize(parent.size() * 0.9)
        controls.action(self, "", self.search.setFocus, QKeySequence.StandardKey.Find)
        self.page.backwardAvailable.connect(back.setEnabled)
        self.page.sourceChanged.connect(self._mark_page)
        self.contents.currentRowChanged.connect(self._turn_to)
        self.search.textChanged.connect(self._narrow)
        self.search.returnPressed.connect(self._find_next)
        self.contents.setCurrentRow(0)

    def _turn_to(self, number: int) -> None:
        if number >= 0 and self.page.source().fileName() != self._files[number].name:
            self.page.setSource(QUrl.fromLocalFile(self._files[number]))
            self.page.find(self.search.text())

    def _mark_page(self, url: QUrl) -> None:
        self.contents.setCurrentRow([file.name for file in self._files].index(url.fileName()))

    def _narrow(self, query: str) -> None:
        """Lists the pages that have these words, and shows the first place."""
        found = [query.lower() in words.lower() for words in self._texts.values()]
        for number, has_it in enumerate(found):
            self.contents.setRowHidden(number, not has_it)
        if any(found) and not found[self.contents.currentRow()]:
            self.contents.setCurrentRow(found.index(True))
        self.page.moveCursor(QTextCursor.MoveOperation.Start)
        self.page.find(query)

    def _find_next(self) -> None:
        if not self.page.find(self.search.text()):
            self._narrow(self.search.text())
