"""Values as colours, for heatmaps in the window and in reports. The scales are safe for colour-blind eyes."""

import numpy as np

from explorer.core.shapes import Array

# The values at the two ends of a colour scale.
ColourRange = tuple[float, float]

_DIVERGING = ("053061", "4393c3", "f7f7f7", "e08214", "6b2f04")
_DIVERGING_ON_DARK = ("bfe4ff", "2f8fd0", "16181c", "d07a10", "ffe2a8")
_SEQUENTIAL = ("0b1a3a", "31588c", "21918c", "6ece58", "fde725")
# Magenta, which neither scale comes near.
NOT_FINITE = (255, 0, 255)
_STEPS = 255


def colour_range(pictures: list[Array]) -> ColourRange:
    """Centred on zero as soon as any value is negative."""
    finite = np.concatenate([values[np.isfinite(values)] for values in pictures])
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if low < 0 or low == high:
        reach = max(-low, high) or 1.0
        return -reach, reach
    return low, high


def scale(span: ColourRange, dark: bool) -> Array:
    """RGB from the low end to the high end."""
    diverging = _DIVERGING_ON_DARK if dark else _DIVERGING
    names = _SEQUENTIAL if span[0] >= 0 else diverging
    stops = np.array([list(bytes.fromhex(name)) for name in names])
    places = np.linspace(0, len(stops) - 1, _STEPS)
    channels = [np.interp(places, range(len(stops)), channel) for channel in stops.T]
    return np.stack(channels, axis=1).astype(np.uint8)


def paint(values: Array, span: ColourRange, dark: bool) -> Array:
    low, high = span
    with np.errstate(all="ignore"):
        # Halved, so that values near the top of float64 do not overflow.
        shares = ((values / 2 - low / 2) / (high / 2 - low / 2)).clip(0, 1)
        steps = (shares * (_STEPS - 1)).round().astype(np.uint8)
    picture: Array = scale(span, dark).take(steps, axis=0, mode="clip")
    picture[~np.isfinite(values)] = NOT_FINITE
    return picture
