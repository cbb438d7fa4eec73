"""A comparison as one HTML page with its charts. It has no scripts, and loads nothing."""

import base64
import html
import math
import struct

import numpy as np
from zlib_ng import zlib_ng

from explorer.analysis.diff import words
from explorer.analysis.diff.pairs import Comparison, Pair
from explorer.analysis.measures import colouring
from explorer.analysis.measures.counts import Histogram, histograms
from explorer.analysis.measures.planes import Difference, Slicing, overview
from explorer.analysis.measures.statistics import statistics_of_all
from explorer.core import text
from explorer.core.progress import Progress
from explorer.core.resources import resource
from explorer.core.shapes import Array
from explorer.core.tree import join

_PICTURED = 4
_MAX_ROWS = 5000
_MAX_BARS = 400
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def _text(words: object) -> str:
    return html.escape(text.printable(str(words)))


def _figure(value: float, digits: int = 3) -> str:
    return text.number(value, digits)


def report(comparison: Comparison, progress: Progress) -> bytes:
    a, b = map(_text, comparison.titles)
    differing = sorted(
        (pair for pair in comparison.pairs if pair.status != "same"), key=words.by_change, reverse=True
    )
    same = [pair for pair in comparison.pairs if pair.status == "same"]
    changed = [pair for pair in differing if pair.figures and pair.figures.elements > 1]
    pictured = sorted(
        changed, key=lambda pair: (pair.role != "parameter", not pair.a or len(pair.a.tensor.shape) < 2)
    )[:_PICTURED]
    values = [[one.a or one.b, words.old_to_new(one.old, one.new)] for one in comparison.values]
    sections = {
        "Why B would not load where A does": _list(comparison.obstacles),
        "Not compared": _list([f"{one.name}: {one.reason}" for one in comparison.unread]),
        "How they were lined up": _list(comparison.aligned),
        "Change by layer": _layer_chart(comparison),
        "Changed values": _table(["Value", "Old -> new"], values, ()),
        "Largest changes": "".join(_pictures(pair, progress) for pair in pictured),
        "Tensors that differ": _pair_table(differing),
        "Tensors that are the same": f"<details><summary>{len(same):,}</summary>{_pair_table(same)}</details>"
        * bool(same),
    }
    page = (
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><meta name="viewport" '
        'content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><title>{a} and {b}</title>'
        f"<style>{resource('report.css').read_text()}</style>"
        f"<h1><small>A</small> {a} <small>B</small> {b}</h1><p "
        f"class='summary'>{_text(words.summary(comparison))}</p>"
        + "".join(f"<h2>{title}</h2>{body}" for title, body in sections.items() if body)
    )
    return (page + "</html>\n").encode()


