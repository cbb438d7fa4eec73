"""The lines above a comparison's cards, cut to a length that leaves room for the cards."""

from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.headline.summary import Headline
from explorer.core.messages import sentences, tr, tr_count
from explorer.gui.widgets.labels import one_line

_MAX_ITEMS = 3
# In letters.
_MAX_DETAILS = 1200
_MAX_LINE = 300


def shortened(message: str, letters: int = _MAX_LINE) -> str:
    line = one_line(message)
    return line if len(line) <= letters else line[:letters] + "…"


def details(comparison: Comparison, headline: Headline) -> str:
    """With what was done to line A and B up."""
    return shortened(sentences(headline.details, *comparison.aligned), _MAX_DETAILS)


def obstacles(comparison: Comparison) -> str:
    if not comparison.obstacles:
        return ""
    message = sentences(tr("B would not load where A does."), *comparison.obstacles[:_MAX_ITEMS])
    return shortened(message)


def not_compared(comparison: Comparison) -> str:
    lines = [
        tr("Not compared: {name}. {reason}", name=one.name, reason=one.reason)
        for one in comparison.unread[:_MAX_ITEMS]
    ]
    more = len(comparison.unread) - _MAX_ITEMS
    if more > 0:
        lines.append(tr_count("The report lists {count:,} more.", "The report lists {count:,} more.", more))
    return sentences(*map(shortened, lines))
