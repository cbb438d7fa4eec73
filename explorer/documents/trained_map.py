"""Colours a model's map by which layers are trained, for the overview and the Optimizer page."""

from collections.abc import Mapping

from explorer.analysis.model_map.cells import ModelMap
from explorer.analysis.model_map.colouring import Colouring, by_cell
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.training.trained import TRAINING_LABELS, Training, training_of

_FROZEN, _IDLE, _PARTLY, _TRAINED = 0.0, 0.1, 0.55, 1.0
_LEVELS: dict[Training | None, float] = {"frozen": _FROZEN, "idle": _IDLE, "trained": _TRAINED}
_WORDS = {
    _FROZEN: TRAINING_LABELS["frozen"],
    _IDLE: TRAINING_LABELS["idle"],
    _PARTLY: tr("partly trained"),
    _TRAINED: TRAINING_LABELS["trained"],
}


def coloured_by_training(checkpoint: Checkpoint, model_map: ModelMap, paths: Mapping[str, str]) -> Colouring:
    """`paths` has each weight's path, by its name on the map."""
    training = training_of(checkpoint)
    states = {name: training.get(path) for name, path in paths.items()}
    levels = {name: _LEVELS.get(state) for name, state in states.items() if state != "buffer"}
    return Colouring(by_cell(model_map, levels, _level_of_cell), _WORDS.__getitem__, tr("buffer or unknown"))


def _level_of_cell(levels: list[float]) -> float:
    return _PARTLY if min(levels) < max(levels) == _TRAINED else max(levels)
