"""The selected groups in detail: their parameters, all their settings, and their scheduler's."""

from glob import escape
from typing import Any, NamedTuple

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtWidgets import QTabWidget

from explorer.core import text
from explorer.core.tree import join
from explorer.edits.settings import SetValue
from explorer.edits.state import ResetMomentum
from explorer.formats.values import describe
from explorer.gui.widgets import controls
from explorer.gui.widgets.tables import Column, Table
from explorer.training.groups.folding import likeness, selector
from explorer.training.naming.names import Naming
from explorer.training.naming.relations import Relation
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import Group, Optimizer, Slot
from explorer.training.schedulers.finding import Scheduler
from explorer.training.typed import is_editable, spelled


class Setting(NamedTuple):
    name: str
    # What SetValue calls it.
    target: str
    value: Any
    meaning: str
    varies: bool = False

    @property
    def typed(self) -> str | None:
        return ("" if self.varies else spelled(self.value)) if is_editable(self.value) else None

    @property
    def shown(self) -> str:
        return "(varies)" if self.varies else self.typed if self.typed is not None else describe(self.value)


_SETTINGS = [
    Column("Setting", lambda row: row.name, 15),
    Column(
        "Value",
        lambda row: row.shown,
        11,
        typed=lambda row: row.typed,
        tooltip=lambda row: f"{row.shown}\nDouble-click to edit.",
    ),
    Column("Meaning", lambda row: row.meaning, mark=lambda row: "muted", prose=True),
]
_PARAMETERS = [
    Column(
        "Parameter",
        lambda row: row.name.text if row.name else "not settled by the file",
        mark=lambda row: None if row.name else "muted",
        tooltip=lambda row: f"{row.name.text}\nThe name is {row.name.certainty}." if row.name else "",
    ),
    Column("Shape", lambda row: "" if (shape := _shape(row)) is None else text.shape(shape), 11),
]


def _buffers(row: Relation) -> str:
    return "\n".join(f"{name}: {row.optimizer.buffer_meaning(name)}" for name in row.slot.state)


def _shape(row: Relation) -> tuple[int, ...] | None:
    return row.name.weight.tensor.shape if row.name and row.name.weight else row.slot.shape


class SelectionPane(QTabWidget):
    edit_wanted = Signal(object)
    path_wanted = Signal(str)

    def __init__(self) -> None:
        super().__init__(documentMode=True)
        self._optimizer = ""
        self.steps: dict[str | None, int] = {}
        state = Column("State", lambda row: self._state(row.slot), 10, right=True, tooltip=_buffers)
        self.parameters: Table[Relation] = Table("Parameters", [*_PARAMETERS, state])
        self.settings: Table[Setting] = Table("Settings", _SETTINGS)
        self.scheduler: Table[Setting] = Table("Scheduler", _SETTINGS)
        for table in (self.parameters, self.settings, self.scheduler):
            self.addTab(table, table.accessibleName())
        for table in (self.settings, self.scheduler):
            table.entered.connect(
                lambda row, _, typed: self.edit_wanted.emit(SetValue(row.target, typed, self._optimizer))
            )
        self.parameters.activated.connect(self._show_in_tree)
        self.parameters.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.parameters.customContextMenuRequested.connect(self._open_menu)

    def show_steps(self, steps: dict[str | None, int]) -> None:
        self.steps = steps
        self.parameters.viewport().update()

    def _state(self, slot: Slot) -> str:
        if slot.path in self.steps:
            return f"step {self.steps[slot.path]:,}"
        return text.counted(len(slot.state), "buffer") if slot.state else "none"

    def show_groups(
        self, optimizer: Optimizer, naming: Naming, groups: list[Group], schedulers: list[Scheduler]
    ) -> None:
        self._optimizer = optimizer.path
        positions = (at for group in groups for at in optimizer.members[group.number])
        self.parameters.show_rows(
            [Relation(optimizer, optimizer.slots[at], naming.names[at]) for at in positions]
        )
        chosen = selector(groups)
        settings = [
            Setting(
                key,
                f"{chosen}:{key}",
                value,
                catalog.meaning(key),
                len({likeness(group.fields.get(key)) for group in groups}) > 1,
            )
            for key, value in (groups[0].settings.items() if groups else ())
        ]
        self.settings.show_rows(settings, keep=True)
        stages = [stage for scheduler in schedulers for stage in scheduler.stages]
        self.scheduler.show_rows(
            [
                Setting(
                    key,
                    "/" + join(stage.path, key),
                    value,
                    f"{stage.kind}: " * (len(stages) > 1) + catalog.SCHEDULER_SETTINGS[key].meaning,
                )
                for stage in stages
                for key, value in stage.fields.items()
                if key in catalog.SCHEDULER_SETTINGS
            ],
            keep=True,
        )
        self.setTabVisible(2, bool(self.scheduler.rows))

    def _show_in_tree(self) -> None:
        if (row := self.parameters.current()) and (path := next(iter(row.paths().values()), row.slot.path)):
            self.path_wanted.emit(path)

    def _open_menu(self, point: QPoint) -> None:
        menu = controls.popup_menu(self)
        controls.action(menu, "Show in the tree", self._show_in_tree)
        if names := [row.name.text for row in self.parameters.chosen() if row.name]:
            controls.action(
                menu,
                "Reset momentum",
                lambda: self.edit_wanted.emit(
                    [ResetMomentum(escape(name), self._optimizer) for name in names]
                ),
            )
        menu.popup(self.parameters.viewport().mapToGlobal(point))
