"""The Files page: each file or part of a checkpoint, and whether it was read."""

from collections import Counter
from pathlib import Path

from PySide6.QtCore import QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr, tr_count
from explorer.documents.file_rows import FileRow, Use, file_rows
from explorer.documents.loading import LoadedFile
from explorer.documents.rows import TreeNode, text_filter
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card, Headline
from explorer.gui.widgets.chips import Chip, Count, CountChips
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tables import Table
from explorer.gui.widgets.tokens import MARGIN

# TRANSLATORS: what was made of a file. Side data is a config or a tokenizer, which holds no tensors.
_TITLES = {
    Use.BROKEN: "✖ " + tr("Needed, not read"),
    Use.READ: "✓ " + tr("Read"),
    Use.UNREAD: "○ " + tr("Not read"),
    Use.SIDE_DATA: tr("Side data"),
}
_COLOURS = {Use.BROKEN: "error", Use.READ: "green", Use.UNREAD: "orange", Use.SIDE_DATA: "muted"}
_TONES = {Use.BROKEN: "error", Use.UNREAD: "warning"}


def _columns(largest: int) -> list[Column]:
    return [
        Column(tr("Name"), lambda row: row.name, 40),
        Column(tr("Status"), lambda row: _TITLES[row.use], 20, mark=lambda row: _COLOURS[row.use]),
        Column(tr("Details"), lambda row: row.detail, prose=True),
        Column(
            tr("Size"),
            lambda row: "" if row.size is None else text.size(row.size),
            24,
            right=True,
            bar=lambda row: (row.size or 0) / (largest or 1),
        ),
    ]


def _counted(use: Use, count: int) -> str:
    if use is Use.BROKEN:
        return tr("{count:,} needed, not read", count=count)
    if use is Use.READ:
        return tr("{count:,} read", count=count)
    if use is Use.UNREAD:
        return tr("{count:,} not read", count=count)
    return tr("{count:,} side data", count=count)


class FilesPage(QWidget):
    failed = Signal(CheckpointError)

    def __init__(self, loaded: LoadedFile) -> None:
        super().__init__()
        self._rows: list[FileRow] = []
        self._query = ""
        folder = loaded.source.folder or loaded.path.parent
        self.headline = Headline(tr("Listing…"))
        self.uses: CountChips[Use] = CountChips(tr("Files to show"))
        self.table: Table[FileRow] = Table(tr("Files"), _columns(0))
        self.detail = Banner()
        place = layouts.row((labels.ElidedLabel(text.printable(str(folder)), tone="muted"), 1))
        place.addWidget(Chip(tr("Copy path"), lambda: controls.copy(str(folder))))
        if isinstance(folder, Path):
            url = QUrl.fromLocalFile(folder)
            place.addWidget(Chip(tr("Show in folder"), lambda: QDesktopServices.openUrl(url)))
        account = Card("", self.headline, place, self.uses)
        layouts.column(account, (Card("", (self.table, 1), self.detail), 1), on=self, spacing=MARGIN)
        self.setFocusProxy(self.table)
        self.uses.chosen.connect(self._narrow)
        self.table.selected.connect(self._show_detail)
        contents = loaded.contents
        Latest(self, self.failed.emit).start(
            lambda progress: file_rows(contents.checkpoint, contents.settings), self._show_rows
        )

    def set_filter(self, query: str) -> None:
        self._query = query
        self._narrow()

    def _show_rows(self, rows: list[FileRow]) -> None:
        self._rows = rows
        counts = Counter(row.use for row in rows)
        if unread := [row.name for row in rows if row.use in _TONES]:
            subtitle = tr("Not read: {names}", names=text.some(unread, 3))
        else:
            subtitle = tr("Nothing that may hold tensors is left unread.")
        title = tr_count("{count:,} file or part", "{count:,} files and parts", len(rows))
        self.headline.tell(title, subtitle, "error" if counts[Use.BROKEN] else "")
        self.uses.show_counts(
            Count(use, _counted(use, counts[use]), counts[use], _TONES.get(use, ""))
            for use in Use
            if counts[use] or use is not Use.BROKEN
        )
        self.table.show_rows([], _columns(max((row.size or 0 for row in rows), default=0)))
        self._narrow()

    def _narrow(self) -> None:
        rows = [row for row in self._rows if self.uses.current in (None, row.use)]
        if matches := text_filter(self._query):
            rows = [row for row in rows if matches(TreeNode(row.name, row.name))]
        self.table.show_rows(rows)
        self.table.selectRow(0)
        self._show_detail()

    def _show_detail(self) -> None:
        """A reason may be too long for its cell."""
        row = self.table.current()
        if row and row.use in _TONES:
            self.detail.tell(labels.one_line(row.detail), _TONES[row.use])
        elif self._rows and not self.table.rows:
            self.detail.tell(tr("Nothing matches the filter."))
        else:
            self.detail.hide()
