"""How far each layer has moved since a run's first checkpoint."""

from collections import defaultdict
from pathlib import Path

from explorer.analysis.diff.alignment.checkpoints import align
from explorer.analysis.diff.comparison import TensorPair
from explorer.analysis.diff.distance import Tolerance
from explorer.analysis.diff.measure import measure
from explorer.analysis.diff.modules import total_distance
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.core.errors import Unreadable
from explorer.core.progress import Progress
from explorer.formats.opening import open_checkpoint

# Layers are gathered into the deepest modules of which there are at most this many.
_MAX_MODULES = 64
_MAX_DEPTH = 11


def drift(first: SavedCheckpoint, saved: SavedCheckpoint, progress: Progress) -> dict[str, float]:
    """‖now − first‖ / ‖first‖ for the parameters of each layer, or of each block in a deep model."""
    if not saved.weights or not first.weights:
        return {}
    try:
        pairs = _measured_parameters(first.weights[0], saved.weights[0], progress)
    except Unreadable:
        return {}
    of_first_model = [pair for pair in pairs if pair.section == pairs[0].section]
    return {name: total_distance(own).rel_l2 for name, own in _by_module(of_first_model).items()}


def _measured_parameters(old: Path, new: Path, progress: Progress) -> list[TensorPair]:
    with open_checkpoint(old) as a, open_checkpoint(new) as b:
        comparison = align(a, b)
        comparison.other_files_pending = False
        comparison.pairs = [
            pair
            for pair in comparison.pairs
            if pair.role == "parameter" and pair.comparable and not pair.has_codes
        ]
        measure(comparison, Tolerance(), progress)
    return comparison.pairs


def _by_module(pairs: list[TensorPair]) -> dict[str, list[TensorPair]]:
    layers = [tuple(pair.name.split(".")[:-1] or [pair.name]) for pair in pairs]
    depth = _MAX_DEPTH
    while depth > 1 and len({layer[:depth] for layer in layers}) > _MAX_MODULES:
        depth -= 1
    modules: dict[str, list[TensorPair]] = defaultdict(list)
    for pair, layer in zip(pairs, layers, strict=True):
        modules[".".join(layer[:depth])].append(pair)
    return modules
