"""From a figure for each cell to its shade, and the legend that explains the shades."""

import math
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from explorer.analysis.model_map.cells import Cell, ModelMap
from explorer.core import text
from explorer.core.messages import tr

# With no more distinct figures than this, the legend names each.
_MAX_STEPS = 4
# Figures that lie further apart than this factor get a logarithmic scale.
_LINEAR_RANGE = 20


class Look(Enum):
    """Each is drawn in its own way, so that none rests on colour alone."""

    VALUE = auto()
    # A norm or bias on a scale of its own, in grey.
    MINOR = auto()
    ZERO = auto()
    NOT_FINITE = auto()
    UNKNOWN = auto()


class Shade(NamedTuple):
    look: Look
    # From 0 for the palest to 1 for the strongest.
    level: float = 0

    @property
    def opacity(self) -> float:
        """Of its colour over the background. The palest still differs from an empty place."""
        return 0.16 + 0.84 * self.level


class LegendEntry(NamedTuple):
    """A swatch with its label, or a ramp from `low` to `label`."""

    shade: Shade
    label: str
    low: str = ""


class Scale(NamedTuple):
    low: float
    high: float

    @property
    def is_logarithmic(self) -> bool:
        return self.low > 0 and self.high > _LINEAR_RANGE * self.low

    def level(self, value: float) -> float:
        if self.high == self.low:
            return 0.6
        if self.is_logarithmic:
            return (math.log(value) - math.log(self.low)) / (math.log(self.high) - math.log(self.low))
        return (value - self.low) / (self.high - self.low)


def by_cell(
    model_map: ModelMap,
    values: Mapping[str, float | None],
    combine: Callable[[list[float]], float] = max,
    main_only: bool = False,
) -> dict[Cell, float | None]:
    """Each cell's figure, from those of its tensors. A tensor that `values` lacks is passed over.

    A NaN or Inf in any tensor shows, and a cell is not called zero while one of its tensors is None.
    """
    figures: dict[Cell, float | None] = {}
    for cell in model_map.cells:
        own = [values[key] for key in cell.keys if key in values]
        counted = [values.get(key) for key in cell.main] if main_only else own
        known = [value for value in counted if value is not None]
        faults = [value for value in own if value is not None and not math.isfinite(value)]
        if faults:
            figures[cell] = faults[0]
        else:
            figures[cell] = combine(known) if any(known) or 0 < len(known) == len(counted) else None
    return figures


def _three_digits(value: float) -> str:
    return text.number(value, 3)


class Colouring:
    """A cell that `figures` lacks, or has None for, is unknown.

    `spell` words a figure, zero too. With `minor_apart`, norms and biases do not stretch the scale.
    """

    def __init__(
        self,
        figures: Mapping[Cell, float | None],
        spell: Callable[[float], str] = _three_digits,
        unknown: str = "",
        minor_apart: bool = False,
    ) -> None:
        self._figures = figures
        self._spell = spell
        # TRANSLATORS: in the legend of a map, for layers that have no figure.
        self._unknown = unknown or tr("unknown")
        self._minor_apart = minor_apart and not all(cell.minor for cell in figures)
        self._steps: dict[Look, set[float]] = {}
        for cell in figures:
            self._steps.setdefault(self._look(cell), set()).add(figures[cell] or 0)
        self._scales = {
            look: Scale(min(steps), max(steps))
            for look, steps in self._steps.items()
            if look in (Look.VALUE, Look.MINOR)
        }

    def _look(self, cell: Cell) -> Look:
        figure = self._figures.get(cell)
        if figure is None:
            return Look.UNKNOWN
        if not math.isfinite(figure):
            return Look.NOT_FINITE
        if figure == 0:
            return Look.ZERO
        return Look.MINOR if cell.minor and self._minor_apart else Look.VALUE

    def shade(self, cell: Cell) -> Shade:
        look = self._look(cell)
        return Shade(look, self._scales[look].level(self._figures[cell] or 0) if look in self._scales else 0)

    def reading(self, cell: Cell) -> str:
        figure = self._figures.get(cell)
        if figure is None:
            return self._unknown
        if math.isfinite(figure):
            return self._spell(figure)
        return "NaN" if math.isnan(figure) else "Inf"

    def legend(self) -> Iterable[LegendEntry]:
        if Look.UNKNOWN in self._steps:
            yield LegendEntry(Shade(Look.UNKNOWN), self._unknown)
        if Look.NOT_FINITE in self._steps:
            yield LegendEntry(Shade(Look.NOT_FINITE), tr("NaN or Inf"))
        if Look.ZERO in self._steps:
            yield LegendEntry(Shade(Look.ZERO), self._spell(0))
        if Look.MINOR in self._steps:
            # TRANSLATORS: in the legend of a map, for layers that are shaded on a scale of their own.
            yield LegendEntry(Shade(Look.MINOR, 0.5), tr("norms, biases"))
        if scale := self._scales.get(Look.VALUE):
            yield from self._scale_legend(scale, self._steps[Look.VALUE])

    def _scale_legend(self, scale: Scale, steps: set[float]) -> list[LegendEntry]:
        if len(steps) <= _MAX_STEPS:
            named = {self._spell(step): Shade(Look.VALUE, scale.level(step)) for step in sorted(steps)}
            return [LegendEntry(shade, label) for label, shade in named.items()]
        high = self._spell(scale.high)
        # TRANSLATORS: the upper end of a logarithmic colour scale.
        label = tr("{value} (log)", value=high) if scale.is_logarithmic else high
        return [LegendEntry(Shade(Look.VALUE, 1), label, self._spell(scale.low))]
