"""The exports, comparisons and remedies that start from a checkpoint's tab."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from explorer.core.errors import Refused
from explorer.core.messages import remedies_in, sentences, tr
from explorer.core.paths import Location
from explorer.core.remedies import Command
from explorer.documents.comparison import ComparisonInput
from explorer.documents.states import DocumentState
from explorer.gui.checkpoint.document_tab import NOT_COMPARED, NOT_EXPORTED, NOT_SAVED, DocumentTab, NotDone
from explorer.gui.saving.importing import when_exports_are_imported
from explorer.gui.tasks import background
from explorer.gui.widgets import controls, file_dialogs, labels
from explorer.training.files.salvaged import whole_weights

if TYPE_CHECKING:
    from explorer.analysis.health.findings import Fix
    from explorer.output.options import ExportOptions


class CommandTab(DocumentTab):
    compare_wanted = Signal(ComparisonInput, ComparisonInput)
    # The user is to choose what to compare it with.
    choice_of_comparison_wanted = Signal()
    history_wanted = Signal(Path)

    @property
    def can_export(self) -> bool:
        return self.ready

    def _paths_with_nan(self) -> set[str]:
        raise NotImplementedError

    # Remedies

    def _show_problems(self, state: DocumentState) -> None:
        message = sentences(*state.loaded.problems)
        options = _options_named_in(message)
        source = state.loaded.source
        if state.edited.original.cut_short or (source.folder and source.broken):
            options.add("salvage")
        self.banner.tell(labels.one_line(message), "warning", *self._buttons_for(options))

    def _remedy_buttons(self, message: str) -> list[QWidget]:
        return self._buttons_for(_options_named_in(message))

    def _buttons_for(self, options: set[str]) -> list[QWidget]:
        """Each opens a dialog, so a remedy needs no value to get its button."""
        offered: dict[str, tuple[str, Callable[[], None]]] = {
            "salvage": (tr("Export what is whole…"), self.salvage),
            "eval_weights": (
                tr("Export those weights…"),
                partial(self.export, weights_only=True, ticked="eval_weights"),
            ),
            "with_": (tr("Attach the other half…"), self.choose_attachment),
        }
        return [controls.button(title, act) for option, (title, act) in offered.items() if option in options]

    def _fix(self, fix: Fix) -> None:
        from explorer.edits.state import ResetMomentum

        if fix.command.name == "history":
            self.show_history()
        elif fix.command.name == "edit":
            self.apply(ResetMomentum(fix.value_of("reset_momentum"), fix.value_of("optimizer")))
        elif fix.value_of("salvage"):
            self.salvage()
        else:
            self.export(weights_only=bool(fix.value_of("weights_only")))

    # Commands

    def choose_attachment(self) -> None:
        file_dialogs.choose_file(self, tr("Attach the other half"), self.attach)

    def strip_wrappers(self) -> None:
        from explorer.edits.renaming import StripWrappers

        self.apply(StripWrappers())

    def show_history(self) -> None:
        from explorer.documents.run_folders import run_of

        if isinstance(self.path, Path):
            background.ask_quickly(self, partial(run_of, self.path), self.history_wanted.emit)
        else:
            self.show_error(Refused(tr("A run's history is read from a local folder, not from a URL.")))

    def salvage(self) -> None:
        self.export(weights_only=bool(whole_weights(self.document.checkpoint)), ticked="salvage")

    def export(self, weights_only: bool | None = None, ticked: str | None = None) -> None:
        """Both say how the dialog starts. With `weights_only` given, it keeps the source's format."""

        def open_dialog() -> None:
            from explorer.gui.export.dialog import ExportDialog

            dialog = ExportDialog(self, self.document.state, self.jobs, weights_only, self._paths_with_nan())
            if ticked:
                dialog.tick(ticked)
            dialog.fit_wanted.connect(self.fit)
            dialog.open()

        self._begin_export(open_dialog)

    def fit(self, options: ExportOptions | None = None, out: str = "") -> None:
        """`options` and `out` are what was chosen in the export dialog."""

        def open_dialog() -> None:
            from explorer.gui.fit.dialog import FitDialog

            FitDialog(self, self.document.state, self.jobs, options, out).open()

        self._begin_export(open_dialog)

    def apply_lora(self, *adapters: Location) -> None:
        def open_dialog() -> None:
            from explorer.gui.export.lora_dialogs import ApplyLoraDialog

            ApplyLoraDialog(self, self.document.state, self.jobs, list(adapters)).open()

        self._begin_export(open_dialog)

    def merge_into_base(self) -> None:
        def open_dialog() -> None:
            from explorer.gui.export.lora_dialogs import MergeIntoBaseDialog

            MergeIntoBaseDialog(self, self.document.state, self.jobs).open()

        self._begin_export(open_dialog)

    def _save_tensor(self, path: str) -> None:
        def save() -> None:
            from explorer.gui.export.actions import save_tensor

            save_tensor(self, self.document.checkpoint, path, self.jobs, self.show_error)

        self._begin_export(save, NOT_SAVED)

    def _begin_export(self, begin: Callable[[], None], not_done: NotDone = NOT_EXPORTED) -> None:
        def begin_alone() -> None:
            background.put_window_first()
            begin()

        when_exports_are_imported(self, partial(self.after_edits, begin_alone, not_done))

    def _compare_subtrees(self, a: str, b: str) -> None:
        def compare() -> None:
            self.compare_wanted.emit(
                ComparisonInput.of(self.document, a), ComparisonInput.of(self.document, b)
            )

        self.after_edits(compare, NOT_COMPARED)


def _options_named_in(message: str) -> set[str]:
    options: set[str] = set()
    for remedy in remedies_in(message):
        own = remedy.options if isinstance(remedy, Command) else (remedy,)
        options.update(one.option for one in own)
    return options
