"""Asks for the model that an adapter is merged into, opens it, and says what it is."""

import re
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal

from explorer.api.opening import open as open_whole
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import joined, tr, tr_count
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.run_names import distinct_names, run_name
from explorer.gui.saving.open_files import open_beside
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import file_dialogs, labels
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.flow import Flow
from explorer.gui.widgets.running import RunningBar
from explorer.storage.locations import is_folder
from explorer.training.adapters.discovery import adapter_in

_MAX_OFFERED = 3
# How many of the folders around an adapter may have its base in them.
_LEVELS_UP = 3


def _likely_bases(adapter: Checkpoint, progress: Progress) -> list[Path]:
    """Where the model that the adapter names is on this machine. It is only offered."""
    found = adapter_in(adapter)
    if found is None or not found.base_model or not isinstance(adapter.path, Path):
        return []
    # Looking at a network share would call the host that the file names.
    if re.match(r"[\\/]{2}", found.base_model):
        return []
    named, own = Path(found.base_model), adapter.path.absolute()
    places = [named] if named.is_absolute() else []
    places += [folder / named.name for folder in own.parents[:_LEVELS_UP] if named.name]
    return [place for place in dict.fromkeys(places) if is_folder(place) and not own.is_relative_to(place)]


def _opened(path: Location, progress: Progress) -> tuple[Checkpoint, str]:
    base = open_whole(path, progress=progress)
    if adapter_in(base):
        raise Refused(tr("{name} is an adapter too. Choose the whole model.", name=run_name(path)))
    tensors = tr_count("{count:,} tensor", "{count:,} tensors", len(base.tensors))
    return base, joined(" · ", [tensors, text.size(sum(file.size for file in base.files))])


class BaseCard(Card):
    # With the Checkpoint, or None while there is none.
    changed = Signal(object)
    # With the path at which the model that the adapter names was found.
    likely_found = Signal(Path)

    def __init__(self, adapter: Checkpoint) -> None:
        self.name = labels.ElidedLabel(bold=True)
        self.facts = labels.Label(tone="muted", wrap=True)
        self.problem = Banner()
        self._offers = Flow()
        super().__init__(tr("Base model"), self.name, self.facts, self.problem, self._offers)
        self._opening = Latest(self, self.problem.error)
        self._running = RunningBar(self._opening, tr("Opening"))
        self.body.addWidget(self._running)
        self._offered = open_beside(adapter.path)
        self._chosen: Location | None = None
        self._show_words("", "")
        self._offer()
        Latest(self, self.problem.error).start(partial(_likely_bases, adapter), self._take_likely)

    def choose_file(self) -> None:
        file_dialogs.choose_file(self.window(), tr("Choose the base model"), self.open)

    def choose_folder(self) -> None:
        file_dialogs.choose_folder(self.window(), tr("Choose the base model's folder"), self.open)

    def open(self, path: Location) -> None:
        self._chosen = path
        self.problem.hide()
        self._show_words("", "")
        self._offer()
        self.changed.emit(None)
        self._opening.start(partial(_opened, path), self._take)
        self._running.watch()

    def _take_likely(self, likely: list[Path]) -> None:
        self._offered = list(dict.fromkeys([*likely, *self._offered]))
        self._offer()
        if likely and self._chosen is None:
            self.likely_found.emit(likely[0])

    def _offer(self) -> None:
        chips = []
        paths = [one for one in self._offered if one != self._chosen][:_MAX_OFFERED]
        for path, name in zip(paths, distinct_names(paths), strict=True):
            chips.append(Chip(tr("Use {name}", name=name), partial(self.open, path)))
            chips[-1].setToolTip(labels.tip(str(path)))
        self._offers.show_widgets(
            *chips,
            Chip(tr("Choose a folder…"), self.choose_folder),
            Chip(tr("Choose a file…"), self.choose_file),
        )

    def _take(self, opened: tuple[Checkpoint, str]) -> None:
        base, facts = opened
        self._show_words(run_name(base.path), facts)
        self.name.setToolTip(labels.tip(str(base.path)))
        self.changed.emit(base)

    def _show_words(self, name: str, facts: str) -> None:
        for label, words in ((self.name, name), (self.facts, facts)):
            label.setText(text.printable(words))
            label.setVisible(bool(words))
