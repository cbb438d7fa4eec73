"""Small models written as names and shapes, and the ways in which tests look at a matching."""

from explorer.convert.matching.matcher import match
from explorer.convert.matching.model import Model
from explorer.convert.matching.results import Pin

SQUARE, WIDE, NARROW, NORM = (8, 8), (32, 8), (8, 32), (8,)


def model(layers, bias=True, is_sorted=False, **facts):
    """`layers` has each weight's shape as torch's Linear stores it. A name that ends in "!" is a bare key."""
    shapes = {}
    for name, shape in layers.items():
        if name.endswith("!"):
            shapes[name[:-1]] = shape
            continue
        is_flipped = facts.get("is_paddle") and len(shape) == 2 and "embed" not in name
        shapes[f"{name}.weight"] = shape[::-1] if is_flipped else shape
        if bias and "embed" not in name:
            shapes[f"{name}.bias"] = shape[:1]
    return Model(dict(sorted(shapes.items())) if is_sorted else shapes, **facts)


def blocks(pattern, numbers, layers):
    numbers = range(numbers) if isinstance(numbers, int) else numbers
    return {f"{pattern.format(number)}.{name}": shape for number in numbers for name, shape in layers.items()}


def matched(source, target, *pins):
    sides = (one if isinstance(one, Model) else model(one) for one in (source, target))
    return match(*sides, [pin if isinstance(pin, Pin) else Pin(*pin.split("=")) for pin in pins])


def sources(matching):
    """By target layer: its sources joined by "+", or "open" or "missing"."""
    return {one.target: "+".join(one.sources) or one.how for one in matching.layers if one.target}


def layer(matching, target):
    return next(one for one in matching.layers if one.target == target)
