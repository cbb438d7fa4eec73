"""The top of the dialog: what is fitted to what, and the verdict."""

from dataclasses import replace
from pathlib import PurePath

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QLabel, QWidget

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.urls import without_credentials
from explorer.formats.registry import export_targets
from explorer.gui.export.details import Details
from explorer.gui.fit.planning import TargetModel, suited
from explorer.gui.fit.target import TargetButton
from explorer.gui.widgets import labels, layouts, theme
from explorer.output.options import ExportOptions
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.kinds import KIND_LABELS, weight_kinds

_ICON_SIZE = 22
_LOOKS = {"note": ("note", "muted"), "good": ("done", "green"), "warning": ("warning", "orange")}


class Sides(QWidget):
    """Shows some of the options in `details` again, in plain words."""

    # With the ExportOptions.
    change_wanted = Signal(object)

    def __init__(self, source: Checkpoint, details: Details, about_edits: str) -> None:
        super().__init__()
        self._source, self._details = source, details
        self._target: TargetModel | None = None
        name = labels.ElidedLabel(text.printable(source.name), bold=True)
        name.setMaximumWidth(260)
        self.weights = _sets_of_weights(source)
        self.target = TargetButton(source.path)
        self.optimizer = QCheckBox(tr("Take the optimizer along"))
        self.optimizer.hide()
        self.optimizer.setToolTip(tr("Its state follows every match, so that the run resumes in the target."))
        into = labels.Label(tr("into"), tone="muted")
        edits = labels.ElidedLabel(about_edits, tone="muted")
        layouts.row(name, self.weights, into, self.target, self.optimizer, (edits, 1), on=self, spacing=10)
        self.weights.setVisible(self.weights.count() > 2)
        self.weights.activated.connect(self._pick)
        self.optimizer.clicked.connect(self._take_optimizer)
        details.changed.connect(self.follow_options)

    def show_target(self, target: TargetModel) -> None:
        self._target = target
        self.optimizer.setVisible(target.source_has_optimizer)

    def follow_options(self) -> None:
        options = self._details.last_valid()
        self.weights.setCurrentIndex(self.weights.findData(options.pick) if options.pick else 0)
        self.optimizer.setChecked(_holds_tree(options) and not (options.weights_only or options.model_folder))
        like = without_credentials(str(options.like or ""))
        self.target.show_name(PurePath(like).name or tr("Choose the target…"))
        self.target.setToolTip(labels.tip(like))

    def _pick(self) -> None:
        self.change_wanted.emit(replace(self._details.last_valid(), pick=self.weights.currentData()))

    def _take_optimizer(self, wanted: bool) -> None:
        before = self._details.last_valid()
        options = replace(before, weights_only=not wanted, model_folder=False)
        if wanted and self._target and not _holds_tree(options):
            options = suited(options, self._target, self._source, keeps_format=False)
        elif options == before:
            # It was the picking of one set of weights that left the rest behind.
            options = replace(options, pick=None)
        self.change_wanted.emit(options)


def _holds_tree(options: ExportOptions) -> bool:
    written = export_targets().get(options.to or "")
    return written is not None and written.holds == "tree"


def _sets_of_weights(source: Checkpoint) -> QComboBox:
    box = QComboBox()
    box.setAccessibleName(tr("Which weights"))
    box.setMaximumWidth(240)
    box.addItem(tr("All sets of weights"), None)
    kinds = weight_kinds(source)
    for model in state_dicts(source):
        label = path = model.path or "/"
        if kind := kinds.get(model.path):
            label = tr("{path} ({facts})", path=path, facts=KIND_LABELS[kind])
        box.addItem(text.printable(label), path)
    return box


class Verdict(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._icon = QLabel()
        self.message = labels.Label(wrap=True, bold=True, scale=1.3)
        layouts.row(self._icon, (self.message, 1), on=self)

    def tell(self, message: str, tone: str) -> None:
        """The tone is "note", "good" or "warning"."""
        icon, colour = _LOOKS[tone]
        self.setEnabled(True)
        self._icon.setPixmap(theme.icon(icon, getattr(theme.colours(), colour)).pixmap(_ICON_SIZE))
        self.message.setText(labels.one_line(message))
