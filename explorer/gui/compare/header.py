"""What stands above a comparison's cards: the headline, the counts, the two sides and the notices."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.headline.summary import Headline
from explorer.analysis.diff.labels import StatusCount
from explorer.core.messages import tr
from explorer.core.run_names import short_names
from explorer.documents.comparison import ComparisonInput
from explorer.gui.compare import headings
from explorer.gui.compare.details import Details
from explorer.gui.compare.sides import Side
from explorer.gui.widgets import cards, layouts, tokens
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.chips import Chip, Count, CountChips


class CompareHeader(QWidget):
    def __init__(self, swap: Callable[[], None]) -> None:
        super().__init__()
        self.headline = cards.Headline()
        self.details = Details()
        self.counts: CountChips[str] = CountChips(tr("Status to show"))
        self.sides = (Side("A"), Side("B"))
        self.obstacles, self.unread = Banner(), Banner()
        swapping = Chip(tr("Swap"), swap)
        swapping.setAccessibleName(tr("Swap A and B"))
        choices = layouts.row((layouts.panel(self.counts), 1), *self.sides, swapping, spacing=tokens.MARGIN)
        layouts.column(self.headline, self.details, choices, self.obstacles, self.unread, on=self)

    def show_inputs(self, a: ComparisonInput, b: ComparisonInput) -> None:
        for side, one, name in zip(self.sides, (a, b), short_names([a.path, b.path]), strict=True):
            side.show_input(one, name)

    def show_state(self, title: str, subtitle: str = "") -> None:
        """While there is no result."""
        self.headline.tell(title, subtitle)
        for part in (self.details, self.counts, self.unread):
            part.hide()

    def show_result(self, comparison: Comparison, headline: Headline, counts: list[StatusCount]) -> None:
        title, largest = headings.shortened(headline.title), headings.shortened(headline.largest)
        self.headline.tell(title, largest, "warning" if headline.warns else "")
        self.details.tell(headings.details(comparison, headline))
        self.counts.show_counts(Count(*count) for count in counts)
        self.counts.show()
        self.unread.tell(headings.not_compared(comparison), "note")
