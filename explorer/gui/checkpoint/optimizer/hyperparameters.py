"""A table of the settings of some groups, or of their schedulers, with what each means."""

from typing import Any, NamedTuple

from explorer.core.messages import labelled, tr
from explorer.core.tree import join
from explorer.formats.values import describe
from explorer.gui.widgets.table_model import Column
from explorer.training.groups.folding import likeness, selector
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.schedulers.base import Scheduler, with_nested
from explorer.training.schedulers.catalog import SCHEDULER_SETTINGS
from explorer.training.values.plain import is_editable, spelled


class HyperparameterRow(NamedTuple):
    key: str
    # What SetValue calls it.
    target: str
    value: Any
    meaning: str
    # Among the selected groups.
    varies: bool = False

    @property
    def typed(self) -> str | None:
        if not is_editable(self.value):
            return None
        return "" if self.varies else spelled(self.value)

    @property
    def shown(self) -> str:
        if self.varies:
            return tr("(varies)")
        return spelled(self.value) if is_editable(self.value) else describe(self.value)


HYPERPARAMETER_COLUMNS = [
    Column(tr("Setting"), lambda row: row.key, 15),
    Column(
        tr("Value"),
        lambda row: row.shown,
        11,
        typed=lambda row: row.typed,
        tooltip=lambda row: row.shown + "\n" + tr("Double-click to edit."),
    ),
    Column(tr("Meaning"), lambda row: row.meaning, mark=lambda row: "muted", prose=True),
]


def rows_of_groups(optimizer: Optimizer, groups: list[Group]) -> list[HyperparameterRow]:
    if not groups:
        return []
    chosen, rows = selector(groups), []
    for key, value in groups[0].settings.items():
        varies = len({likeness(group.fields.get(key)) for group in groups}) > 1
        rows.append(HyperparameterRow(key, f"{chosen}:{key}", value, optimizer.setting_meaning(key), varies))
    return rows


def rows_of_schedulers(outermost: list[Scheduler]) -> list[HyperparameterRow]:
    schedulers = with_nested(outermost)
    rows = []
    for scheduler in schedulers:
        for key, value in scheduler.fields.items():
            if key not in SCHEDULER_SETTINGS:
                continue
            meaning = SCHEDULER_SETTINGS[key].meaning
            if len(schedulers) > 1:
                meaning = labelled(scheduler.title, meaning)
            rows.append(HyperparameterRow(key, "/" + join(scheduler.path, key), value, meaning))
    return rows
