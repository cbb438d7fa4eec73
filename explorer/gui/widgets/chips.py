"""Pill-shaped buttons: an action, one choice among several, or a count that narrows a list."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPushButton

from explorer.gui.widgets import controls, labels
from explorer.gui.widgets.flow import Flow

K = TypeVar("K", bound=Hashable)


class Chip(QPushButton):
    def __init__(self, text: str, pressed: Callable[[], Any], checkable: bool = False) -> None:
        super().__init__()
        self.setAutoDefault(False)
        self.setCheckable(checkable)
        # The ring that marks the focus is for the keyboard: a click leaves the focus where the user works.
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.show_text(text)
        self.clicked.connect(lambda: pressed())

    def show_text(self, text: str, tone: str = "") -> None:
        """The tone is "muted", "good", "warning" or "error". The text must say as much as the colour."""
        self.setText(controls.literal(labels.one_line(text)))
        controls.set_look(self, "tone", tone)


class ChipRow(Flow, Generic[K]):
    """One of several choices."""

    # With the key. Only the user's own choice is told.
    chosen = Signal(object)

    def __init__(self, name: str, titles: Mapping[K, str] | None = None) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.chips: dict[K, Chip] = {}
        self.current: K | None = None
        self.show_choices(titles or {})

    def show_choices(self, titles: Mapping[K, str]) -> None:
        """The current choice stays if it is among them. Otherwise the first is taken."""
        self._show_chips(titles)
        self.choose(self.current if self.current in titles else next(iter(titles), None))

    def choose(self, key: K | None) -> None:
        self.current = key
        for other, chip in self.chips.items():
            chip.setChecked(other == key)

    def _show_chips(self, titles: Mapping[K, str]) -> None:
        # A chip that stays keeps the keyboard's focus.
        self.chips = {
            key: self.chips.get(key) or Chip("", partial(self._press, key), checkable=True) for key in titles
        }
        for key, title in titles.items():
            self.chips[key].show_text(title)
        self.show_widgets(*self.chips.values())

    def _press(self, key: K) -> None:
        is_new = key != self.current
        self.choose(key)
        if is_new:
            self.chosen.emit(key)


class Count(NamedTuple):
    key: Any
    # The whole label, such as "60 changed".
    text: str
    number: int
    tone: str = ""


class CountChips(ChipRow[K]):
    """A click narrows a list to what is counted. A second click takes that back, and chooses None."""

    def show_counts(self, counts: Iterable[Count]) -> None:
        """A count of nothing is greyed, and cannot be chosen."""
        by_key = {count.key: count for count in counts}
        self._show_chips({key: count.text for key, count in by_key.items()})
        for key, count in by_key.items():
            self.chips[key].show_text(count.text, count.tone if count.number else "")
            self.chips[key].setEnabled(count.number > 0)
        stays = self.current in by_key and by_key[self.current].number > 0
        self.choose(self.current if stays else None)

    def _press(self, key: K) -> None:
        self.choose(None if key == self.current else key)
        self.chosen.emit(self.current)
