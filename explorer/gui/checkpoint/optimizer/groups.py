"""The table of param groups."""

from collections.abc import Callable
from typing import Any, NamedTuple

from explorer.core import text
from explorer.edits.draft import Edit
from explorer.edits.rates import SetMultiplier
from explorer.edits.settings import SetValue, checked
from explorer.gui.widgets.tables import Column
from explorer.training.groups.folding import listed_groups, selector
from explorer.training.groups.multipliers import Bases
from explorer.training.naming.names import Naming
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import Group, Optimizer
from explorer.training.typed import plain, rate, spelled

LR, LR_MULT, DECAY, DECAY_MULT, MOMENTUM = range(2, 7)


class GroupRow(NamedTuple):
    """One group, or several with equal settings."""

    groups: list[Group]

    @property
    def first(self) -> Group:
        return self.groups[0]


def group_rows(optimizer: Optimizer, folded: bool) -> list[GroupRow]:
    return list(map(GroupRow, listed_groups(optimizer, folded)))


def momentum_key(optimizer: Optimizer) -> str:
    return "betas" if optimizer.groups and "betas" in optimizer.groups[0].fields else "momentum"


def group_columns(optimizer: Optimizer, naming: Naming, bases: Bases, changed: set[str]) -> list[Column]:
    def label(row: GroupRow) -> str:
        return (
            f"{len(row.groups):,} groups"
            if len(row.groups) > 1
            else f"{row.first.number}  {row.first.name or ''}"
        )

    def members(row: GroupRow) -> str:
        names = [naming.names[at] for group in row.groups[:3] for at in optimizer.members[group.number][:3]]
        count = sum(group.size for group in row.groups)
        known = ", ".join(name.text for name in names[:3] if name) + ", …" * (count > 3)
        return text.counted(count, "tensor") + f":  {known}" * any(names)

    def marker(key: str) -> Callable[[GroupRow], str | None]:
        return lambda row: "accent" if f"{row.first.path}/{key}" in changed else None

    def number_column(title: str, key: str, value: Callable[[Group], float | None], hint: str) -> Column:
        def shown(row: GroupRow, digits: int = 5) -> str:
            return "–" if (found := value(row.first)) is None else text.number(found, digits)

        def typed(row: GroupRow) -> str | None:
            usable = key in row.first.fields or optimizer.framework == "paddle"
            return shown(row, 12).replace("–", "") if usable else None

        def tooltip(row: GroupRow) -> str:
            undefined = value(row.first) is None and key in row.first.fields
            return (
                "The base is 0, so there is no multiplier."
                if undefined
                else f"{shown(row, 15)}\n{hint}. Double-click to edit."
            )

        return Column(
            title, shown, 11, True, tooltip, marker(key), typed, lambda row, given: rate(given, title)
        )

    key = momentum_key(optimizer)

    def momentum(row: GroupRow) -> Any:
        return row.first.fields.get(key)

    return [
        Column("Group", label, 14, tooltip=lambda row: f"{selector(row.groups)} {row.first.name or ''}"),
        Column("Parameters", members, prose=True),
        number_column("lr", "lr", lambda group: group.lr, catalog.meaning("lr")),
        number_column("lr ×", "lr", bases.lr_mult, "lr = this × base lr"),
        number_column(
            "decay", "weight_decay", lambda group: group.weight_decay, catalog.meaning("weight_decay")
        ),
        number_column("decay ×", "weight_decay", bases.decay_mult, "weight decay = this × base decay"),
        Column(
            key,
            lambda row: "–" if momentum(row) is None else catalog.memory_in_words(plain(momentum(row))),
            30 if key == "betas" else 20,
            right=True,
            tooltip=lambda row: catalog.meaning(key),
            mark=marker(key),
            typed=lambda row: None if momentum(row) is None else spelled(momentum(row)),
            check=lambda row, given: checked(catalog.HYPERPARAMETERS[key], momentum(row), given, key),
        ),
    ]


def edit_for(optimizer: Optimizer, groups: list[Group], column: int, typed: str) -> Edit:
    chosen = selector(groups)
    if column in (LR_MULT, DECAY_MULT):
        return SetMultiplier("lr" if column == LR_MULT else "decay", chosen, typed, optimizer.path)
    key = {LR: "lr", DECAY: "weight_decay", MOMENTUM: momentum_key(optimizer)}[column]
    return SetValue(f"{chosen}:{key}", typed, optimizer.path)
