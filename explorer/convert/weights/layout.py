"""Tells from weights alone which framework laid them out."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from explorer.convert.weights.internal_names import kind_of_internal_name
from explorer.convert.weights.layers import Layer, layers_of
from explorer.training.weights import known_names
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

# Leaves that only one framework has.
_TELLTALE_LEAVES = {"running_mean": "torch", "in_proj_weight": "torch", "_mean": "paddle"}


class LayoutGuess(NamedTuple):
    layout: str
    # A weight that shows it.
    key: str


def guess_layout(model: StateDict) -> LayoutGuess | None:
    """Whose layout weights of unknown origin have. None if they do not show it, or disagree."""
    guesses: dict[str, LayoutGuess] = {}
    for guess in _guesses(model):
        guesses.setdefault(guess.layout, guess)
    return next(iter(guesses.values())) if len(guesses) == 1 else None


def _guesses(model: StateDict) -> Iterator[LayoutGuess]:
    layers = layers_of(model.tensors).values()
    embedding_widths = {
        layer.shape[-1] for layer in layers if layer.shape and layer.own_name == "embed_tokens"
    }
    for layer in layers:
        for leaf, key in layer.keys.items():
            if leaf in _TELLTALE_LEAVES:
                yield LayoutGuess(_TELLTALE_LEAVES[leaf], key)
            elif leaf == "w_0" and kind_of_internal_name(key):
                yield LayoutGuess("paddle", key)
        if layer.is_oblong and layer.own_name not in known_names.CONV1D:
            yield from _guesses_by_shape(layer, embedding_widths)


def _guesses_by_shape(layer: Layer, embedding_widths: set[int]) -> Iterator[LayoutGuess]:
    assert layer.shape is not None
    rows, columns = layer.shape
    for layout, outputs, inputs in (("torch", rows, columns), ("paddle", columns, rows)):
        if layer.bias_shape == (outputs,):
            yield LayoutGuess(layout, layer.keys["bias"])
        elif embedding_widths == {inputs} and re.search(known_names.READS_EMBEDDING, layer.name):
            yield LayoutGuess(layout, layer.keys[layer.weight_leaf])


def _is_named_linear(layer: Layer) -> bool:
    return layer.is_named(known_names.LINEAR) and layer.own_name not in known_names.CONV1D


def could_load_transposed(model: StateDict) -> bool:
    """Whether these weights could load into a model of the other layout with no error, and be wrong."""
    matrices = [layer for layer in layers_of(model.tensors).values() if layer.rank == 2]
    oblong = [layer for layer in matrices if layer.is_oblong]
    return len(oblong) < len(matrices) and not any(map(_is_named_linear, oblong))


def relative_layout(
    model: StateDict, rename: Callable[[str], str], template: StateDict
) -> Literal["same", "other"] | None:
    """Whether the weights, once renamed, have the template's layout. None if no shape shows it."""
    shapes = {unwrapped(rename(key)): tensor.shape for key, tensor in model.tensors.items()}
    has_same_linear = False
    for layer in layers_of(template.tensors).values():
        if not layer.is_oblong:
            continue
        key = layer.keys[layer.weight_leaf]
        shape = shapes.get(unwrapped(key), ())
        if shape[::-1] == layer.shape:
            return "other"
        if shape == layer.shape and layer.own_name not in known_names.CONV1D:
            has_same_linear |= _is_linear(template, layer)
    if has_same_linear:
        return "same"
    shown = {*_shown_by_linears(model, template), *_shown_by_linears(template, model)}
    return shown.pop() if len(shown) == 1 else None


def _shown_by_linears(model: StateDict, other: StateDict) -> Iterator[Literal["same", "other"]]:
    """Whatever its layers are called, `other` may have a Linear's shape only one way round."""
    layers = [layer for layer in layers_of(model.tensors).values() if layer.is_oblong]
    # Such a shape may be an embedding's, which is the same in both layouts.
    doubtful = {layer.shape for layer in layers if not _is_linear(model, layer)}
    theirs = {
        layer.shape for layer in layers_of(other.tensors).values() if layer.own_name not in known_names.CONV1D
    }
    for shape in {layer.shape for layer in layers} - doubtful:
        assert shape is not None
        if shape[::-1] not in doubtful and (shape in theirs) != (shape[::-1] in theirs):
            yield "same" if shape in theirs else "other"


def _is_linear(model: StateDict, layer: Layer) -> bool:
    internal = model.paddle_names.get(layer.keys[layer.weight_leaf], "")
    return kind_of_internal_name(internal) == "linear" or _is_named_linear(layer)
