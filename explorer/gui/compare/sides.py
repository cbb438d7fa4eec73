"""Says what A and B are, and chooses among the sets of weights in each."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QWidget

from explorer.core.messages import tr
from explorer.core.text import printable
from explorer.documents.comparison import ComparisonInput, WeightSets
from explorer.gui.widgets import controls, labels, layouts

_MAX_NAME_DIGITS = 24
_MAX_CHOICE_DIGITS = 22


class Side(QWidget):
    # With the path of a set of weights, or None for the whole checkpoint.
    picked = Signal(object)

    def __init__(self, letter: str) -> None:
        super().__init__()
        self.name = labels.ElidedLabel(tone="muted")
        self.name.elide = Qt.TextElideMode.ElideMiddle
        # TRANSLATORS: the field is A or B.
        self.weights = controls.configured(QComboBox(), accessibleName=tr("Weights of {side}", side=letter))
        self.weights.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        digit = self.fontMetrics().horizontalAdvance("0")
        self.name.setMaximumWidth(_MAX_NAME_DIGITS * digit)
        self.weights.setMaximumWidth(_MAX_CHOICE_DIGITS * digit)
        self.weights.activated.connect(lambda: self.picked.emit(self.weights.currentData()))
        self.weights.hide()
        layouts.row(labels.Label(letter, bold=True), self.name, self.weights, on=self)

    def show_input(self, one: ComparisonInput, name: str) -> None:
        self.name.setText(printable(name))
        self.name.setToolTip(labels.tip(str(one.path)))

    def offer(self, sets: WeightSets, pick: str | None) -> None:
        """There is nothing to choose in a checkpoint with one set."""
        self.weights.clear()
        # TRANSLATORS: compare the whole checkpoint, and not one of its sets of weights.
        self.weights.addItem(tr("Everything"), None)
        for path, title in (({pick: pick} if pick else {}) | sets).items():
            self.weights.addItem(printable(title), path)
        self.weights.setCurrentIndex(self.weights.findData(pick) if pick else 0)
        self.weights.setVisible(len(sets) > 1 or bool(pick))
