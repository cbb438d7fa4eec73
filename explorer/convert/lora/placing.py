"""Finds the place in a base for each part of an adapter, and refuses an adapter that has not all of them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from explorer.convert.fitting.folding import describe_difference
from explorer.convert.lora.base import CLASSIFIER, OF_THE_VOCABULARY, Base
from explorer.convert.lora.completeness import require_all_targets
from explorer.convert.lora.names import Naming, naming_of
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.shapes import Shape
from explorer.training.adapters.adapter import AdaptedLayer, Adapter, SavedWeight
from explorer.training.adapters.peft_config import Config


class PlacedLayer(NamedTuple):
    key: str
    layer: AdaptedLayer
    is_transposed: bool
    # The key of the base's bias, if the layer adds to it.
    bias_key: str | None


class Placed(NamedTuple):
    """The part of an adapter that is for one model."""

    name: str
    strength: float
    config: Config
    layers: list[PlacedLayer]
    # By the base's key, or the one that it will have.
    saved: dict[str, SavedWeight]
    # What the adapter calls the model's body, where the base has no name for it.
    body: str

    @property
    def keeps_ties(self) -> bool:
        """Whether tied weights shared its changes in training."""
        return bool(self.config.get("ensure_weight_tying"))

    @property
    def keys(self) -> list[str]:
        biases = (one.bias_key for one in self.layers if one.bias_key)
        return [*(one.key for one in self.layers), *biases, *self.saved]


def place(adapter: Adapter, strength: float, base: Base) -> Placed:
    """`adapter` has one component. A refusal's message speaks of it as "it"."""
    config = adapter.configs.get(adapter.components[0], {})
    names = [f"{layer.module}.weight" for layer in adapter.layers] or [one.key for one in adapter.saved]
    naming = naming_of(names, base.weights)
    layers, saved, unmatched = [], {}, []
    for layer in adapter.layers:
        key = naming.key_of(f"{layer.module}.weight")
        bias_key = naming.key_of(f"{layer.module}.bias") if layer.bias else None
        if key is None or (layer.bias and bias_key is None):
            unmatched.append(f"{layer.name}.bias" if key else layer.name)
        else:
            layers.append(PlacedLayer(key, layer, _is_transposed(layer, key, base, config), bias_key))
    for one in adapter.saved:
        if key := naming.key_of(one.key) or (_new_key(one.key, naming, names[0]) if one.is_copy else None):
            saved[key] = one
        else:
            unmatched.append(one.name)
    placed = Placed(adapter.name, strength, config, layers, saved, naming.dropped)
    if problems := list(_problems(placed, unmatched, base)):
        raise Refused(sentences(*problems))
    if adapter.style == "peft":
        require_all_targets(config, {one.key: one.layer.module for one in layers}, saved, base)
    return placed


def _new_key(name: str, naming: Naming, known: str) -> str:
    """It gets whatever the base has before a name that both know, such as a wrapper."""
    key = naming.key_of(known) or ""
    return key.removesuffix(known) + name if key.endswith(known) else name


def _is_transposed(layer: AdaptedLayer, key: str, base: Base, config: Config) -> bool:
    """peft goes by each module's class, and its config has only what was true of the last one."""
    if layer.is_embedding:
        return True
    if len(layer.shape) > 2 or len(base.weights[key].shape) != 2:
        return False
    if (shown := base.keeps_inputs_first(key)) is not None:
        return shown
    fits_as_it_is = layer.shape == base.weights[key].shape != layer.shape[::-1]
    return bool(config.get("fan_in_fan_out")) and not fits_as_it_is


def _problems(placed: Placed, unmatched: list[str], base: Base) -> Iterator[str]:
    if unmatched:
        yield tr_count(
            "The base has no weight for {count:,} of the adapter's layers: {names}.",
            "The base has no weights for {count:,} of the adapter's layers: {names}.",
            len(unmatched),
            names=text.some(unmatched),
        )
    if coded := [key for key in placed.keys if key in base.weights and _has_other_kind(key, placed, base)]:
        yield tr("Only one of the two has floating-point values for {keys}.", keys=text.some(coded))
    elif misshapen := list(_misshapen(placed, base)):
        yield tr_count(
            "The shape differs for {count:,} key: {keys}.",
            "The shape differs for {count:,} keys: {keys}.",
            len(misshapen),
            keys=text.some(misshapen, 2),
        )


def _has_other_kind(key: str, placed: Placed, base: Base) -> bool:
    """A saved module may bring its counters and masks along."""
    kind = base.weights[key].dtype.kind
    return (
        placed.saved[key].tensor.dtype.kind not in (kind, "bool") if key in placed.saved else kind != "float"
    )


def _misshapen(placed: Placed, base: Base) -> Iterator[str]:
    shapes: dict[str, Shape] = {}
    for key, one in placed.saved.items():
        if key in base.weights:
            ours, theirs = one.tensor.shape, base.weights[key].shape
            has_other_rows = len(ours) == len(theirs) and ours[1:] == theirs[1:]
            if ours != theirs and not (has_other_rows and _may_be_resized(key, one, base)):
                yield describe_difference(key, list(ours), list(theirs))
            shapes |= dict.fromkeys(base.tied_to(key), ours)
    for key, layer, is_transposed, bias_key in placed.layers:
        ours, theirs = layer.shape[::-1] if is_transposed else layer.shape, base.weights[key].shape
        if _without_unit_kernel(ours) != _without_unit_kernel(shapes.get(key, theirs)):
            yield describe_difference(key, list(ours), list(theirs))
        elif bias_key and (theirs := base.weights[bias_key].shape) != layer.shape[:1]:
            yield describe_difference(bias_key, list(layer.shape[:1]), list(theirs))


def _may_be_resized(key: str, saved: SavedWeight, base: Base) -> bool:
    if re.search(CLASSIFIER, key):
        return saved.is_copy
    return bool(base.embedding and re.search(OF_THE_VOCABULARY, key))


def _without_unit_kernel(shape: Shape) -> Shape:
    return shape[:2] if set(shape[2:]) == {1} else shape
