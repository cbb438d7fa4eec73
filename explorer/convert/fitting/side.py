"""One of the two models of a fit, with all that its files say of it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from explorer.convert.matching.model import Model
from explorer.convert.weights.layers import Layer
from explorer.convert.weights.model_layers import ModelLayers
from explorer.core.shapes import Shape
from explorer.training.weights.state_dict import StateDict


class Config(NamedTuple):
    values: dict[str, Any]
    # False for one that only lies beside the file, and may be another model's.
    is_own: bool = False


class Side:
    def __init__(
        self,
        name: str,
        weights: StateDict,
        is_paddle: bool,
        keeps_order: bool,
        read_layers: Callable[[], ModelLayers],
        read_config: Callable[[], Config],
        given_names: tuple[str, ...],
    ) -> None:
        """`name` is the file's. Most fits of one model to itself need neither the layers nor the config."""
        self.name = name
        self.weights = weights
        self.is_paddle = is_paddle
        self.keeps_order = keeps_order
        self._read_layers = read_layers
        self._read_config = read_config
        self._given_names = given_names

    @cached_property
    def layers(self) -> ModelLayers:
        return self._read_layers()

    @cached_property
    def config(self) -> Config:
        return self._read_config()

    @cached_property
    def model(self) -> Model:
        return Model.of(self.weights, self.is_paddle, self.keeps_order)._replace(
            given_names=self._given_names
        )

    @cached_property
    def _places(self) -> dict[str, tuple[Layer, str]]:
        layers = self.layers.layers.values()
        return {key: (layer, leaf) for layer in layers for leaf, key in layer.keys.items()}

    def layer_of(self, key: str) -> Layer:
        return self._places[key][0]

    def leaf_of(self, key: str) -> str:
        return self._places[key][1]

    def shape_of(self, key: str) -> Shape:
        return self.weights.tensors[key].shape
