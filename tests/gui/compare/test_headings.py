"""The lines above a comparison's cards."""

from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.headline.summary import Headline
from explorer.core.account import Unread
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.gui.compare import headings


def comparison_with(**fields):
    return Comparison(None, None, ("a", "b"), **fields)


def test_only_the_first_few_unread_files_are_named():
    unread = [Unread(f"file{number}", "It is a log.") for number in range(5)]
    notice = headings.not_compared(comparison_with(unread=unread))
    assert notice.startswith("Not compared: file0. It is a log.")
    assert notice.endswith("file2. It is a log. The report lists 2 more.")


def test_no_heading_shows_a_flag():
    advice = tr("Try {remedy}.", remedy=Remedy("weights_only", True))
    comparison = comparison_with(aligned=[advice], obstacles=[advice], unread=[Unread("file", advice)])
    assert "Try “" in headings.details(comparison, Headline("", "", "", False))
    for heading in (headings.obstacles, headings.not_compared):
        assert "Try “" in heading(comparison)
