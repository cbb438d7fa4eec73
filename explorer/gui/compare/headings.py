"""The lines above a comparison's tree, cut to a length that leaves room for the tree."""

from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.summary import summary
from explorer.core.messages import joined, sentences, tr, tr_count
from explorer.gui.compare.outline import ARROW
from explorer.gui.widgets.labels import one_line

_GAP = " " * 6
_MAX_ITEMS = 3
# In letters.
_MAX_TITLES = 600
_MAX_PARAGRAPH = 420
_MAX_LINE = 300


def titles(comparison: Comparison) -> str:
    """What A and B are, and what was done to line them up."""
    a, b = comparison.titles
    return one_line(joined(_GAP, [f"A  {a}", f"B  {b}", sentences(*comparison.aligned)]))[:_MAX_TITLES]


def headline(comparison: Comparison) -> str:
    return one_line(summary(comparison, ARROW))[:_MAX_PARAGRAPH]


def obstacles(comparison: Comparison) -> str:
    if not comparison.obstacles:
        return ""
    message = sentences(tr("B would not load where A does."), *comparison.obstacles[:_MAX_ITEMS])
    return one_line(message)[:_MAX_PARAGRAPH]


def not_compared(comparison: Comparison) -> str:
    lines = [
        tr("Not compared: {name}. {reason}", name=one.name, reason=one.reason)
        for one in comparison.unread[:_MAX_ITEMS]
    ]
    more = len(comparison.unread) - _MAX_ITEMS
    if more > 0:
        lines.append(tr_count("The report lists {count:,} more.", "The report lists {count:,} more.", more))
    return "\n".join(one_line(line)[:_MAX_LINE] for line in lines)
