"""The report's heatmaps and histograms of the tensors that changed most."""

import base64

from explorer.analysis.diff.comparison import TensorPair
from explorer.analysis.diff.report.png import as_png
from explorer.analysis.diff.report.template import NOTHING, Html, concatenated, fill
from explorer.analysis.measures.colouring import ColourRange, colour_range, paint
from explorer.analysis.measures.counts import Histogram, histograms
from explorer.analysis.measures.matrices import Difference, Slicing
from explorer.analysis.measures.statistics import statistics_of_all
from explorer.analysis.measures.thumbnails import thumbnail, whole_box
from explorer.core import text
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.shapes import Array
from explorer.core.tree import join

_MAX_PICTURED = 4
_HEATMAP_CELLS = (128, 128)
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
    of_a, of_b, of_change = (
        thumbnail(matrix, whole_box(matrix), _HEATMAP_CELLS, progress).values for matrix in matrices
    )
    shared_range = colour_range([of_a, of_b])
    pictures = [
        _heatmap("A", of_a, shared_range),
        _heatmap("B", of_b, shared_range),
        _heatmap("B − A", of_change, colour_range([of_change])),
    ]
    if any(found.finite for found in statistics):
        pictures.append(_histograms(*histograms([a, b], statistics, progress)))
    facts = [text.shape(a.shape), tr("relative L2 {change}", change=text.number(pair.distance.rel_l2, 3))]
    if matrices[0].numel < a.numel:
        facts.append(tr("first slice"))
    name = join(pair.section, pair.name)
    return fill("pictures", name=name, facts=" · ".join(facts), pictures=concatenated(pictures))


def _heatmap(title: str, values: Array, span: ColourRange) -> Html:
    png = base64.b64encode(as_png(paint(values, span, dark=False))).decode()
    return fill("heatmap", title=title, png=png, range=_range(*span))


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
    return tr("{low} to {high}", low=text.number(low, 2), high=text.number(high, 2))
