"""Marks the weights that no optimizer trained on the way from A to B."""

from explorer.analysis.diff.comparison import PlacedTensor, TensorPair
from explorer.analysis.diff.modules import layer_of, modules_around
from explorer.core.checkpoint import Checkpoint
from explorer.training.trained import Training, training_of

# What A and B say of such a weight. A lack of state in B alone may be a momentum that was reset.
_UNTRAINED = {
    ("frozen", "frozen"),
    ("idle", "frozen"),
    (None, "frozen"),
    ("frozen", "idle"),
    ("idle", "idle"),
}
_SURELY_WEIGHTS = ("weight", "bias")


def mark_frozen(pairs: list[TensorPair], a: Checkpoint, b: Checkpoint) -> None:
    in_b = training_of(b)
    if {"frozen", "idle"}.isdisjoint(in_b.values()):
        return
    in_a = training_of(a)
    weights = [pair for pair in pairs if pair.role == "parameter" and pair.a and pair.b]
    untrained = {pair for pair in weights if (_state(in_a, pair.a), _state(in_b, pair.b)) in _UNTRAINED}
    # No optimizer holds a buffer either, such as a codebook or a spectral norm's u, and those do move.
    # So a tensor of another name counts only inside a module whose weights are frozen.
    modules = modules_around(pair.name for pair in untrained if pair.name.endswith(_SURELY_WEIGHTS))
    modules -= modules_around(pair.name for pair in weights if pair not in untrained)
    for pair in untrained:
        is_in_optimizer = _state(in_b, pair.b) == "idle"
        pair.frozen = is_in_optimizer or pair.name.endswith(_SURELY_WEIGHTS) or layer_of(pair.name) in modules


def _state(training: dict[str, Training], placed: PlacedTensor | None) -> Training | None:
    return training.get(placed.path) if placed else None
