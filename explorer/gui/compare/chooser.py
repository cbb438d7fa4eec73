"""Asks which two checkpoints to compare: open tabs, or any files."""

from functools import partial

from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QWidget

from explorer.core.text import printable
from explorer.documents.rows import natural
from explorer.gui.checkpoint.tab import CheckpointTab
from explorer.gui.widgets import controls, dialogs
from explorer.gui.widgets.tab import Side, Tab


class CompareDialog(QDialog):
    def __init__(self, parent: QWidget, tabs: list[CheckpointTab], current: Tab | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Compare")
        self._offered: list[Side] = []
        self.boxes = (QComboBox(), QComboBox())
        self._buttons = dialogs.ok_and_cancel(self, "Compare")
        form = QFormLayout()
        for title, box in zip(("A (before)", "B (after)"), self.boxes, strict=True):
            box.setAccessibleName(title)
            box.setPlaceholderText("Choose a file with Browse")
            box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            box.currentIndexChanged.connect(self._allow)
            form.addRow(title, controls.row((box, 1), controls.button("Browse…", partial(self._browse, box))))
        controls.column(form, self._buttons, on=self, margin=14, spacing=12)
        places = {tab: self._offer(tab.side, " (with your edits)" * tab.modified) for tab in tabs}
        likely = sorted(tabs, key=lambda tab: tab is not current)[:2]
        chosen = [places[tab] for tab in sorted(likely, key=lambda tab: natural(str(tab.path)))]
        if len(tabs) == 1 and tabs[0].modified:
            chosen.insert(0, self._offer(Side(tabs[0].path), " (on disk)"))
        for box, number in zip(self.boxes, [*chosen, -1, -1], strict=False):
            box.setCurrentIndex(number)
        self._allow()
        self.resize(640, 0)

    def _offer(self, side: Side, remark: str = "") -> int:
        self._offered.append(side)
        for box in self.boxes:
            box.addItem(printable(f"{side.path.name}{remark}  –  {side.path.parent}"))
        return len(self._offered) - 1

    def _browse(self, box: QComboBox) -> None:
        if path := dialogs.choose_file(self, "Choose a checkpoint"):
            box.setCurrentIndex(self._offer(Side(path)))

    def _allow(self) -> None:
        self._buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(
            all(box.currentIndex() >= 0 for box in self.boxes)
        )

    def sides(self) -> list[Side]:
        return [self._offered[box.currentIndex()] for box in self.boxes]


def choose_sides(parent: QWidget, tabs: list[CheckpointTab], current: Tab | None) -> list[Side]:
    dialog = CompareDialog(parent, tabs, current)
    return dialog.sides() if dialogs.run(dialog) else []
