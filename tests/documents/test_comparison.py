"""What a comparison reads of a document."""

import pytest

from explorer.documents.comparison import ComparisonInput


@pytest.fixture
def before_edit(owner):
    """Taken before the epoch was set to 7."""
    taken = ComparisonInput.of(owner.document)
    owner.set("epoch", 7)
    owner.finish()
    return taken


def test_an_edit_outdates_it(before_edit):
    assert before_edit.outdated


def test_renewed_it_has_the_edit(before_edit):
    renewed = before_edit.renewed()
    assert renewed.checkpoint["epoch"] == 7
    assert not renewed.outdated


def test_it_stays_as_it_was_once_its_document_is_closed(owner, before_edit):
    owner.document.close()
    assert before_edit.renewed().checkpoint["epoch"] == 1
