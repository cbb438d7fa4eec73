"""Merging LoRA adapters, from either end: an open base, or an open adapter."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QWidget

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.run_names import run_name
from explorer.documents.states import DocumentState
from explorer.gui.export.adapter_list import AdapterList
from explorer.gui.export.base_card import BaseCard
from explorer.gui.export.choices_dialog import ChoicesDialog
from explorer.gui.export.wording import about_edits
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.widgets import controls
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.drops import DropTarget, dropped_locations
from explorer.output.options import OPTIONS, ExportOptions


class LoraDialog(DropTarget, ChoicesDialog):
    """The same choices as any export's, under the adapters."""

    own_options = ("lora",)

    def __init__(self, parent: QWidget, jobs: JobsPanel, adapters: list[Location]) -> None:
        super().__init__(
            parent, jobs, ExportOptions(weights_only=True, lora=OPTIONS["lora"].normalized(adapters))
        )
        self.setAcceptDrops(True)
        self.adapters = AdapterList(self.choices)
        self.adapters_card = Card(tr("LoRA adapters"), self.adapters)
        self.add_card(self.adapters_card)
        self.export_button.setText(tr("Merge"))

    def _start_planning(self, out: Path, options: ExportOptions) -> None:
        if options.lora:
            super()._start_planning(out, options)
        else:
            self._ask_for_adapters()

    def _ask_for_adapters(self) -> None:
        self.wait_for(
            self.windowTitle(),
            tr("Which adapter?"),
            tr("Choose one that PEFT, diffusers or kohya saved, or drop it here. The base stays as it is."),
            controls.button(tr("Choose a file…"), self.adapters.choose_files, primary=True),
            controls.button(tr("Choose a folder…"), self.adapters.choose_folder),
        )

    def _take_recipe(self, options: ExportOptions) -> None:
        """A recipe that names no adapter leaves those that are here."""
        self._change(replace(options, lora=options.lora or self.choices.options.lora))

    def dropEvent(self, event: QDropEvent) -> None:
        self.adapters.add(dropped_locations(event.mimeData()))


class ApplyLoraDialog(LoraDialog):
    def __init__(
        self, parent: QWidget, state: DocumentState, jobs: JobsPanel, adapters: list[Location]
    ) -> None:
        super().__init__(parent, jobs, adapters)
        self.setWindowTitle(tr("Apply a LoRA to {name}", name=text.printable(run_name(state.source.path))))
        self.edits_note.setText(about_edits(state))
        if not adapters:
            self._ask_for_adapters()
        self.show_source(state.source)


class MergeIntoBaseDialog(LoraDialog):
    def __init__(self, parent: QWidget, state: DocumentState, jobs: JobsPanel) -> None:
        adapter = self._adapter = state.source
        super().__init__(parent, jobs, [adapter.path])
        self.setWindowTitle(tr("Merge {name} into its base", name=text.printable(run_name(adapter.path))))
        self.base = BaseCard(adapter)
        self.add_card(self.base)
        if state.edited.changes:
            self.adapters_card.body.addWidget(unsaved := Banner())
            unsaved.tell(tr("The adapter is merged as it is on disk, without your unsaved edits."), "warning")
        self.base.changed.connect(self._take_base)
        self.base.likely_found.connect(self._ask_for_base)
        self._take_base(None)

    def _named_after(self, source: Checkpoint) -> Checkpoint:
        """A base serves many adapters, and often lies in a cache."""
        return self._adapter

    def _take_base(self, base: Checkpoint | None) -> None:
        self.show_source(base)
        if base is None:
            self._ask_for_base()

    def _ask_for_base(self, likely: Path | None = None) -> None:
        answers = [
            controls.button(tr("Choose a folder…"), self.base.choose_folder, primary=not likely),
            controls.button(tr("Choose a file…"), self.base.choose_file),
        ]
        if likely:
            title = controls.literal(tr("Merge into {name}", name=text.printable(run_name(likely))))
            answers.insert(0, controls.button(title, lambda: self.base.open(likely), primary=True))
        self.wait_for(
            self.windowTitle(),
            tr("Which model was it trained on?"),
            tr("Choose that model's folder or file, or drop it here. It stays as it is."),
            *answers,
        )

    def _ways_out(self) -> list[QWidget]:
        return [controls.button(tr("Choose another base…"), self.base.choose_folder), *super()._ways_out()]

    def dropEvent(self, event: QDropEvent) -> None:
        """What is dropped is the base, unless it lands on the adapters."""
        place = self.adapters_card.mapFrom(self, event.position().toPoint())
        if self.adapters_card.rect().contains(place):
            super().dropEvent(event)
        else:
            self.base.open(dropped_locations(event.mimeData())[0])
