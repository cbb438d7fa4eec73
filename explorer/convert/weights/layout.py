"""Tells from weights alone which framework laid them out."""

from collections.abc import Callable, Iterator
from typing import Literal

from explorer.convert.weights import names
from explorer.convert.weights.internal_names import kind_of_internal_name
from explorer.convert.weights.layers import Module, modules_of
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

_OWN_LEAVES = {"running_mean": "torch", "in_proj_weight": "torch", "_mean": "paddle"}


def guess_layout(model: StateDict) -> tuple[str, str] | None:
    """Whose layout weights of unknown origin have, and why; None if they do not show it or disagree."""
    signs: dict[str, str] = {}
    for layout, key in _signs(model):
        signs.setdefault(layout, key)
    return next(iter(signs.items())) if len(signs) == 1 else None


def _signs(model: StateDict) -> Iterator[tuple[str, str]]:
    modules = modules_of(model.tensors).values()
    widths = {one.shape[-1] for one in modules if one.shape and one.own_name == "embed_tokens"}
    for module in modules:
        for leaf, key in module.keys.items():
            if leaf in _OWN_LEAVES:
                yield _OWN_LEAVES[leaf], key
            elif leaf == "w_0" and kind_of_internal_name(key):
                yield "paddle", key
        if not _is_oblong(module) or module.own_name in names.CONV1D:
            continue
        assert module.shape is not None
        rows, columns = module.shape
        for layout, outputs, inputs in (("torch", rows, columns), ("paddle", columns, rows)):
            if module.bias_shape == (outputs,):
                yield layout, module.keys["bias"]
            elif widths == {inputs} and names.READS_EMBEDDING.search(module.name):
                yield layout, module.keys[module.weight_leaf]


def _is_oblong(module: Module) -> bool:
    return module.rank == 2 and len(set(module.shape or ())) == 2


def _is_named_linear(module: Module) -> bool:
    return bool(names.LINEAR.search(module.name)) and module.own_name not in names.CONV1D


def could_load_transposed(model: StateDict) -> bool:
    """Whether these weights could load into a model of the other layout with no error, and be wrong."""
    matrices = [module for module in modules_of(model.tensors).values() if module.rank == 2]
    oblong = list(filter(_is_oblong, matrices))
    return len(oblong) < len(matrices) and not any(map(_is_named_linear, oblong))


def relative_layout(
    model: StateDict, rename: Callable[[str], str], template: StateDict
) -> Literal["same", "other"] | None:
    """How the weights lie, once renamed, beside the template's. None if no shape shows it."""
    shapes = {unwrapped(rename(key)): tensor.shape for key, tensor in model.tensors.items()}
    has_linear = False
    for twin in filter(_is_oblong, modules_of(template.tensors).values()):
        key = twin.keys[twin.weight_leaf]
        shape = shapes.get(unwrapped(key), ())
        if shape[::-1] == twin.shape:
            return "other"
        stated = kind_of_internal_name(template.paddle_names.get(key, "")) == "linear"
        if shape == twin.shape and twin.own_name not in names.CONV1D:
            has_linear |= stated or _is_named_linear(twin)
    return "same" if has_linear else None
