"""One page of the manual. Qt reads its Markdown, and this adds anchors, spacing and pictures that fit."""

import re
from collections.abc import Iterator

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import (
    QImage,
    QTextBlock,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextFormat,
    QTextFrameFormat,
    QTextTable,
)
from PySide6.QtWidgets import QTextBrowser

from explorer.core.messages import tr
from explorer.gui.widgets import theme
from explorer.gui.widgets.tokens import GAP, MARGIN, TIGHT, WIDE

_MARKDOWN = QTextDocument.ResourceType.MarkdownResource


class ManualPage(QTextBrowser):
    def __init__(self) -> None:
        super().__init__(openExternalLinks=True)
        self.setAccessibleName(tr("Manual"))
        self.document().setDocumentMargin(WIDE)
        self.sourceChanged.connect(self._dress)

    def loadResource(self, kind: int, name: QUrl | str) -> object:
        found = super().loadResource(kind, name)
        if kind != QTextDocument.ResourceType.ImageResource or not found:
            return found
        picture, ratio = QImage.fromData(found), self.devicePixelRatioF()
        width = min(picture.width(), self.viewport().width() - 3 * WIDE)
        picture = picture.scaledToWidth(round(width * ratio), Qt.TransformationMode.SmoothTransformation)
        picture.setDevicePixelRatio(ratio)
        return picture

    def doSetSource(self, url: QUrl | str, /, type: QTextDocument.ResourceType = _MARKDOWN) -> None:
        super().doSetSource(url, type)
        self.scrollToAnchor(QUrl(url).fragment())

    def _dress(self) -> None:
        cursor = QTextCursor(self.document())
        cursor.beginEditBlock()
        for block in self._blocks():
            _space_out(block)
        for frame in self.document().rootFrame().childFrames():
            if isinstance(frame, QTextTable):
                _rule(frame)
        cursor.endEditBlock()

    def _blocks(self) -> Iterator[QTextBlock]:
        return map(self.document().findBlockByNumber, range(self.document().blockCount()))


def _space_out(block: QTextBlock) -> None:
    cursor, layout = QTextCursor(block), block.blockFormat()
    if layout.headingLevel():
        layout.setTopMargin(WIDE)
        layout.setBottomMargin(GAP)
        anchor = QTextCharFormat()
        anchor.setAnchor(True)
        # As GitHub spells it, which the pages' links follow.
        anchor.setAnchorNames([re.sub(r"[^\w -]", "", block.text().lower()).replace(" ", "-")])
        cursor.movePosition(QTextCursor.MoveOperation.EndOfBlock, QTextCursor.MoveMode.KeepAnchor)
        cursor.mergeCharFormat(anchor)
    elif layout.hasProperty(QTextFormat.Property.BlockCodeFence):
        layout.setBackground(theme.named_colour("stripe"))
        layout.setNonBreakableLines(False)
    cursor.setBlockFormat(layout)


def _rule(table: QTextTable) -> None:
    look = table.format()
    look.setBorderCollapse(True)
    look.setBorderBrush(theme.named_colour("line"))
    look.setBorderStyle(QTextFrameFormat.BorderStyle.BorderStyle_Solid)
    look.setCellPadding(TIGHT)
    look.setTopMargin(GAP)
    look.setBottomMargin(MARGIN)
    table.setFormat(look)
