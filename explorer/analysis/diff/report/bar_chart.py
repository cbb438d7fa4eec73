"""The report's chart of change by layer: a bar for each layer's parameters, in the model's order."""

import math

from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.modules import ModuleDistance, module_distances
from explorer.analysis.diff.report.template import NOTHING, Html, as_element_text, concatenated, fill
from explorer.core import text
from explorer.core.messages import tr

_MAX_BARS = 400
# With more bars than this, only the first and the last have a label.
_MAX_LABELLED = 12
_END_LABEL_CHARACTERS = 60
# The area of the bars, and the width of a character, in the units of the template's viewBox.
_LEFT, _WIDTH = 60, 900
_BOTTOM, _HEIGHT = 160, 150
_CHARACTER_WIDTH = 6.5
# As shares of the room that each bar has.
_BAR_WIDTH = 0.85
_BAR_MIDDLE = 0.42


def bar_chart(comparison: Comparison) -> Html:
    layers = [module for module in module_distances(comparison) if module.role == "parameter"]
    changes = list(map(_change, layers))
    if not any(changes):
        return NOTHING
    top = max(filter(math.isfinite, changes), default=0) or 1
    # Where there are too many, each bar stands for the most changed of a few neighbours.
    step = math.ceil(len(layers) / _MAX_BARS)
    shown = [max(layers[start : start + step], key=_change) for start in range(0, len(layers), step)]
    bars = []
    for place, layer in enumerate(shown):
        bars += [_bar(layer, place, len(shown), top), _label(layer.name, place, len(shown))]
    hint = tr(
        "‖B − A‖ / ‖A‖ of each layer's parameters. Magenta marks an infinite change. Point at a bar for its "
        "name."
    )
    return fill("bar_chart", top=text.number(top, 2), bars=concatenated(bars), hint=as_element_text(hint))


def _change(layer: ModuleDistance) -> float:
    return layer.distance.rel_l2


def _bar(layer: ModuleDistance, place: int, count: int, top: float) -> Html:
    change, room = _change(layer), _WIDTH / count
    height = max(_HEIGHT * min(change / top, 1), 1)
    return fill(
        "bar",
        kind=_css_class(change),
        x=f"{_LEFT + place * room:.1f}",
        y=f"{_BOTTOM - height:.1f}",
        width=f"{room * _BAR_WIDTH:.1f}",
        height=f"{height:.1f}",
        name=layer.name,
        value=text.number(change, 3),
    )


def _css_class(change: float) -> str:
    if not change:
        return "same"
    return "a" if math.isfinite(change) else "broken"


def _label(name: str, place: int, count: int) -> Html:
    room = _WIDTH / count
    if count <= _MAX_LABELLED:
        anchor, at, characters = "middle", place + _BAR_MIDDLE, int(room / _CHARACTER_WIDTH)
    elif place == 0:
        anchor, at, characters = "start", 0, _END_LABEL_CHARACTERS
    elif place == count - 1:
        anchor, at, characters = "end", count, _END_LABEL_CHARACTERS
    else:
        return NOTHING
    return fill("bar_label", x=f"{_LEFT + at * room:.1f}", anchor=anchor, name=name[-characters:])
