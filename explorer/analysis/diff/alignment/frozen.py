"""Marks the weights that no optimizer trained on the way from A to B."""

from explorer.analysis.diff.comparison import TensorPair
from explorer.core.checkpoint import Checkpoint
from explorer.training.trained import training_of

# What A and B say of such a weight. A lack of state in B alone may be a momentum that was reset.
_UNTRAINED = {
    ("frozen", "frozen"),
    ("idle", "frozen"),
    (None, "frozen"),
    ("frozen", "idle"),
    ("idle", "idle"),
}


def mark_frozen(pairs: list[TensorPair], a: Checkpoint, b: Checkpoint) -> None:
    in_b = training_of(b)
    if {"frozen", "idle"}.isdisjoint(in_b.values()):
        return
    in_a = training_of(a)
    for pair in pairs:
        if pair.a and pair.b:
            pair.frozen = (in_a.get(pair.a.path), in_b.get(pair.b.path)) in _UNTRAINED
