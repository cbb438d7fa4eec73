# MOVED: this whole file. Use model_layers.ModelLayers.
from collections.abc import Mapping
from typing import NamedTuple

from explorer.convert.weights.model_layers import ModelLayers
from explorer.training.weights.state_dict import StateDict


class Origin(NamedTuple):
    model: StateDict
    keys: Mapping[str, str]
    classes: Mapping[str, str] = {}


def Side(model: StateDict, is_paddle: bool, origin: Origin) -> ModelLayers:
    return ModelLayers(model, is_paddle, origin.classes, origin.model, origin.keys)
