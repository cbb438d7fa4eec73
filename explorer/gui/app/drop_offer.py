"""Opens what is dropped on the window, and offers what can be done with several checkpoints at once."""

from functools import partial

from explorer.core import text
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.run_names import short_names
from explorer.documents.comparison import ComparisonInput
from explorer.gui.app.tabs import OpenTabs
from explorer.gui.widgets import controls, labels
from explorer.gui.widgets.banner import Banner


class DropOffer(Banner):
    def __init__(self, tabs: OpenTabs) -> None:
        super().__init__()
        self._tabs = tabs
        tabs.changed.connect(self._hide_with_last_tab)

    def take(self, dropped: list[Location]) -> None:
        """Two are compared at once."""
        paths = sorted(dropped, key=lambda path: text.number_order(str(path)))
        self.hide()
        self._tabs.open(*paths, compared=paths if len(paths) == 2 else [], unless_run=True)
        if len(paths) < 2:
            return
        buttons = [controls.button(tr("Average them…"), partial(self._average, paths))]
        if len(paths) > 2:
            first, last = short_names([paths[0], paths[-1]])
            title = controls.literal(labels.one_line(tr("Compare {a} with {b}", a=first, b=last)))
            buttons.insert(0, controls.button(title, partial(self._compare, paths[0], paths[-1])))
        news = tr("You opened {count:,} checkpoints at once.", count=len(paths))
        self.tell(news, "note", *buttons, self.dismiss_button())

    def _average(self, paths: list[Location]) -> None:
        self.hide()
        self._tabs.average(paths)

    def _compare(self, a: Location, b: Location) -> None:
        self.hide()
        self._tabs.compare(ComparisonInput(a), ComparisonInput(b))

    def _hide_with_last_tab(self) -> None:
        if not self._tabs.count():
            self.hide()
