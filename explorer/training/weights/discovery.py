"""Finds the model's weights in a tree: state_dicts, and whole pickled modules."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.messages import tr
from explorer.core.objects import Ordered, Record, fields_of
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.core.tree import is_within, join
from explorer.formats.pytorch.specs import TORCH_EXPORT
from explorer.formats.registry import spec_of
from explorer.training.optimizers.discovery import optimizers
from explorer.training.optimizers.pytorch import STATE_KEYS
from explorer.training.trainers import trainer_of
from explorer.training.weights.averages import averaged_and_raw, mark_averages
from explorer.training.weights.name_table import has_name_table
from explorer.training.weights.pickled_modules import from_module, module_fields
from explorer.training.weights.state_dict import StateDict, are_all_tensors, is_weight

# How strongly a dict looks like weights. Only the strongest in a file are taken for weights.
_ONLY_SCALARS_OR_INTEGERS, _ARRAYS_AMONG_OTHER_THINGS, _SURELY_WEIGHTS = range(3)
_OF_ADAPTERS = ("lora_", "lora.", "adapter_model", ".hada_w", ".lokr_w", ".ia3_l")


def as_state_dict(path: str, value: Any) -> StateDict | None:
    """`value` read as weights, if it is a module or holds tensors by name."""
    if module_fields(value) is not None:
        return from_module(path, value)
    fields = fields_of(value)
    if not fields or (type(value) is Record and value.entries is None):
        return None
    metadata = value.metadata if type(value) is Ordered else None
    if are_all_tensors(fields.values()) and set(map(type, fields)) == {str}:
        return StateDict(path, value, dict(fields), metadata)
    entries = {
        key: entry
        for key, entry in fields.items()
        if type(key) is str and (is_weight(entry) or _is_module_state(key, metadata))
    }
    return StateDict(path, value, entries, metadata) if any(map(is_weight, entries.values())) else None


def _is_module_state(key: str, metadata: dict[Any, Any] | None) -> bool:
    """Modules can save values that are no tensors, and a strict load wants them back."""
    return key.endswith("_extra_state") or ("." in key and key.rpartition(".")[0] in (metadata or ()))


@per_checkpoint
def state_dicts(checkpoint: Checkpoint) -> list[StateDict]:
    """Each distinct set of weights, in file order. Scores, counters and random states are not weights."""
    # Below the top level, integers alone are a table of something else, such as a dataset's slices.
    found = [one for one in _candidates(checkpoint) if not one.path or _strength(one) or _has_floats(one)]
    mark_averages(checkpoint, found)
    if len(found) < 2:
        return [candidate for candidate in found if _strength(candidate) or not _is_mixed(candidate)]
    best = max(map(_strength, found))
    return _without_repeats([candidate for candidate in found if _strength(candidate) == best])


def _candidates(checkpoint: Checkpoint) -> Iterator[StateDict]:
    """Every module and dict of tensors, except inside an optimizer or inside another module."""
    taken = _paths_without_weights(checkpoint)
    inside: str | None = None
    for path, value in checkpoint.index.mappings:
        if inside is not None and is_within(path, inside):
            continue
        inside = path if path in taken else None
        if inside is None and (candidate := as_state_dict(path, value)):
            yield candidate
            inside = path if candidate.is_module else None


def _paths_without_weights(checkpoint: Checkpoint) -> set[str]:
    paths = set()
    for optimizer in optimizers(checkpoint):
        paths |= {join(optimizer.path, "state"), join(optimizer.path, "param_groups")}
        if _holds_only_state(optimizer.fields):
            paths.add(optimizer.path)
    if spec_of(checkpoint.format) is TORCH_EXPORT:  # a model's state_dict does not hold these
        paths.add("constants")
    return paths


def _has_floats(candidate: StateDict) -> bool:
    return any(tensor.dtype.trainable for tensor in candidate.tensors.values())


def remarks_on_weights(checkpoint: Checkpoint) -> list[str]:
    """Where the saved weights are not what their name suggests."""
    remarks = []
    if keys := averaged_and_raw(checkpoint, state_dicts(checkpoint)):
        remarks.append(
            tr(
                "{trainer} saves the averaged weights in {averaged}, and the raw ones in {raw}.",
                trainer=trainer_of(checkpoint).name or "mmengine",
                averaged=keys[0],
                raw=keys[1],
            )
        )
    if True in schedule_free_modes(checkpoint):
        remarks.append(
            tr(
                "The schedule-free optimizer was saved in train mode, so these are not the weights to "
                "evaluate. An export with {option} gives those.",
                option=Remedy("eval_weights", True),
            )
        )
    return remarks


def may_hold_adapter(checkpoint: Checkpoint) -> bool:
    """A quick look, which spares other files the loading of `training.adapters`."""
    paths = "\n".join([path for path, _ in checkpoint.tensors])
    return checkpoint.name.startswith("adapter_model") or any(mark in paths for mark in _OF_ADAPTERS)


def schedule_free_modes(checkpoint: Checkpoint) -> set[bool]:
    """Whether each group of a schedule-free optimizer was saved in train mode."""
    groups = (group.fields for one in optimizers(checkpoint) for group in one.groups)
    return {
        group["train_mode"] is True for group in groups if "train_mode" in group and "weight_sum" in group
    }


def _holds_only_state(fields: dict[Any, Any]) -> bool:
    """False where a script merged the optimizer's state_dict into the checkpoint's own dict."""
    return "param_groups" not in fields or not any(
        isinstance(value, dict) and key not in STATE_KEYS and any(map(is_weight, value.values()))
        for key, value in fields.items()
    )


def _is_mixed(candidate: StateDict) -> bool:
    """Whether its dict holds other things beside the weights."""
    if candidate.is_module:
        return False
    count = len(candidate.fields)
    if has_name_table(candidate.holder):
        count -= 1
    return count > len(candidate.entries)


def _strength(candidate: StateDict) -> int:
    if candidate.is_module or candidate.metadata is not None:
        return _SURELY_WEIGHTS
    if any("." in key and key.endswith(("weight", "bias")) for key in candidate.entries):
        return _SURELY_WEIGHTS
    has_arrays = any(
        not isinstance(entry, Tensor) or (entry.dtype.trainable and entry.numel > 1)
        for entry in candidate.entries.values()
    )
    if not has_arrays:
        return _ONLY_SCALARS_OR_INTEGERS
    return _ARRAYS_AMONG_OTHER_THINGS if _is_mixed(candidate) else _SURELY_WEIGHTS


def _without_repeats(candidates: list[StateDict]) -> list[StateDict]:
    """Drop those that only show tensors of another, such as modules among the saved hyperparameters."""
    kept: list[StateDict] = []
    shown: set[Hashable] = set()
    for candidate in sorted(candidates, key=lambda one: (-len(one.entries), one.is_module)):
        if not candidate.identities or not candidate.identities.keys() <= shown:
            kept.append(candidate)
            shown.update(candidate.identities)
    return sorted(kept, key=candidates.index)