def _list(lines: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{_text(line)}' for line in lines)}</ul>" if lines else ""


def _table(header: list[str], rows: list[list[str | None]], numeric: tuple[int, ...]) -> str:
    def line(tag: str, cells: list[str] | list[str | None]) -> str:
        return "<tr>" + "".join(
            f"<{tag}{' class=number' * (at in numeric)}>{_text(cell or '')}" for at, cell in enumerate(cells)
        )

    more = f"<p>and {len(rows) - _MAX_ROWS:,} more, which the JSON lists.</p>" * (len(rows) > _MAX_ROWS)
    return (
        f"<table>{line('th', header)}{''.join(line('td', row) for row in rows[:_MAX_ROWS])}</table>{more}"
        if rows
        else ""
    )


def _pair_table(pairs: list[Pair]) -> str:
    rows: list[list[str | None]] = [
        [join(pair.section, pair.name), pair.status, *words.cells(pair.figures), pair.remark]
        for pair in pairs
    ]
    return _table(["Tensor", "Status", *words.FIGURES.values(), "Note"], rows, (2, 3, 4, 5))


def _layer_chart(comparison: Comparison) -> str:
    """A bar for each layer's parameters, in the model's order."""
    found = [layer for layer in words.layers(comparison) if layer.role == "parameter"]
    heights = [layer.figures.rel_l2 for layer in found]
    if not any(heights):
        return ""
    top = max((height for height in heights if math.isfinite(height)), default=0) or 1
    run = -(-len(found) // _MAX_BARS)
    shown = [
        max(range(start, min(start + run, len(found))), key=heights.__getitem__)
        for start in range(0, len(found), run)
    ]
    width, bars = 900 / len(shown), []
    for place, at in enumerate(shown):
        height = max(150 * min(heights[at] / top, 1), 1)
        kind = "same" if not heights[at] else "a" if math.isfinite(heights[at]) else "broken"
        hint = f"<title>{_text(found[at].name)}: {_figure(heights[at])}</title>"
        bars.append(
            f'<rect class={kind} x="{60 + place * width:.1f}" y="{160 - height:.1f}" '
            f'width="{width * 0.85:.1f}" height="{height:.1f}">{hint}</rect>'
        )
        if len(shown) <= 12 or place in (0, len(shown) - 1):
            anchor, x = (
                ("middle", place + 0.42)
                if len(shown) <= 12
                else ("end", place + 1)
                if place
                else ("start", 0)
            )
            room = int(width / 6.5) if len(shown) <= 12 else 60
            bars.append(
                f'<text x="{60 + x * width:.1f}" y="176" '
                f'text-anchor="{anchor}">{_text(found[at].name[-room:])}</text>'
            )
    axis = (
        f'<text x="52" y="18" text-anchor="end">{_figure(top, 2)}</text><text x="52" y="160" '
        'text-anchor="end">0</text>'
    )
    return (
        f'<svg viewBox="0 0 970 184" role="img">{axis}{"".join(bars)}</svg><p class=hint>‖B − A‖ / ‖A‖ of '
        "each layer's parameters. Magenta marks an infinite change. Point at a bar for its name.</p>"
    )


def _pictures(pair: Pair, progress: Progress) -> str:
    assert pair.a
    assert pair.b
    assert pair.figures
    tensors = [pair.a.tensor, pair.b.tensor]
    found = [one for one in statistics_of_all(tensors, progress) if one]
    if len(found) < 2:
        return ""
    planes = [Slicing.first_of(tensors[0].shape).of(tensor) for tensor in (*tensors, Difference(*tensors))]
    pictures = [
        overview(plane, tuple(slice(0, n) for n in plane.shape), (128, 128), progress).values
        for plane in planes
    ]
    spans = [colouring.levels(pictures[:2])] * 2 + [colouring.levels(pictures[2:])]
    figures = [
        f'<figure><img alt="{title}" '
        f'src="data:image/png;base64,{_png(colouring.paint(values, span, dark=False))}">'
        f"<figcaption>{title}: {_figure(span[0], 2)} to {_figure(span[1], 2)}</figcaption></figure>"
        for title, values, span in zip(("A", "B", "B − A"), pictures, spans, strict=True)
    ]
    if any(one.finite for one in found):
        figures.append(_histograms(histograms(tensors, found, progress)))
    part = " · first slice" * (planes[0].numel < tensors[0].numel)
    facts = f"{text.shape(tensors[0].shape)} · relative L2 {_figure(pair.figures.rel_l2)}{part}"
    return (
        f"<h3>{_text(join(pair.section, pair.name))} <small>{facts}</small></h3><div "
        f"class=pictures>{''.join(figures)}</div>"
    )


def _histograms(found: list[Histogram]) -> str:
    top, shapes = max(int(one.counts.max()) for one in found), []
    for kind, (_, counts) in zip("ab", found, strict=True):
        steps = "".join(f"V{100 - 98 * count / top:.1f}h{100 / len(counts):.3f}" for count in counts)
        shapes.append(f'<path class={kind} d="M0 100{steps}V100z"/>')
    span = f"{_figure(float(found[0].edges[0]), 2)} to {_figure(float(found[0].edges[-1]), 2)}"
    caption = f"<b class=a>A</b> solid, <b class=b>B</b> dashed: {span}"
    return (
        '<figure><svg viewBox="0 0 100 100" '
        f'preserveAspectRatio="none">{"".join(shapes)}</svg><figcaption>{caption}</figcaption></figure>'
    )


def _png(picture: Array) -> str:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib_ng.crc32(kind + data))

    height, width, _ = picture.shape
    lines = np.pad(picture.reshape(height, -1), ((0, 0), (1, 0))).tobytes()
    header = chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0))
    return base64.b64encode(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib_ng.compress(lines)) + chunk(b"IEND", b"")
    ).decode()
