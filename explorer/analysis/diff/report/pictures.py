"""The report's heatmaps and histograms of the tensors that changed most."""

import base64

from explorer.analysis.diff.comparison import TensorPair
from explorer.analysis.diff.labels import change_text
from explorer.analysis.diff.report.png import as_png
from explorer.analysis.diff.report.template import NOTHING, Html, concatenated, fill
from explorer.analysis.measures import colouring
from explorer.analysis.measures.counts import Histogram, histograms
from explorer.analysis.measures.matrices import Difference, MatrixView, Slicing
from explorer.analysis.measures.statistics import statistics_of_all
from explorer.analysis.measures.thumbnails import picture_of, whole_box
from explorer.core import text
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.shapes import Array

_MAX_PICTURED = 4
_HEATMAP_CELLS = (192, 192)
_TITLES = ("A", "B", "B − A")
# Width over height: of an ordinary heatmap, and the least for one whose kernels are kept square.
_ASPECT, _NARROWEST = 1.2, 0.4
# In the units of the template's viewBox: a histogram's width and height, and the height of its tallest bin.
_HISTOGRAM_SIZE = 100
_TALLEST_BIN = 98


def pictures_of_largest(largest_first: list[TensorPair], progress: Progress) -> Html:
    """Parameters go before other tensors, and matrices before vectors."""
    changed = [pair for pair in largest_first if pair.distance and pair.distance.elements > 1]
    changed.sort(key=lambda pair: (pair.role != "parameter", len(pair.first.tensor.shape) < 2))
    return concatenated(_pictures(pair, progress) for pair in changed[:_MAX_PICTURED])


def _pictures(pair: TensorPair, progress: Progress) -> Html:
    assert pair.distance
    a, b = pair.both
    statistics = [found for found in statistics_of_all([a, b], progress) if found]
    if len(statistics) < 2:
        return NOTHING
    slicing = Slicing.first_of(a.shape)
    matrices = [slicing.of(tensor) for tensor in (a, b, Difference(a, b))]
    shown = colouring.coloured(
        [picture_of(one, whole_box(one), _HEATMAP_CELLS, progress) for one in matrices]
    )
    pictures = list(map(_heatmap, _TITLES, matrices, (one.values for one in shown.pictures), shown.spans))
    if any(found.finite for found in statistics):
        pictures.append(_histograms(*histograms([a, b], statistics, progress)))
    facts = [text.shape(a.shape), tr("relative change: {change}", change=change_text(pair.distance))]
    if slicing.rgb:
        facts.append("RGB")
    elif matrices[0].numel < a.numel:
        facts.append(tr("first slice"))
    name = pair.shown_path
    return fill(
        "pictures", name=name, facts=" · ".join(facts), pictures=concatenated(pictures), legend=shown.legend
    )


def _heatmap(title: str, matrix: MatrixView, values: Array, span: colouring.ColourRange) -> Html:
    light, dark = (
        base64.b64encode(as_png(colouring.paint(values, span, is_dark))).decode() for is_dark in (False, True)
    )
    rows, columns = matrix.shape
    aspect = _ASPECT if matrix.tile_shape == (1, 1) else max(columns / rows, _NARROWEST)
    rings = [
        *_rings("outlier", colouring.ringed_outliers(values, span), values),
        *_rings("fault", colouring.ringed_faults(values), values),
    ]
    return fill(
        "heatmap",
        title=title,
        light=light,
        dark=dark,
        aspect=f"{aspect:.3f}",
        rings=concatenated(rings),
        range=_range(span.low, span.high),
    )


def _rings(kind: str, cells: Array, values: Array) -> list[Html]:
    percentages = 100 * (cells + 0.5) / values.shape[:2]
    return [fill("ring", kind=kind, x=f"{x:.1f}", y=f"{y:.1f}") for y, x in percentages]


def _histograms(a: Histogram, b: Histogram) -> Html:
    tallest = int(max(a.counts.max(), b.counts.max()))
    return fill(
        "histograms",
        steps_a=_outline(a.counts, tallest),
        steps_b=_outline(b.counts, tallest),
        # TRANSLATORS: this and the next are styles of line, in the key of a chart.
        solid=tr("solid"),
        dashed=tr("dashed"),
        range=_range(float(a.edges[0]), float(a.edges[-1])),
    )


def _outline(counts: Array, tallest: int) -> str:
    """As the commands of an SVG path: up or down to each bin's height, and then across it."""
    width = _HISTOGRAM_SIZE / len(counts)
    return "".join(f"V{_HISTOGRAM_SIZE - _TALLEST_BIN * count / tallest:.1f}h{width:.3f}" for count in counts)


def _range(low: float, high: float) -> str:
    return tr("{low} to {high}", low=text.number(low, 3), high=text.number(high, 3))
