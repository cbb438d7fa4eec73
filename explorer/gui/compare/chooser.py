"""Asks which two checkpoints to compare: open tabs, their neighbours in a run, or any files."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QWidget

from explorer.core.messages import tr
from explorer.core.text import number_order, printable
from explorer.documents.comparison import ComparisonInput
from explorer.documents.neighbours import Neighbours, neighbours_of
from explorer.gui.checkpoint.tab import CheckpointTab
from explorer.gui.tab import Tab
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, dialogs, file_dialogs, layouts, tokens


class CompareDialog(QDialog):
    def __init__(self, parent: QWidget, tabs: list[CheckpointTab], current: Tab | None) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Compare"))
        # Both boxes list them all, in this order.
        self._offered: list[ComparisonInput] = []
        self.boxes = (QComboBox(), QComboBox())
        self._buttons = dialogs.ok_and_cancel(self, tr("Compare"))
        form = QFormLayout()
        for title, box in zip((tr("A (before)"), tr("B (after)")), self.boxes, strict=True):
            box.setAccessibleName(title)
            box.setPlaceholderText(tr("Choose a file or a folder"))
            box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            box.currentIndexChanged.connect(self._allow_if_complete)
            browse = controls.button(tr("Browse…"), partial(self._choose_file, box))
            folder = controls.button(tr("Folder…"), partial(self.choose_folder, box))
            form.addRow(title, layouts.row((box, 1), browse, folder))
        layouts.column(form, self._buttons, on=self, margin=tokens.MARGIN, spacing=tokens.MARGIN)
        likely = self._offer_tabs(tabs, current)
        for number, box in enumerate(self.boxes):
            box.setCurrentIndex(likely[number] if number < len(likely) else -1)
        self._allow_if_complete()
        self.resize(720, 0)
        # A folder that cannot be listed only leaves nothing more to offer.
        self._listing = Latest(self, lambda error: None)
        if isinstance(current, CheckpointTab) and isinstance(current.path, Path):
            offer = partial(self._offer_neighbours, tabs.index(current))
            self._listing.start(partial(neighbours_of, current.path), offer)

    def _offer_neighbours(self, current: int, neighbours: Neighbours) -> None:
        """`current` is the place of the checkpoint between them. It gets a partner if it lacks one."""
        previous, following = neighbours
        pairs = []
        if previous:
            name = tr("{file} (previous in this run)", file=previous.name)
            pairs.append((self._offer(ComparisonInput(previous), name), current))
        if following:
            name = tr("{file} (next in this run)", file=following.name)
            pairs.append((current, self._offer(ComparisonInput(following), name)))
        if pairs and [box.currentIndex() for box in self.boxes] == [current, -1]:
            for box, place in zip(self.boxes, pairs[0], strict=True):
                box.setCurrentIndex(place)

    def _offer_tabs(self, tabs: list[CheckpointTab], current: Tab | None) -> list[int]:
        """Returns the places of the likeliest A and B, as far as there are any."""
        places = {}
        for tab in tabs:
            one = tab.comparison_input
            name = tr("{file} (with your edits)", file=one.path.name) if tab.modified else one.path.name
            places[tab] = self._offer(one, name)
        if len(tabs) == 1 and tabs[0].modified:
            path = tabs[0].path
            on_disk = self._offer(ComparisonInput(path), tr("{file} (on disk)", file=path.name))
            return [on_disk, places[tabs[0]]]
        current_and_another = sorted(tabs, key=lambda tab: tab is not current)[:2]
        return [
            places[tab] for tab in sorted(current_and_another, key=lambda tab: number_order(str(tab.path)))
        ]

    def _offer(self, one: ComparisonInput, name: str) -> int:
        """Returns its place in the boxes."""
        self._offered.append(one)
        for box in self.boxes:
            box.addItem(printable(f"{name}  –  {one.path.parent}"))
        return len(self._offered) - 1

    def _choose_file(self, box: QComboBox) -> None:
        file_dialogs.choose_file(self, tr("Choose a checkpoint"), partial(self._select, box))

    def choose_folder(self, box: QComboBox) -> None:
        file_dialogs.choose_folder(self, tr("Choose a checkpoint's folder"), partial(self._select, box))

    def _select(self, box: QComboBox, path: Path) -> None:
        box.setCurrentIndex(self._offer(ComparisonInput(path), path.name))

    def _allow_if_complete(self) -> None:
        complete = all(box.currentIndex() >= 0 for box in self.boxes)
        self._buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(complete)

    def inputs(self) -> list[ComparisonInput]:
        return [self._offered[box.currentIndex()] for box in self.boxes]
