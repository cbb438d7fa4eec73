"""Help › Manual."""

import re
from contextlib import contextmanager

from PySide6.QtCore import QUrl
from PySide6.QtGui import QTextDocument

from explorer.core.resources import resource
from explorer.gui.app.manual import Manual


@contextmanager
def opened_manual(user):
    user.pick("Help", "Manual")
    manual = user.window.findChild(Manual)
    yield manual
    manual.close()


def test_a_link_leads_to_its_heading_on_another_page(user):
    with opened_manual(user) as manual:
        manual.page.setSource(QUrl("health.md#will-it-resume"))
        top = manual.page.cursorForPosition(manual.page.rect().topLeft())
        assert "Will it resume?" in (top.block().text(), top.block().next().text())
        assert manual.contents.currentItem().text() == "Check a checkpoint"


def test_a_picture_fits_the_page(user):
    with opened_manual(user) as manual:
        picture = manual.page.loadResource(
            QTextDocument.ResourceType.ImageResource.value, QUrl("images/health.png")
        )
        assert 0 < picture.deviceIndependentSize().width() < manual.page.viewport().width()


def test_a_search_turns_to_a_page_that_has_the_words(user):
    with opened_manual(user) as manual:
        user.type_into(manual.search, "an earlier one", enter=False)
        assert manual.page.textCursor().selectedText().lower() == "an earlier one"


def test_every_link_leads_to_a_page_of_the_manual():
    """The README does not ship, and the list of contents has no row for it."""
    pages = {page.name: page.read_text(encoding="utf-8") for page in resource("../docs").glob("*.md")}
    links = {link for words in pages.values() for link in re.findall(r"\]\(([^):#]+\.md)", words)}
    assert links <= pages.keys()
