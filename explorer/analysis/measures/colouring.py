"""Values as colours, for heatmaps in the window and in reports. The scales are safe for colour-blind eyes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from explorer.analysis.measures.thumbnails import Thumbnail
from explorer.core import text
from explorer.core.messages import sentences, tr
from explorer.core.shapes import Array

# From the lowest negative value, through zero, to the highest positive one.
_DIVERGING = ("1f5fa8", "7db0e0", "f7f7f7", "f2b065", "b85a00")
_DIVERGING_ON_DARK = ("8cc8ff", "2f77b8", "1b1d22", "b86c14", "ffc370")
# No scale comes near magenta, or reaches black and white.
NOT_FINITE = (255, 0, 255)
_OUTLIER, _OUTLIER_ON_DARK = (0, 0, 0), (255, 255, 255)
_STEPS = 255
_PERCENTILE = 99
# Among fewer values, the largest is no outlier.
_FEWEST_CLIPPED = 32
_MAX_RINGS = 12
# Outliers that are closer than this share of the picture have one ring between them.
_RING_SHARE = 0.08


class ColourRange(NamedTuple):
    """The values at the two ends of a colour scale."""

    low: float
    high: float
    # The value farthest beyond the ends, if any is.
    beyond: float | None = None

    def shares(self, values: Array | float) -> Array:
        """0 at the low end, and 1 at the high end."""
        with np.errstate(all="ignore"):
            # Halved, so that values near the top of float64 do not overflow.
            return np.asarray((np.divide(values, 2) - self.low / 2) / (self.high / 2 - self.low / 2))

    def is_outlier(self, values: Array | float) -> Array:
        """Twice as far from the middle of the scale as its ends are."""
        return np.asarray(np.isfinite(values) & (np.abs(self.shares(values) - 0.5) > 1))


def colour_range(pictures: list[Array]) -> ColourRange:
    """It stops at a percentile, so that a few outliers do not wash the rest out."""
    finite = np.concatenate([values[np.isfinite(values)] for values in pictures])
    lowest, highest = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    # Zeros would hide the few elements of a sparse tensor, or of a small difference.
    sizes = np.abs(finite[finite != 0])
    reach = float(sizes.max(initial=0)) or 1.0
    if sizes.size >= _FEWEST_CLIPPED:
        reach = float(np.percentile(sizes, _PERCENTILE, method="lower"))
    farthest = max(lowest, highest, key=abs)
    low = lowest if 0 <= lowest < min(reach, highest) else -reach
    return ColourRange(low, reach, farthest if abs(farthest) > reach else None)


def scale(span: ColourRange, dark: bool) -> Array:
    """RGB from the low end to the high end. Where nothing is negative, it is the positive half."""
    names = _DIVERGING_ON_DARK if dark else _DIVERGING
    shown = names[len(names) // 2 :] if span.low >= 0 else names
    stops = np.array([list(bytes.fromhex(name)) for name in shown])
    places = np.linspace(0, len(stops) - 1, _STEPS)
    channels = [np.interp(places, range(len(stops)), channel) for channel in stops.T]
    return np.stack(channels, axis=1).astype(np.uint8)


def outlier_colour(dark: bool) -> tuple[int, int, int]:
    return _OUTLIER_ON_DARK if dark else _OUTLIER


def paint(values: Array, span: ColourRange, dark: bool) -> Array:
    """Values with a third axis are red, green and blue already."""
    with np.errstate(all="ignore"):
        picture: Array = (span.shares(values).clip(0, 1) * (_STEPS - 1)).round().astype(np.uint8)
    if values.ndim == 2:
        picture = scale(span, dark).take(picture, axis=0, mode="clip")
        picture[span.is_outlier(values)] = outlier_colour(dark)
    picture[~np.isfinite(_strongest(values))] = NOT_FINITE
    return picture


def ringed_outliers(values: Array, span: ColourRange) -> Array:
    """The row and column of the largest. One cell among thousands is a dot, which the eye would miss."""
    strongest = _strongest(values)
    cells = np.argwhere(span.is_outlier(strongest))
    left = cells[np.argsort(-np.abs(strongest[tuple(cells.T)]))]
    ringed: list[Array] = []
    while len(left) and len(ringed) < _MAX_RINGS:
        ringed.append(left[0])
        left = left[(np.abs(left - left[0]) > _RING_SHARE * np.array(strongest.shape)).any(axis=1)]
    return np.array(ringed, int).reshape(-1, 2)


def ringed_faults(values: Array) -> Array:
    """The row and column of each NaN and Inf, unless they are enough to be seen without rings."""
    cells = np.argwhere(~np.isfinite(_strongest(values)))
    return cells if len(cells) <= _MAX_RINGS else cells[:0]


def _strongest(values: Array) -> Array:
    return values if values.ndim == 2 else np.abs(values).max(axis=2)


class Coloured(NamedTuple):
    pictures: list[Thumbnail]
    # One for each picture.
    spans: list[ColourRange]
    # What the colour bars do not say.
    legend: str


def coloured(pictures: list[Thumbnail]) -> Coloured:
    """For one picture, or for A, B and B − A, of which A and B share a scale."""
    values = [picture.values for picture in pictures]
    shared = colour_range(values[:2])
    spans = [shared for _ in values[:2]] + [colour_range([one]) for one in values[2:]]
    notes = []
    if any(span.beyond is not None for span in spans):
        notes.append(tr("Clipped at the 99th percentile."))
    if outliers := [span.beyond for span in spans if span.beyond and span.is_outlier(span.beyond)]:
        notes.append(tr("Rings: outliers, up to {value}.", value=text.number(max(outliers, key=abs), 3)))
    if not all(np.isfinite(one).all() for one in values):
        notes.append(tr("Magenta: NaN or Inf."))
    return Coloured(pictures, spans, sentences(*notes))
