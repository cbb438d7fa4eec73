"""Merges adapters into one model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from explorer.convert.lora import configs
from explorer.convert.lora.base import Base
from explorer.convert.lora.changes import Change, Replacement
from explorer.convert.lora.placing import Placed, PlacedLayer
from explorer.convert.lora.tensors import working_dtype
from explorer.core import text
from explorer.core.dtypes import DTYPES, DType
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.edits.casting import CAST_TYPES
from explorer.training.weights.wrappers import unwrapped


class MergedModel(NamedTuple):
    # Those that differ from the base's, or that it lacks.
    weights: dict[str, Tensor]
    # New keys for some of the base's and of `weights`.
    renamed: dict[str, str]
    config: dict[str, Any]
    notes: list[str]
    warnings: list[str]


def merge_model(base: Base, adapters: Sequence[Placed], cast_to: DType | None, untie: bool) -> MergedModel:
    """`cast_to` is what the weights will be cast to afterwards. They are not rounded before that."""
    loose = _keys_to_untie(base, adapters, untie)
    changes = _gathered(base, adapters, loose)
    usual = _usual_dtype(base)
    weights: dict[str, Tensor] = {}
    warnings: list[str] = []
    for owner, change in changes.items():
        keys = _keys_of(owner, base, loose)
        dtype = _dtype_of(change, usual, cast_to)
        weights |= dict.fromkeys(keys, change.result(dtype))
        warnings += _on_ties(change, keys, base, adapters)
    is_untied = any(len(_in_use(base.tied_to(key), base, adapters)) > 1 for key in loose)
    if is_untied:
        _require_plain_head(base, loose)
        weights = {key: base.weights[key] for key in base.implied.keys() - base.stored.keys()} | weights
    else:
        weights = {key: one for key, one in weights.items() if key in base.stored or key not in base.implied}
    config = configs.changes_for(base, adapters, weights, is_untied)
    notes = list(_notes(changes, loose if is_untied else []))
    renamed = _with_body(base, weights, max(adapter.body for adapter in adapters))
    if renamed:
        notes.append(tr("The base's names get the prefix that a model with a head has for them."))
    return MergedModel(weights, renamed, config, notes, warnings)


def _with_body(base: Base, weights: dict[str, Tensor], body: str) -> dict[str, str]:
    """transformers 4 loads weights without the name of the model's body only if no head is among them."""
    if not body or weights.keys() <= base.stored.keys():
        return {}
    starts = {key.partition(".")[0] for key in base.stored} - {"lm_head", "score", "classifier"}
    return {key: body + unwrapped(key) for key in (*base.stored, *weights) if key.partition(".")[0] in starts}


def _keys_to_untie(base: Base, adapters: Sequence[Placed], untie: bool) -> list[str]:
    """peft trains a copy of a saved module, but adds a LoRA to the weight itself, under all its names."""
    keys = []
    for adapter in adapters:
        if not adapter.keeps_ties:
            keys += [key for key, one in adapter.saved.items() if one.is_copy]
            keys += [one.key for one in adapter.layers if untie]
    return [key for key in dict.fromkeys(keys) if key in base.weights and len(base.tied_to(key)) > 1]


def _keys_of(key: str, base: Base, loose: Sequence[str]) -> list[str]:
    """Those that share its weight after the merge."""
    if key in loose or key not in base.weights:
        return [key]
    return [other for other in base.tied_to(key) if other not in loose]


def _gathered(base: Base, adapters: Sequence[Placed], loose: Sequence[str]) -> dict[str, Change]:
    changes: dict[str, Change] = {}

    def change_of(key: str) -> Change:
        owner = _keys_of(key, base, loose)[0]
        return changes.setdefault(owner, Change(owner, base.weights.get(owner)))

    for number, adapter in enumerate(adapters):
        for key, one in adapter.saved.items():
            replacement = Replacement(one.tensor, adapter, one.is_copy)
            # What is no copy is loaded into the tied weight itself, before anything is untied.
            for other in [key] if one.is_copy or key not in base.weights else base.tied_to(key):
                if other == key or other not in adapter.saved:
                    change_of(other).replacements[number] = replacement
        for placed in _distinct_layers(adapter, base):
            change_of(placed.key).layers.append((placed, adapter.strength))
            layer = placed.layer
            if placed.bias_key and layer.bias and layer.scale:
                change_of(placed.bias_key).biases.append((layer.bias, layer.scale * adapter.strength))
    return changes


def _distinct_layers(adapter: Placed, base: Base) -> list[PlacedLayer]:
    """peft saves a tied LoRA again for the head. Its own merge adds both, and so differs from training."""
    if not adapter.keeps_ties:
        return adapter.layers
    tied = {key for one in adapter.layers if one.layer.is_embedding for key in base.tied_to(one.key)}
    return [one for one in adapter.layers if one.layer.is_embedding or one.key not in tied]


def _usual_dtype(base: Base) -> DType:
    counts = Counter(
        one.dtype for one in base.stored.values() if one.dtype.kind == "float" and one.dtype.size > 1
    )
    return max(counts, key=counts.__getitem__, default=DTYPES["float32"])


def _dtype_of(change: Change, usual: DType, cast_to: DType | None) -> DType:
    own = change.original.dtype if change.original else usual
    if own.kind == "float" and own.size == 1 and cast_to is None:
        question = tr(
            "{key} is {dtype}, too coarse to hold an adapter's change.", key=change.key, dtype=own.name
        )
        raise ChoiceNeeded(question, "dtype", [Remedy("dtype", name) for name in CAST_TYPES])
    return own if cast_to in (None, own) else working_dtype(own)


def _in_use(keys: Sequence[str], base: Base, adapters: Sequence[Placed]) -> list[str]:
    """A config may tie a head that this class of model does not have."""
    if configs.has_language_head(base, adapters):
        return list(keys)
    named = {key for adapter in adapters for key in adapter.keys}
    return [key for key in keys if key in base.stored or key in named]


def _on_ties(change: Change, keys: list[str], base: Base, adapters: Sequence[Placed]) -> Iterator[str]:
    is_shared = change.layers and len(keys) > 1 and not all(adapter.keeps_ties for adapter in adapters)
    if is_shared and len(tied := _in_use(keys, base, adapters)) > 1:
        yield tr(
            "{keys} are one weight, so as in peft each gets the others' changes, which it did not have in "
            "training. {untie} keeps them apart.",
            keys=text.some(tied),
            untie=Remedy("lora_untie", True),
        )


def _require_plain_head(base: Base, loose: Sequence[str]) -> None:
    if "t5" in str(base.config.get("model_type")) and base.config.get("tie_word_embeddings") is not False:
        raise Refused(
            tr(
                "The merge would untie {keys}, but T5 scales its outputs only while they are tied.",
                keys=text.some(loose),
            )
        )


def _notes(changes: dict[str, Change], untied: Sequence[str]) -> Iterator[str]:
    if new := [key for key, change in changes.items() if change.is_new]:
        yield tr("New to the base, and so taken whole at any strength: {keys}.", keys=text.some(new))
    if untied:
        yield tr("No longer tied: {keys}.", keys=text.some(untied))
