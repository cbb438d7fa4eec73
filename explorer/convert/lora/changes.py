"""Gathers what all adapters do to each weight of one model, and makes the new weight."""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from explorer.convert.lora.base import OF_THE_VOCABULARY
from explorer.convert.lora.placing import Placed, PlacedLayer
from explorer.convert.lora.tensors import Blended, Effect, Merged, Update, working_dtype
from explorer.core import text
from explorer.core.derived import Combined
from explorer.core.dtypes import DType
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.regrouped import Overlaid
from explorer.core.tensor import Tensor


class Replacement(NamedTuple):
    tensor: Tensor
    adapter: Placed
    # Whether its whole module was trained. A bias or a table that is saved beside a LoRA is a change to add.
    is_copy: bool


@dataclass
class Change:
    """Each adapter moves the weight K times as far as it would at strength 1."""

    key: str
    # None for a weight that only adapters have.
    original: Tensor | None
    # By the adapter's place in the list. It saves a tied weight under each name, and that counts once.
    replacements: dict[int, Replacement] = field(default_factory=dict)
    layers: list[tuple[PlacedLayer, float]] = field(default_factory=list)
    biases: list[tuple[Tensor, float]] = field(default_factory=list)

    @property
    def is_new(self) -> bool:
        """Whether the base has nothing that a strength could lead back to."""
        if self.original is None:
            return True
        return self._is_reshaped and not re.search(OF_THE_VOCABULARY, self.key)

    @property
    def _is_reshaped(self) -> bool:
        shapes = {one.tensor.shape for one in self.replacements.values()}
        return self.original is None or bool(shapes - {self.original.shape})

    def result(self, dtype: DType) -> Tensor:
        saved = list(self.replacements.values())
        self._require_agreement(saved)
        weight = saved[0].tensor if self.is_new else self.original
        assert weight is not None
        if weight.dtype.kind != "float":
            return saved[-1].tensor
        if isinstance(weight, Combined):
            weight = weight.rounded_to(working_dtype(weight.dtype))
        if self._is_reshaped and not self.is_new:
            # The rows of new tokens are the adapter's at any strength.
            weight = Overlaid(saved[0].tensor, weight)
        if saved or self.biases:
            terms = [(one.tensor, one.adapter.strength) for one in saved]
            weight = Blended([(weight, 1 - sum(share for _, share in terms)), *terms, *self.biases])
        updates = [
            Update(Effect(one.layer, one.is_transposed, weight), strength, one.layer.magnitude)
            for one, strength in self.layers
        ]
        merged = Merged(weight, updates, dtype, self.key)
        if self.original:
            merged.traits = self.original.traits.for_new_values()
        return merged

    def _require_agreement(self, saved: list[Replacement]) -> None:
        shapes = {one.tensor.shape for one in saved}
        names = text.listed(one.adapter.name for one in saved)
        replacing = [one.adapter for one in saved]
        # A layer has the vocabulary of its own adapter's table, or else the base's.
        has_old_size = any(
            math.prod(one.layer.shape) != math.prod(shape) for one, _ in self.layers for shape in shapes
        )
        if len(shapes) > 1 or has_old_size:
            raise Refused(tr("The adapters have different shapes for {key}.", key=self.key))
        is_mean = math.isclose(sum(one.strength for one in replacing), 1, abs_tol=0.011)
        if sum(one.is_copy for one in saved) > 1 and not is_mean:
            raise Refused(
                tr(
                    "{adapters} each replace {key}. Merge only one of them, or give them strengths that add "
                    "up to 1 for a weighted mean.",
                    adapters=names,
                    key=self.key,
                )
            )
