"""Compares a base with what an adapter makes of it, and two adapters by what they add."""

from collections.abc import Iterator
from dataclasses import replace

from explorer.analysis.diff.alignment.checkpoints import align
from explorer.analysis.diff.alignment.order import in_block_order
from explorer.analysis.diff.comparison import Comparison, PlacedTensor, TensorPair
from explorer.convert.lora import spellings
from explorer.convert.lora.components import DENOISERS
from explorer.convert.lora.merge import is_pipeline, merge
from explorer.convert.lora.tensors import Effect
from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.core.tree import is_within, join
from explorer.formats.quantized import dequantized
from explorer.formats.quantized.trees import as_unquantized
from explorer.training.adapters.adapter import Adapter
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict


def may_be_base(checkpoint: Checkpoint) -> bool:
    """A model that has an adapter's layers inside it is compared with an adapter by their names."""
    keys = [key for model in state_dicts(checkpoint) for key in model.tensors]
    return bool(keys) and not any(".lora_A." in key for key in keys)


def align_with_base(
    base: Checkpoint, pick: str | None, holder: Checkpoint, adapter: Adapter, base_first: bool
) -> Comparison:
    """The adapter's side is the base as a merge would write it. `holder` is the adapter's checkpoint."""
    plain = as_unquantized(base) if dequantized(base) else base
    models = _models_of(plain, pick, "pick_a" if base_first else "pick_b")
    merged, remarks = _merged(plain, models, adapter.with_alpha(None))
    merged = replace(merged, path=holder.path, names=holder.names)
    comparison = align(plain, merged, pick, pick) if base_first else align(merged, plain, pick, pick)
    # The two have the same other files, which are the base's.
    comparison.other_files_pending = False
    comparison.unread += [one for one in base.unread if one.needed]
    comparison.aligned += [
        tr(
            "{side} is an adapter, so it stands for the other side with it merged in.",
            side="B" if base_first else "A",
        ),
        *remarks,
    ]
    _note_unknown_scale(comparison, adapter)
    return comparison


def _models_of(base: Checkpoint, pick: str | None, option: str) -> list[StateDict]:
    models = state_dicts(base)
    if is_pipeline(base):
        return models
    path = (pick or "").strip("/")
    models = [one for one in models if not path or is_within(one.path, path)] or models
    if len(models) > 1:
        question = tr("{file} holds several sets of weights to merge the adapter into.", file=base.name)
        raise ChoiceNeeded(question, option, [Remedy(option, one.path) for one in models])
    return models


def _merged(base: Checkpoint, models: list[StateDict], adapter: Adapter) -> tuple[Checkpoint, list[str]]:
    """One model of a pipeline is compared with the adapter's part for it."""
    remarks = []
    try:
        result = merge(base, models, [(adapter, 1)])
    except ChoiceNeeded as question:
        if question.setting != "lora_part":
            raise Refused(question.question) from None
        fitting = question.answers[0].value
        result = merge(base, models, [(adapter.only(*fitting), 1)])
        rest = [one for one in adapter.components if one not in fitting]
        remarks.append(tr("The adapter's layers for {parts} were left out.", parts=text.listed(rest)))
    return result.checkpoint, remarks


def align_adapters(a: Checkpoint, b: Checkpoint, of_a: Adapter, of_b: Adapter) -> Comparison:
    """Their optimizers and settings are compared as in any two checkpoints."""
    comparison = align(a, b)
    if problems := [*of_a.problems, *of_b.problems]:
        comparison.aligned.append(
            sentences(tr("The adapters were compared as they are stored."), problems[0])
        )
        return comparison
    stored = {
        join(adapter.path, key)
        for checkpoint, adapter in ((a, of_a), (b, of_b))
        for model in state_dicts(checkpoint)
        if model.path == adapter.path
        for key in model.tensors
    }
    others = [pair for pair in comparison.pairs if pair.first.path not in stored]
    if of_a.style != of_b.style:
        # The libraries load each other's names.
        comparison.obstacles.clear()
    comparison.pairs = in_block_order([*_paired_effects(of_a, of_b), *others])
    comparison.aligned.append(
        tr("The adapters were compared by what they add to each weight: scale × B × A.")
    )
    if "DoRA" in (of_a.method, of_b.method):
        comparison.aligned.append(
            tr("DoRA's lengths were compared apart, as their effect depends on the base.")
        )
    _note_unknown_scale(comparison, of_a)
    _note_unknown_scale(comparison, of_b)
    return comparison


def _paired_effects(of_a: Adapter, of_b: Adapter) -> Iterator[TensorPair]:
    # peft saves one model's adapter without the name that a pipeline has for that model.
    has_parts = (
        max(len(of_a.components), len(of_b.components)) > 1 or "" not in of_a.components + of_b.components
    )
    in_a, in_b = _effects(of_a, has_parts), _effects(of_b, has_parts)
    for spelled in in_a | in_b:
        sides = in_a.get(spelled), in_b.get(spelled)
        # kohya's underscores hide the modules.
        name = max((side[0] for side in sides if side), key=lambda one: one.count("."))
        a, b = (
            PlacedTensor(join(adapter.path, side[0]), side[1]) if side else None
            for adapter, side in zip((of_a, of_b), sides, strict=True)
        )
        yield TensorPair(of_a.path, name, "parameter", a, b)


def _effects(adapter: Adapter, has_parts: bool) -> dict[str, tuple[str, Tensor]]:
    """Each with its name, by a spelling that all kinds of adapter share."""
    found: list[tuple[str, str, Tensor]] = []
    for layer in adapter.with_alpha(None).layers:
        own = {
            "weight": Effect(layer, layer.is_embedding),
            "magnitude": layer.magnitude,
            "lora_bias": layer.bias,
        }
        found += [(layer.component, f"{layer.module}.{leaf}", one) for leaf, one in own.items() if one]
    adapted = {name for _, name, _ in found}
    # A table may be saved whole beside its own LoRA.
    found += [
        (one.component, f"{one.key}_saved" if one.key in adapted else one.key, one.tensor)
        for one in adapter.saved
    ]
    effects = {}
    for component, name, tensor in found:
        part = "" if not has_parts or component in ("", *DENOISERS) else component
        spelled = f"{part}/{spellings.loose(name)}"
        shown = f"{component}.{name}" if component else name
        effects[shown if spelled in effects else spelled] = shown, tensor
    return effects


def _note_unknown_scale(comparison: Comparison, adapter: Adapter) -> None:
    if adapter.lacks_alpha:
        reason = tr("No file holds its alpha, so its effect is shown for a scale of 1.")
        comparison.unread.append(Unread(tr("the scale of {adapter}", adapter=adapter.name), reason))
