"""The top of a tab: what the checkpoint is, its pages, and what would keep it from loading elsewhere."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from explorer.analysis.summary import Summary
from explorer.core import text
from explorer.core.messages import tr
from explorer.gui.widgets import labels, layouts
from explorer.gui.widgets.cards import Headline
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.flow import Flow


class Header(QWidget):
    # True for the weights alone.
    export_wanted = Signal(bool)

    def __init__(self, pages: QWidget, edits: QWidget, working: QWidget) -> None:
        super().__init__()
        self.headline = Headline()
        self.facts = self.headline.subtitle
        self._warnings = Flow()
        layouts.column(self.headline, layouts.row(pages, None, working, self._warnings, edits), on=self)

    def show_checkpoint(self, name: str, facts: list[str], summary: Summary) -> None:
        self.headline.tell(name, " · ".join(facts))
        warnings = []
        if summary.wrappers:
            # TRANSLATORS: between the items of a list.
            prefixes = tr(" and ").join(f'"{name}"' for name in summary.wrappers)
            warning = tr("Keys carry {prefixes}", prefixes=prefixes)
            warnings.append(self._warning(warning, tr("Export clean weights"), weights_only=True))
        if summary.accelerators:
            warning = tr("Loads only on {devices}", devices=text.some(summary.accelerators, 1))
            warnings.append(self._warning(warning, tr("Export for CPU"), weights_only=False))
        self._warnings.show_widgets(*warnings)

    def _warning(self, warning: str, remedy: str, weights_only: bool) -> QWidget:
        made = QWidget()
        label = labels.Label(labels.one_line(f"▲ {warning}"), tone="warning")
        layouts.row(label, Chip(remedy, partial(self.export_wanted.emit, weights_only)), on=made)
        return made
