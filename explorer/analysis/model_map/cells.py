"""What a map consists of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple


@dataclass(frozen=True, eq=False)
class Cell:
    """One layer, or several where the model has too many: a block's experts, or a run of blocks."""

    name: str
    row: int
    column: int
    # Its tensors, and those of them that stand for it: the weight, and not the bias.
    keys: tuple[str, ...] = ()
    main: tuple[str, ...] = ()
    # A norm, a bias or the like, whose figures are not those of a matrix.
    minor: bool = False
    # What its bytes count towards: its stage, or the part of a block such as mlp.
    part: str = ""


class Stage(NamedTuple):
    title: str
    columns: list[str]
    # More than its columns, if those take in several each.
    blocks: int = 0


class Panel(NamedTuple):
    """Roles down, and blocks across. Stages stand side by side, and their columns count on."""

    rows: list[str]
    stages: list[Stage]
    cells: list[Cell]

    @property
    def column_count(self) -> int:
        return sum(len(stage.columns) for stage in self.stages)


@dataclass(frozen=True, eq=False)
class ModelMap:
    panels: list[Panel] = field(default_factory=list)
    # What lies outside the repeated blocks, each cell with its label.
    strip: dict[Cell, str] = field(default_factory=dict)

    @property
    def cells(self) -> list[Cell]:
        return [*(cell for panel in self.panels for cell in panel.cells), *self.strip]


def round_number_above(least: float) -> int:
    """1, 2, 5, 10, 20 and so on: how many blocks make a column, or how many columns a label."""
    numbers: Iterator[int] = (step * 10**power for power in count() for step in (1, 2, 5))
    return next(number for number in numbers if number >= least)


def grid(rows: Sequence[str], columns: Sequence[str]) -> ModelMap:
    """A plain table."""
    cells = [
        Cell(f"{row_label} · {column_label}", row, column)
        for row, row_label in enumerate(rows)
        for column, column_label in enumerate(columns)
    ]
    return ModelMap([Panel(list(rows), [Stage("", list(columns))], cells)] if cells else [])
