"""The report's model map, as inline SVG. It has the window's layout, and hover text in place of a readout."""

from unicodedata import east_asian_width

from explorer.analysis.diff.change_map import change_map
from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.report.template import NOTHING, Html, concatenated, fill
from explorer.analysis.model_map.colouring import LegendEntry, Look, Shade
from explorer.analysis.model_map.geometry import Box, Label, place

# In the units of the SVG's viewBox. The browser's font is unknown, so a letter's width is an estimate.
_WIDTH, _HEIGHT = 1040, 380
_LINE = 18
_LETTER = 7
# For each alignment: SVG's word for it, and where in its box the text is anchored.
_ANCHORS = {"left": ("start", 0), "centre": ("middle", 0.5), "right": ("end", 1)}
_STRONG = 0.6
_MARKS = {Look.NOT_FINITE: "×", Look.ZERO: "–"}


def model_map(comparison: Comparison) -> Html:
    changes = change_map(comparison)
    drawing = place(changes.model_map, _WIDTH, _HEIGHT, _text_width, _LINE)
    if not drawing.cells:
        return NOTHING
    parts = [_label(label) for label in drawing.labels]
    for cell, box in drawing.cells.items():
        shade, name = changes.colouring.shade(cell), changes.model_map.strip.get(cell, "")
        place_of_cell = {side: f"{length:.1f}" for side, length in box._asdict().items()}
        parts.append(fill("cell", reading=changes.readings[cell], **_look(shade), **place_of_cell))
        parts.append(_inside(box, shade, name))
    return fill(
        "map",
        width=str(_WIDTH),
        height=f"{drawing.height:.0f}",
        parts=concatenated(parts),
        legend=concatenated(map(_legend_entry, changes.colouring.legend())),
    )


def _text_width(words: str) -> float:
    return sum(2 * _LETTER if east_asian_width(letter) in "WF" else _LETTER for letter in words)


def _look(shade: Shade) -> dict[str, str]:
    opacity = {Look.VALUE: shade.opacity, Look.MINOR: shade.opacity / 2}.get(shade.look, 1)
    return {"look": shade.look.name.lower(), "opacity": f"{opacity:.2f}"}


def _inside(box: Box, shade: Shade, name: str) -> Html:
    """The name of a cell in the strip, after the mark that tells its look without colour."""
    words = f"{_MARKS.get(shade.look, '')} {name}".strip()
    is_strong = shade.look is Look.NOT_FINITE or (shade.look is Look.VALUE and shade.level > _STRONG)
    return _label(Label(words, box, "centre"), "strong" if is_strong else "inside") if words else NOTHING


def _label(label: Label, kind: str = "outside") -> Html:
    anchor, share = _ANCHORS[label.align]
    room = max(round(label.box.width / _LETTER), 1)
    return fill(
        "map_label",
        kind=kind,
        x=f"{label.box.x + share * label.box.width:.1f}",
        y=f"{label.box.y + label.box.height / 2:.1f}",
        anchor=anchor,
        text=label.text if len(label.text) <= room else "…" + label.text[len(label.text) - room + 1 :],
    )


def _legend_entry(entry: LegendEntry) -> Html:
    if entry.low:
        return fill("ramp", low=entry.low, high=entry.label)
    return fill("swatch", label=entry.label, **_look(entry.shade))
