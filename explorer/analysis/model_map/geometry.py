"""Where each cell and label of a map goes, in pixels. The window and the HTML report draw the same."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from explorer.analysis.model_map.cells import Cell, ModelMap, Panel, Stage, round_number_above

_GAP = 2
_STAGE_GAP = 8
_PANEL_GAP = 16
_PADDING = 8
_BELOW = 4
# Panels go under one another before their columns get narrower than this.
_NARROW_COLUMN = 9
_WIDE_COLUMN = 320
_TALL_ROW = 64
_TALL_TILE = 120
_MAX_STRETCH = 1.5
_LABELS_SHARE = 0.3


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Label(NamedTuple):
    """Its text may be wider than its box, and is then to be cut."""

    text: str
    box: Box
    align: Literal["left", "centre", "right"]


@dataclass
class Drawing:
    cells: dict[Cell, Box] = field(default_factory=dict)
    # The places of roles that a block lacks.
    absent: list[Box] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    height: float = 0

    def next_to(self, cell: Cell, right: int, down: int) -> Cell:
        """The nearest cell in this direction, in the same row or column if there is one. Or else `cell`."""
        own = self.cells[cell]
        distances = {}
        for other, box in self.cells.items():
            x, y = box.x + box.width / 2 - own.x - own.width / 2, box.y - own.y
            if right and not y and x * right > 0:
                distances[other] = (0.0, abs(x))
            elif y * down > 0:
                distances[other] = (max(abs(x) - (box.width + own.width) / 2 + _GAP / 2, 0), abs(y))
        return min(distances, key=distances.__getitem__, default=cell)


def place(
    model_map: ModelMap, width: float, height: float, text_width: Callable[[str], float], line: float
) -> Drawing:
    """The map fits `width`, and `height` too unless its rows would get lower than a `line` of text.

    The labels of the strip go inside its cells, and are not among the drawing's.
    """
    return _Placer(model_map, width, text_width, line).fitted(height)


class _Placer:
    def __init__(
        self, model_map: ModelMap, width: float, text_width: Callable[[str], float], line: float
    ) -> None:
        self._map = model_map
        self._width = width
        self._text_width = text_width
        self._line = line
        self._titled = sum(len(panel.stages) for panel in model_map.panels) > 1
        self._drawing = Drawing()

    def fitted(self, height: float) -> Drawing:
        bands = self._bands()
        strip = self._strip_lines()
        around = len(bands) * ((2 * self._line + _GAP if self._titled else self._line) + _BELOW)
        rows = sum(max(len(panel.rows) for panel in band) for band in bands)
        tile = self._line + _PADDING
        if not bands:
            tile = min(max(height // max(len(strip), 1) - _GAP, tile), _TALL_TILE)
        row = (height - around - len(strip) * (tile + _GAP)) / max(rows, 1)
        for band in bands:
            self._place_band(band, int(min(max(row, self._line - 1), _TALL_ROW)))
        for cells in strip:
            self._place_strip_line(cells, tile)
        return self._drawing

    def _labels_width(self, panel: Panel) -> float:
        return min(max(map(self._text_width, panel.rows)), _LABELS_SHARE * self._width) + _PADDING

    def _beside_columns(self, band: list[Panel]) -> float:
        gaps = sum(_STAGE_GAP * (len(panel.stages) - 1) for panel in band) + _PANEL_GAP * (len(band) - 1)
        return gaps + sum(map(self._labels_width, band))

    def _column_width(self, band: list[Panel]) -> float:
        return (self._width - self._beside_columns(band)) / sum(panel.column_count for panel in band)

    def _bands(self) -> list[list[Panel]]:
        """The panels that stand side by side."""
        bands: list[list[Panel]] = []
        for panel in self._map.panels:
            if bands and self._column_width([*bands[-1], panel]) >= _NARROW_COLUMN:
                bands[-1].append(panel)
            else:
                bands.append([panel])
        return bands

    def _place_band(self, band: list[Panel], row: float) -> None:
        column = min(max(self._column_width(band), 0.1), _WIDE_COLUMN)
        top = self._drawing.height + (self._line + _GAP if self._titled else 0)
        left = 0.0
        for panel in band:
            left = self._place_panel(panel, Box(left, top, column, row)) + _PANEL_GAP
        self._drawing.height = top + row * max(len(panel.rows) for panel in band) + self._line + _BELOW

    def _place_panel(self, panel: Panel, first: Box) -> float:
        """`first` has the panel's corner and the size of one place. Returns the panel's right edge."""
        left, top, column, row = first
        labels, room = self._drawing.labels, self._labels_width(panel)
        for number, name in enumerate(panel.rows):
            labels.append(Label(name, Box(left, top + number * row, room - _PADDING, row - _GAP), "right"))
        left += room
        lefts = []
        for stage in panel.stages:
            width = column * len(stage.columns)
            if self._titled:
                self._label_stage(
                    stage, Box(left, top - self._line - _GAP, width + _STAGE_GAP / 2, self._line)
                )
            self._label_columns(stage, Box(left, top + row * len(panel.rows), column, self._line))
            lefts += [left + number * column for number in range(len(stage.columns))]
            left += width + _STAGE_GAP
        gap = min(_GAP, column // 4)
        boxes = {
            (number, at): Box(x, top + number * row, column - gap, row - _GAP)
            for number in range(len(panel.rows))
            for at, x in enumerate(lefts)
        }
        self._drawing.cells.update((cell, boxes.pop((cell.row, cell.column))) for cell in panel.cells)
        self._drawing.absent += boxes.values()
        return left - _STAGE_GAP

    def _label_stage(self, stage: Stage, box: Box) -> None:
        """With little room, down.0 becomes d0."""
        title = stage.title
        if self._text_width(title) > box.width and title[-1:].isdigit():
            title = re.sub(r"([^\W\d_])[^\W\d]*\.?", r"\1", title)
        self._drawing.labels.append(Label(title, box, "left"))

    def _label_columns(self, stage: Stage, first: Box) -> None:
        """As many as have room, at round steps, and the last."""
        last = len(stage.columns) - 1
        room = self._text_width(max(stage.columns, key=len)) + 2 * _PADDING
        step = round_number_above(room / first.width)
        numbers = [at for at in range(0, last + 1, step) if not at or (last - at) * first.width >= room]
        if last * first.width >= room:
            numbers.append(last)
        for at in numbers:
            x = min(first.x + (at + 0.5) * first.width - room / 2, self._width - room + _PADDING)
            self._drawing.labels.append(Label(stage.columns[at], first._replace(x=x, width=room), "centre"))

    def _strip_lines(self) -> list[dict[Cell, float]]:
        """Each cell with its width, which leaves room for a mark beside the label."""
        lines: list[dict[Cell, float]] = []
        for cell, label in self._map.strip.items():
            width = min(self._text_width(label) + self._line + 2 * _PADDING, self._width)
            if not lines or sum(lines[-1].values()) + width > self._width:
                lines.append({})
            lines[-1][cell] = width
        return lines

    def _place_strip_line(self, widths: dict[Cell, float], height: float) -> None:
        stretch = self._width / sum(widths.values())
        if self._map.panels:
            stretch = min(stretch, _MAX_STRETCH)
        left = 0.0
        for cell, width in widths.items():
            self._drawing.cells[cell] = Box(left, self._drawing.height, width * stretch - _GAP, height)
            left += width * stretch
        self._drawing.height += height + _GAP
