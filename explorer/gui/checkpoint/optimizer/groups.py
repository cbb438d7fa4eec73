"""The table of param groups."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from PySide6.QtCore import Qt, Signal

from explorer.core import text
from explorer.core.compare import differs
from explorer.core.messages import labelled, tr, tr_count
from explorer.edits.draft import Edit
from explorer.edits.edited import Edited
from explorer.edits.rates import SetMultiplier
from explorer.edits.settings import SetValue
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tables import Table
from explorer.training.groups.folding import listed_groups, selector
from explorer.training.groups.multipliers import Bases
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.values.parsing import checked, rate
from explorer.training.values.plain import describe_plain, is_editable, plain, spelled

# The numbers of the columns that can be edited.
LR, LR_MULT, DECAY, DECAY_MULT, MOMENTUM = range(2, 7)

_NO_VALUE = "–"


class GroupRow(NamedTuple):
    """One group, or several with equal settings."""

    groups: list[Group]

    @property
    def first(self) -> Group:
        return self.groups[0]

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(group.number for group in self.groups)

    @property
    def label(self) -> str:
        if len(self.groups) > 1:
            return tr_count("{count:,} group", "{count:,} groups", len(self.groups))
        return f"{self.first.number}  {self.first.name or ''}"


class GroupsTable(Table[GroupRow]):
    edit_wanted = Signal(object)

    def __init__(self) -> None:
        super().__init__(tr("Param groups"), [])
        self._optimizer: Optimizer | None = None
        self.all_rows: list[GroupRow] = []
        self._columns: list[Column] = []
        # By the numbers of a row's groups.
        self._rules: dict[tuple[int, ...], str] = {}
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.entered.connect(self._edit)

    def show_optimizer(self, edited: Edited, optimizer: Optimizer, bases: Bases, folded: bool) -> None:
        """It keeps the selection, and does not announce it. The rules follow."""
        if self._optimizer is None or _grouping(optimizer) != _grouping(self._optimizer):
            self._rules.clear()
        self._optimizer = optimizer
        self.all_rows = list(map(GroupRow, listed_groups(optimizer, folded)))
        self._columns = _GroupColumns(optimizer, bases, _changed(edited, optimizer), self._rules).all()
        self.show_only(None)

    def show_rules(self, rules: dict[tuple[int, ...], str]) -> None:
        self._rules.update(rules)
        self.viewport().update()

    def show_only(self, numbers: set[int] | None) -> None:
        """The rows that have one of these groups, or all."""
        rows = [row for row in self.all_rows if numbers is None or not numbers.isdisjoint(row.numbers)]
        self.blockSignals(True)
        self.show_rows(rows, self._columns, keep=True)
        if not self.chosen():
            self.selectRow(0)
        self.blockSignals(False)

    def forget_optimizer(self) -> None:
        self._optimizer, self.all_rows, self._columns = None, [], []
        self.show_rows([])

    def chosen_groups(self) -> list[Group]:
        """With no selection, those of the first row."""
        return [group for row in self.chosen() or self.rows[:1] for group in row.groups]

    def select_group(self, number: int) -> None:
        for at, row in enumerate(self.rows):
            if any(group.number == number for group in row.groups):
                self.selectRow(at)
                return
        self.selectRow(0)

    def _edit(self, row: GroupRow, column: int, typed: str) -> None:
        """What is typed into one of several selected rows goes to them all."""
        assert self._optimizer is not None
        is_chosen = any(row is other for other in self.chosen())
        groups = self.chosen_groups() if is_chosen else row.groups
        self.edit_wanted.emit(_edit_for(self._optimizer, selector(groups), column, typed))


def _edit_for(optimizer: Optimizer, groups: str, column: int, typed: str) -> Edit:
    if column == LR_MULT:
        return SetMultiplier("lr", groups, typed, optimizer.path)
    if column == DECAY_MULT:
        return SetMultiplier("decay", groups, typed, optimizer.path)
    key = {LR: "lr", DECAY: "weight_decay", MOMENTUM: _momentum_key(optimizer)}[column]
    return SetValue(f"{groups}:{key}", typed, optimizer.path)


def _grouping(optimizer: Optimizer) -> object:
    return optimizer.path, [group.fields["params"] for group in optimizer.groups]


def _changed(edited: Edited, optimizer: Optimizer) -> Callable[[Group, str], bool]:
    """Tells whether a group's setting differs from the one that its first parameter had."""
    original = next((one for one in optimizers(edited.original) if one.path == optimizer.path), optimizer)
    edits = edited.optimizer_edits.get(optimizer.path)
    origins = edits.origins if edits else {}

    def is_changed(group: Group, key: str) -> bool:
        first = next(iter(group.fields["params"]), None)
        number = origins.get(first, (len(original.groups), 0))[0] if origins else group.number
        if number >= len(original.groups):
            return True
        return differs(original.groups[number].fields.get(key), group.fields.get(key))

    return is_changed


