"""Merges adapters into a checkpoint: for an export, and for a diff of a base against an adapter."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from explorer.convert.lora.base import Base
from explorer.convert.lora.components import place_components
from explorer.convert.lora.model import MergedModel, merge_model
from explorer.convert.lora.placing import Placed
from explorer.convert.weights.layout import guess_layout
from explorer.core import progress, text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.dequantized import Dequantized
from explorer.core.dtypes import DType
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.core.objects import fields_of
from explorer.core.run_names import run_name
from explorer.core.tensor import BLOCK, Tensor
from explorer.formats.folders.hugging_face.specs import PIPELINE
from explorer.training.adapters.adapter import Adapter
from explorer.training.run.settings import CONFIG, settings_in
from explorer.training.weights.state_dict import StateDict

# The product of larger factors may be too large for float32.
_EXPLODED = 1e16


class Merge(NamedTuple):
    checkpoint: Checkpoint
    # By the path of each model that has changed.
    models: dict[str, MergedModel]


def merge(
    checkpoint: Checkpoint,
    models: Sequence[StateDict],
    adapters: Sequence[tuple[Adapter, float]],
    *,
    layout: str | None = None,
    cast_to: DType | None = None,
    untie: bool = False,
) -> Merge:
    """`models` is one of the checkpoint's, or all those of a pipeline. Each adapter has its alphas."""
    bases = {model.path: _base(checkpoint, model, layout) for model in models}
    placed: dict[str, list[Placed]] = defaultdict(list)
    for adapter, strength in adapters:
        require_mergeable(adapter)
        for path, part in place_components(adapter, strength, bases, run_name(checkpoint.path)):
            placed[path].append(part)
        _require_finite(adapter)
    merged = {path: merge_model(bases[path], parts, cast_to, untie) for path, parts in placed.items()}
    root = checkpoint.root
    for model in models:
        if model.path in merged:
            root = _with_weights(root, model, merged[model.path])
    return Merge(checkpoint.with_root(root), merged)


def is_pipeline(checkpoint: Checkpoint) -> bool:
    return checkpoint.format == PIPELINE.identity


def require_mergeable(adapter: Adapter) -> None:
    problems = adapter.problems or (() if adapter.parts else (tr("It has no layers."),))
    if problems:
        raise Refused(sentences(tr("{adapter} cannot be merged.", adapter=adapter.name), *problems))


def _base(checkpoint: Checkpoint, model: StateDict, layout: str | None) -> Base:
    guess = guess_layout(model)
    if (layout or checkpoint.format.framework or (guess and guess.layout)) == "paddle":
        raise Refused(
            tr("{name} is laid out for Paddle. Convert it to torch before you merge.", name=checkpoint.name)
        )
    for one in model.quantized:
        if not isinstance(model.tensors[one.key], Dequantized):
            raise Refused(
                tr(
                    "{key} is quantized by a rule that is not read ({scheme}). Merge into the plain model.",
                    key=one.key,
                    scheme=one.scheme,
                )
            )
    config = tree.join(model.path, CONFIG) if is_pipeline(checkpoint) else CONFIG
    return Base(model.tensors, settings_in(checkpoint, config))


def _require_finite(adapter: Adapter) -> None:
    broken = [
        layer.name for layer in adapter.layers if not all(_is_below(one, _EXPLODED) for one in layer.tensors)
    ]
    broken += [one.name for one in adapter.saved if not _is_below(one.tensor, math.inf)]
    if broken:
        raise Refused(
            tr(
                "{adapter} has NaN, Inf or exploded values in {layers}.",
                adapter=adapter.name,
                layers=text.some(broken),
            )
        )


def _is_below(tensor: Tensor, limit: float) -> bool:
    progress.check()
    with np.errstate(all="ignore"):
        return all(float(np.abs(block.astype(np.float32)).max()) < limit for block in tensor.blocks(BLOCK))


def _with_weights(root: Any, model: StateDict, merged: MergedModel) -> Any:
    if model.is_module:
        return _with_weights_in_module(root, model, merged.weights)
    root = tree.clone(root)
    place = tree.locate(root, model.path)
    fields = fields_of(place.value if place else root)
    assert fields is not None
    entries = {merged.renamed.get(key, key): one for key, one in (fields | merged.weights).items()}
    fields.clear()
    fields.update(entries)
    return root


def _with_weights_in_module(root: Any, model: StateDict, weights: dict[str, Tensor]) -> Any:
    """A pickled model's code expects the weights that it has."""
    old = model.tensors
    new = {
        old[key].identity: one for key, one in weights.items() if key in old and old[key].shape == one.shape
    }
    changed = [
        key
        for key in old | weights
        if (new.get(old[key].identity) if key in old else None) is not weights.get(key)
    ]
    if changed:
        raise Refused(
            tr(
                "A pickled model cannot take the adapter's {keys}. Export its weights first.",
                keys=text.some(changed),
            )
        )
    return tree.clone(root, lambda value: new.get(value.identity) if isinstance(value, Tensor) else None)
