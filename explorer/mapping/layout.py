"""Tells from weights alone which framework laid them out."""

from __future__ import annotations

from explorer.mapping import names
from explorer.mapping.layers import (
    modules_of,
)
from explorer.training.state_dict import StateDict


def guess_layout(model: StateDict) -> tuple[str, str] | None:
    """Whose layout weights of unknown origin have, and why; None if they do not show it or disagree."""
    signs: dict[str, str] = {}
    for module in modules_of(model.tensors).values():
        for leaf, layout in (("running_mean", "torch"), ("in_proj_weight", "torch"), ("_mean", "paddle")):
            if leaf in module.tensors:
                signs.setdefault(layout, module.keys[leaf])
        shape = module.shape
        if shape and len(shape) == 2 and shape[0] != shape[1] and module.own_name not in names.CONV1D:
            for layout, outputs in zip(("torch", "paddle"), shape, strict=True):
                if module.bias_shape == (outputs,):
                    signs.setdefault(layout, module.keys["bias"])
    return next(iter(signs.items())) if len(signs) == 1 else None
