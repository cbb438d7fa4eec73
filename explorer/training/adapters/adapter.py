"""An adapter, whichever library saved it."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from explorer.core.shapes import Shape
from explorer.core.tensor import Tensor

# Fixed words: they are in the JSON.
Style = Literal["peft", "diffusers", "kohya"]


class AdaptedLayer(NamedTuple):
    """Adds scale × up @ down to one weight of the base. peft calls the two B and A."""

    # The model of a pipeline that it is for, such as "unet". Empty for peft's.
    component: str
    # In kohya's files it has underscores for dots.
    module: str
    down: Tensor
    up: Tensor
    # None where no file holds it.
    alpha: float | None
    is_rank_stabilized: bool = False
    is_embedding: bool = False
    # DoRA's length for each output.
    magnitude: Tensor | None = None
    # The bias of `up`.
    bias: Tensor | None = None

    @property
    def name(self) -> str:
        return _under(self.component, self.module)

    @property
    def rank(self) -> int:
        return self.down.shape[0]

    @property
    def scale(self) -> float | None:
        if self.alpha is None:
            return None
        return self.alpha / (math.sqrt(self.rank) if self.is_rank_stabilized else self.rank)

    @property
    def shape(self) -> Shape:
        """That of up @ down: the outputs, the inputs, and a convolution's kernel."""
        return (self.up.shape[0], *self.down.shape[1:])

    @property
    def tensors(self) -> list[Tensor]:
        return [one for one in (self.down, self.up, self.magnitude, self.bias) if one is not None]


class SavedWeight(NamedTuple):
    """Takes the place of one of the base's weights, or is new to it."""

    component: str
    key: str
    tensor: Tensor
    # Whether peft trained a copy of its module, which is tied to nothing: one of `modules_to_save`.
    is_copy: bool

    @property
    def name(self) -> str:
        return _under(self.component, self.key)


@dataclass(frozen=True)
class Adapter:
    # Of its file or folder.
    name: str
    # Where its tensors lie in the checkpoint's tree.
    path: str
    style: Style
    # Such as LoRA or DoRA. It is never translated.
    method: str
    base_model: str | None
    layers: tuple[AdaptedLayer, ...]
    saved: tuple[SavedWeight, ...]
    # peft's settings, for each component that has them.
    configs: dict[str, dict[str, Any]]
    # Why it cannot be merged, in whole sentences. `layers` and `saved` then have what was understood.
    problems: tuple[str, ...]

    @property
    def parts(self) -> tuple[AdaptedLayer | SavedWeight, ...]:
        return (*self.layers, *self.saved)

    @property
    def components(self) -> list[str]:
        return list(dict.fromkeys(one.component for one in self.parts))

    @property
    def lacks_alpha(self) -> bool:
        return any(layer.alpha is None for layer in self.layers)

    def with_alpha(self, alpha: float | None) -> "Adapter":
        """For the layers that have none. None gives each its rank."""
        layers = (
            one._replace(alpha=one.rank if alpha is None else alpha) if one.alpha is None else one
            for one in self.layers
        )
        return replace(self, layers=tuple(layers))

    def only(self, *components: str) -> "Adapter":
        return replace(
            self,
            layers=tuple(one for one in self.layers if one.component in components),
            saved=tuple(one for one in self.saved if one.component in components),
        )


def _under(component: str, name: str) -> str:
    return f"{component}.{name}" if component else name