def _momentum_key(optimizer: Optimizer) -> str:
    return "betas" if optimizer.groups and "betas" in optimizer.groups[0].fields else "momentum"


@dataclass
class _GroupColumns:
    optimizer: Optimizer
    bases: Bases
    is_changed: Callable[[Group, str], bool]
    rules: dict[tuple[int, ...], str]

    def all(self) -> list[Column]:
        bases = self.bases
        return [
            Column(
                tr("Group"),
                lambda row: row.label,
                10,
                tooltip=lambda row: f"{selector(row.groups)} {row.first.name or ''}",
            ),
            Column(tr("Parameters"), self._members, prose=True),
            self._number(tr("lr"), "lr", lambda group: group.lr, catalog.meaning("lr")),
            self._number(tr("lr ×"), "lr", bases.lr_mult, tr("lr = this × base lr")),
            self._number(
                tr("decay"), "weight_decay", lambda group: group.weight_decay, catalog.meaning("weight_decay")
            ),
            self._number(
                tr("decay ×"), "weight_decay", bases.decay_mult, tr("weight decay = this × base decay")
            ),
            self._momentum(),
        ]

    def _members(self, row: GroupRow) -> str:
        count = sum(group.size for group in row.groups)
        tensors = tr_count("{count:,} tensor", "{count:,} tensors", count)
        rule = self.rules.get(row.numbers)
        return labelled(tensors, rule) if rule else tensors

    def _mark_if_changed(self, key: str) -> Callable[[GroupRow], str | None]:
        return lambda row: "accent" if self.is_changed(row.first, key) else None

    def _number(
        self, title: str, key: str, value_of: Callable[[Group], float | None], meaning: str
    ) -> Column:
        def shown(row: GroupRow, digits: int = 5, missing: str = _NO_VALUE) -> str:
            value = value_of(row.first)
            return missing if value is None else text.number(value, digits)

        def typed(row: GroupRow) -> str | None:
            # Where the file has no groups, the edit is answered with the code that makes it.
            if key in row.first.fields or not self.optimizer.saves_groups:
                return shown(row, 12, missing="")
            return None

        def tooltip(row: GroupRow) -> str:
            if value_of(row.first) is None and key in row.first.fields:
                return tr("The base is 0, so there is no multiplier.")
            return tr("{value}\n{meaning}. Double-click to edit.", value=shown(row, 15), meaning=meaning)

        return Column(
            title,
            shown,
            10,
            right=True,
            tooltip=tooltip,
            mark=self._mark_if_changed(key),
            typed=typed,
            check=lambda row, given: rate(given, title),
        )

    def _momentum(self) -> Column:
        key = _momentum_key(self.optimizer)

        def value_of(row: GroupRow) -> Any:
            return row.first.fields.get(key)

        def shown(row: GroupRow) -> str:
            value = plain(value_of(row))
            if value is None:
                return _NO_VALUE
            return spelled(value) if is_editable(value) else describe_plain(value)

        def tooltip(row: GroupRow) -> str:
            memory = "" if value_of(row) is None else catalog.memory_in_words(plain(value_of(row)))
            return f"{memory}\n{self.optimizer.setting_meaning(key)}".strip()

        return Column(
            key,
            shown,
            11,
            right=True,
            tooltip=tooltip,
            mark=self._mark_if_changed(key),
            typed=lambda row: None if value_of(row) is None else spelled(value_of(row)),
            check=lambda row, given: checked(catalog.HYPERPARAMETERS[key], value_of(row), given, key),
        )
