"""Opens what is dropped on the window, and offers what can be done with several checkpoints at once."""

from functools import partial

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr, tr_count
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.run_names import run_name, short_names
from explorer.gui.app.tabs import OpenTabs
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, labels
from explorer.gui.widgets.banner import Banner


class DropOffer(Banner):
    def __init__(self, tabs: OpenTabs) -> None:
        super().__init__()
        self._tabs = tabs
        # What was dropped, until all of it is open and so known to be adapters or not.
        self._opening: list[Location] = []
        self._sorting = Latest(self, self.error)
        tabs.changed.connect(self._follow_tabs)

    def take(self, dropped: list[Location]) -> None:
        """Two are compared at once."""
        paths = sorted(dropped, key=lambda path: text.number_order(str(path)))
        self.hide()
        self._opening = []
        self._sorting.cancel()
        self._tabs.open(*paths, compared=paths if len(paths) == 2 else [], is_dropped=True)
        if len(paths) < 2:
            return
        buttons = [controls.button(tr("Average them…"), partial(self._average, paths))]
        if len(paths) > 2:
            first, last = short_names([paths[0], paths[-1]])
            title = controls.literal(labels.one_line(tr("Compare {a} with {b}", a=first, b=last)))
            buttons.insert(0, controls.button(title, partial(self._compare, paths[0], paths[-1])))
        news = tr("You opened {count:,} checkpoints at once.", count=len(paths))
        self.tell(news, "note", *buttons, self.dismiss_button())
        self._opening = [path.absolute() for path in paths]
        self._follow_tabs()

    def _follow_tabs(self) -> None:
        if not self._tabs.count():
            self.hide()
        tabs = [tab for tab in self._tabs.checkpoint_tabs() if tab.ready and tab.path in self._opening]
        if tabs and len(tabs) == len(self._opening):
            self._opening = []
            sources = {tab.path: tab.document.state.source for tab in tabs}
            self._sorting.start(
                partial(_bases_and_adapters, sources), lambda found: self._offer_merge(*found)
            )

    def _offer_merge(self, bases: list[Location], adapters: list[Location]) -> None:
        if len(bases) == 1 and adapters and not self.isHidden():
            news = tr_count(
                "You opened {base} with {count:,} adapter.",
                "You opened {base} with {count:,} adapters.",
                len(adapters),
                base=text.printable(run_name(bases[0])),
            )
            merge = controls.button(tr("Merge…"), partial(self._merge, bases[0], adapters))
            self.tell(news, "note", merge, self.dismiss_button())

    def _merge(self, base: Location, adapters: list[Location]) -> None:
        self.hide()
        self._tabs.open_checkpoint(base).apply_lora(*adapters)

    def _average(self, paths: list[Location]) -> None:
        self.hide()
        self._tabs.average(paths)

    def _compare(self, a: Location, b: Location) -> None:
        self.hide()
        self._tabs.compare_files(a, b)


def _bases_and_adapters(
    sources: dict[Location, Checkpoint], progress: Progress
) -> tuple[list[Location], list[Location]]:
    from explorer.training.adapters.discovery import adapter_in

    adapters = [path for path, source in sources.items() if adapter_in(source)]
    return [path for path in sources if path not in adapters], adapters
