"""The top of the dialog: what is fitted to what."""

from dataclasses import replace
from pathlib import PurePath

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QWidget

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.urls import without_credentials
from explorer.gui.export.choices import Choices
from explorer.gui.export.source_facts import SourceFacts
from explorer.gui.export.wording import holds_tree, takes_everything
from explorer.gui.fit.planning import TargetModel, suited
from explorer.gui.fit.target import TargetButton
from explorer.gui.widgets import controls, labels, layouts

# In widths of a digit.
_NAME_WIDTH = 32


class Sides(QWidget):
    """Shows some of the options again, in plain words."""

    # With the ExportOptions.
    change_wanted = Signal(object)

    def __init__(self, source: Checkpoint, choices: Choices) -> None:
        super().__init__()
        self._source, self._choices = source, choices
        self._target: TargetModel | None = None
        name = labels.ElidedLabel(text.printable(source.name), bold=True)
        self.weights = controls.configured(QComboBox(), accessibleName=tr("Which weights"), visible=False)
        for widget in (name, self.weights):
            widget.setMaximumWidth(_NAME_WIDTH * self.fontMetrics().horizontalAdvance("0"))
        self.target = TargetButton(source.path)
        self.optimizer = QCheckBox(tr("Take the optimizer along"))
        self.optimizer.hide()
        self.optimizer.setToolTip(tr("Its state follows every match, so that the run resumes in the target."))
        into = labels.Label("→", tone="muted")
        layouts.row(name, self.weights, into, self.target, self.optimizer, None, on=self)
        self.weights.activated.connect(self._pick)
        self.optimizer.clicked.connect(self._take_optimizer)
        choices.changed.connect(self.follow_options)

    def show_facts(self, facts: SourceFacts) -> None:
        self.weights.addItem(tr("All sets of weights"), None)
        for one in facts.sets:
            self.weights.addItem(one.label, one.path)
        self.weights.setVisible(len(facts.sets) > 1)

    def show_target(self, target: TargetModel) -> None:
        self._target = target
        self.optimizer.setVisible(target.source_has_optimizer)

    def follow_options(self) -> None:
        options = self._choices.options
        self.weights.setCurrentIndex(self.weights.findData(options.pick) if options.pick else 0)
        self.optimizer.setChecked(takes_everything(options))
        like = without_credentials(str(options.like or ""))
        self.target.show_name(PurePath(like).name or tr("Choose the target…"))
        self.target.setToolTip(labels.tip(like))

    def _pick(self) -> None:
        self.change_wanted.emit(replace(self._choices.options, pick=self.weights.currentData()))

    def _take_optimizer(self, wanted: bool) -> None:
        before = self._choices.options
        options = replace(before, weights_only=not wanted, model_folder=False)
        if wanted and self._target and not holds_tree(options):
            options = suited(options, self._target, self._source, keeps_format=False)
        elif options == before:
            # It was the picking of one set of weights that left the rest behind.
            options = replace(options, pick=None)
        self.change_wanted.emit(options)
