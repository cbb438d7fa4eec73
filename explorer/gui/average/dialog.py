"""Averages checkpoints: their list, above the usual choices of an export."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QWidget

from explorer.core import text
from explorer.core.errors import CheckpointError, ChoiceNeeded, Refused
from explorer.core.messages import tr, tr_count
from explorer.core.paths import Location
from explorer.core.remedies import Command, Remedy, as_typed
from explorer.gui.average.sources_card import SourcesCard
from explorer.gui.export.choices_dialog import ChoicesDialog, Planner
from explorer.gui.export.command import export_flags
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.widgets import controls, fields
from explorer.gui.widgets.drops import DropTarget, dropped_locations
from explorer.gui.widgets.remedies import remedy_button
from explorer.output.export import plan_export
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import Plan

_AVERAGE_FACTORS = Remedy("average_factors", True)


class AverageDialog(DropTarget, ChoicesDialog):
    offers_everything = False

    def __init__(self, parent: QWidget, jobs: JobsPanel, locations: Sequence[Location] = ()) -> None:
        """`locations` are checkpoints, or folders of runs."""
        super().__init__(parent, jobs, ExportOptions(weights_only=True), tag="_average")
        self.setWindowTitle(tr("Average checkpoints"))
        self.setAcceptDrops(True)
        # TRANSLATORS: a button that writes the average of some checkpoints.
        self.export_button.setText(tr("Average"))
        self._averages_factors = False
        self.card = SourcesCard()
        self.add_card(self.card)
        self.card.changed.connect(self._follow_sources)
        self.card.add(locations)

    def dropEvent(self, event: QDropEvent) -> None:
        self.card.add(dropped_locations(event.mimeData()))

    def _follow_sources(self) -> None:
        sources = self.card.sources
        lead = sources.lead if len(sources.taken) > 1 and not self.card.is_opening else None
        self.main.setVisible(lead is not None)
        if lead is None:
            self._wait_for_sources()
        elif (pick := self.choices.options.pick) and pick not in lead:
            self.choices.change(pick=None)
        if lead is self._source:
            self.invalidate()
        else:
            self.show_source(lead)

    def _wait_for_sources(self) -> None:
        if self.card.is_opening:
            self.wait_for(self.windowTitle(), tr("Opening…"))
            return
        self.wait_for(
            self.windowTitle(),
            tr("Add another checkpoint") if self.card.sources.entries else tr("Add two or more checkpoints"),
            tr("Drop files or a run's folder here. They may be of any format, from PyTorch or Paddle."),
            controls.button(tr("Choose files…"), self.card.choose_files),
        )

    def _planner(self) -> Planner:
        sources = self.card.sources
        averaging = sources.averaging()._replace(average_factors=self._averages_factors)
        return partial(plan_export, [entry.checkpoint for entry in sources.taken], averaging=averaging)

    def _what(self, plan: Plan) -> str:
        return tr_count(
            "Average of {count:,} checkpoint", "Average of {count:,} checkpoints", len(plan.averaged)
        )

    def _refused(self, error: CheckpointError) -> None:
        super()._refused(error)
        if isinstance(error, ChoiceNeeded) and error.setting == _AVERAGE_FACTORS.option:
            self.problem.tell(error.question, "warning", remedy_button(_AVERAGE_FACTORS, self._allow_factors))

    def _allow_factors(self, remedy: Remedy) -> None:
        self._averages_factors = True
        self.invalidate()

    def _export(self) -> None:
        """A weight that is still being typed changes the plan, which must be seen first."""
        if fields.enter_typed(self.card):
            super()._export()

    def _command(self) -> str:
        if self.plan is None:
            raise Refused(tr("No command was copied: there is nothing to export yet."))
        options, taken = self.choices.options, self.card.sources.taken
        if options.pick and any(entry.save.beside for entry in taken):
            # The command names the picked files themselves.
            options = replace(options, pick=options.pick.partition("/")[2] or None)
        options = replace(options, weights_only=False)
        flags = list(export_flags(self.out.path(), options, self.verify.wanted, self.verify.python))
        if len({entry.weight for entry in taken}) > 1:
            flags.append(Remedy("weights", ",".join(text.number(entry.weight, digits=15) for entry in taken)))
        if self._averages_factors:
            flags.append(_AVERAGE_FACTORS)
        paths = tuple(str(one.path.absolute()) for one in self.plan.averaged)
        return as_typed(Command("average", paths, tuple(flags)))
