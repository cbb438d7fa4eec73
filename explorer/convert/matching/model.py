"""All that matching knows of one side: names, shapes, order and ties."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from explorer.core.shapes import Shape
from explorer.training.weights.state_dict import StateDict


class Model(NamedTuple):
    # By key, in the file's order.
    shapes: Mapping[str, Shape]
    # Whose layout the weights have.
    is_paddle: bool = False
    # Paddle's, by key.
    internal_names: Mapping[str, str] = {}
    # For each later key of a tied weight, its first key.
    ties: Mapping[str, str] = {}
    # False where the format has an order of its own. Keys in alphabetical order are noticed without it.
    keeps_order: bool = True
    # The starts of names that the user gave its weights. A * stands for what a name had before.
    given_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, weights: StateDict, is_paddle: bool, keeps_order: bool = True) -> Model:
        internal_names = weights.paddle_names
        first_keys: dict[Hashable, str] = {}
        ties = {}
        for key, tensor in weights.tensors.items():
            identity = (internal_names[key], tensor.shape) if key in internal_names else tensor.identity
            if (first := first_keys.setdefault(identity, key)) != key:
                ties[key] = first
        shapes = {key: tensor.shape for key, tensor in weights.tensors.items()}
        return cls(shapes, is_paddle, internal_names, ties, keeps_order)
