"""Finds the model's weights in a tree: state_dicts, and whole pickled modules."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from explorer.core import text
from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.errors import Unreadable
from explorer.core.objects import Ordered, Record, fields_of
from explorer.core.tensor import Tensor
from explorer.core.tree import is_within, join
from explorer.formats.paddle import NAME_TABLE
from explorer.formats.pytorch.rebuild import is_special_tensor
from explorer.training.optimizers import optimizers

BUFFER_NAMES = frozenset({"running_mean", "running_var", "num_batches_tracked", "_mean", "_variance"})
_AVERAGE = re.compile(r"(?<![a-z])(ema|swa)|ema(?![a-z])")
_OWN_STATE_DICT = re.compile(r"torch\.(ao\.)?nn\.(\w+\.)?quantized\.(?!reference|.*functional)")
_STEP_COUNT = re.compile(r"(^|[./])_?((global_|num_|n_)?steps?|step_count|num_updates|num_batches_tracked)$")
# torch's checkpoint_wrapper holds its module under this name, and a hook takes that out of the keys.
_CHECKPOINTED = "_checkpoint_wrapped_module"
_MAX_MODULE_ENTRIES = 2_000_000


@dataclass(eq=False)
class StateDict:
    path: str
    # The dict or module in the tree.
    holder: Any
    entries: dict[str, Any]
    metadata: dict[Any, Any] | None = None
    # Known only for a pickled module: where each entry sits, which are buffers, and each submodule.
    places: dict[str, str] = field(default_factory=dict)
    buffers: set[str] | None = None
    modules: dict[str, Record] = field(default_factory=dict)
    # Classes in it whose weights only their own code can turn into a state_dict.
    custom: list[str] = field(default_factory=list)
    # How the entries may differ from what the module's own state_dict() returns.
    doubts: list[str] = field(default_factory=list)

    @property
    def is_module(self) -> bool:
        return self.buffers is not None

    @property
    def is_average(self) -> bool:
        return _AVERAGE.search(self.path.lower()) is not None

    def path_of(self, key: str) -> str:
        return self.places.get(key) or join(self.path, key)

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {key: value for key, value in self.entries.items() if isinstance(value, Tensor)}

    @cached_property
    def identities(self) -> dict[Hashable, str]:
        """The first key of each distinct tensor."""
        first: dict[Hashable, str] = {}
        for key, tensor in self.tensors.items():
            first.setdefault(tensor.identity, key)
        return first

    @cached_property
    def parameters(self) -> dict[str, Tensor]:
        """What may be a parameter, in order: known buffers and later names of a tied weight are left out."""
        return {key: self.tensors[key] for key in self.identities.values() if not self.is_buffer(key)}

    def is_buffer(self, key: str) -> bool:
        if self.buffers is not None:
            return key in self.buffers
        return not self.tensors[key].dtype.trainable or key.rpartition(".")[2] in BUFFER_NAMES

    @cached_property
    def paddle_names(self) -> dict[str, str]:
        """Paddle's internal name for each key that has one."""
        table = fields_of((fields_of(self.holder) or {}).get(NAME_TABLE)) or {}
        names = {key: table.get(key, tensor.traits.paddle_name) for key, tensor in self.tensors.items()}
        return {key: name for key, name in names.items() if type(name) is str}


def is_weight(value: Any) -> bool:
    return isinstance(value, Tensor) or is_special_tensor(value)


def is_step_count(key: str, tensor: Tensor) -> bool:
    """A counter that a model keeps as a float, and that a narrower type would round."""
    return tensor.numel == 1 and tensor.dtype.size >= 4 and _STEP_COUNT.search(key) is not None


def as_state_dict(path: str, value: Any) -> StateDict | None:
    """`value` read as weights, if it is a module or holds tensors by name."""
    if _module_fields(value) is not None:
        return _from_module(path, value)
    fields = fields_of(value)
    if not fields or (type(value) is Record and value.entries is None):
        return None
    metadata = value.metadata if type(value) is Ordered else None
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
    taken = [optimizer.path for optimizer in optimizers(checkpoint) if _holds_only_state(optimizer.fields)]
    taken += [
        join(optimizer.path, part)
        for optimizer in optimizers(checkpoint)
        for part in ("state", "param_groups")
    ]
    found: list[StateDict] = []
    inside: str | None = None
    for path, value in checkpoint.index.mappings:
        if inside is not None and is_within(path, inside):
            continue
        inside = path if path in taken else None
        if inside is None and (candidate := as_state_dict(path, value)):
            found.append(candidate)
            inside = path if candidate.is_module else None
    if len(found) < 2:
        return [candidate for candidate in found if _strength(candidate) or not _is_mixed(candidate)]
    best = min(2, max(map(_strength, found)))
    return _without_repeats([candidate for candidate in found if _strength(candidate) >= best])


def _holds_only_state(fields: dict[Any, Any]) -> bool:
    """False where a script merged the optimizer's state_dict into the checkpoint's own dict."""
    return "param_groups" not in fields or not any(
        isinstance(value, dict)
        and key not in ("state", "defaults", "base_param_settings")
        and any(map(is_weight, value.values()))
        for key, value in fields.items()
    )


def _is_mixed(candidate: StateDict) -> bool:
    fields = fields_of(candidate.holder) or {}
    return not candidate.is_module and len(fields) - (NAME_TABLE in fields) > len(candidate.entries)


def _strength(candidate: StateDict) -> int:
    """2: surely weights. 1: arrays that sit among other things. 0: only scalars or integers."""
    if candidate.is_module or candidate.metadata is not None:
        return 2
    named_like_weights = any("." in key and key.endswith(("weight", "bias")) for key in candidate.entries)
    arrays = any(
        not isinstance(entry, Tensor) or (entry.dtype.trainable and entry.numel > 1)
        for entry in candidate.entries.values()
    )
    return 2 if named_like_weights or (arrays and not _is_mixed(candidate)) else int(arrays)


def _without_repeats(candidates: list[StateDict]) -> list[StateDict]:
    """Drop those that only show tensors of another, such as modules among Lightning's hyperparameters."""
    kept: list[StateDict] = []
    shown: set[Hashable] = set()
    for candidate in sorted(candidates, key=lambda one: (-len(one.entries), one.is_module)):
        if not candidate.identities or not candidate.identities.keys() <= shown:
            kept.append(candidate)
            shown.update(candidate.identities)
    return sorted(kept, key=candidates.index)


def _module_fields(value: Any) -> dict[Any, Any] | None:
    if type(value) is not Record:
        return None
    fields = value.state if isinstance(value.state, dict) else value.fields
    return (
        fields
        if isinstance(fields, dict) and {"_parameters", "_buffers", "_modules"} <= fields.keys()
        else None
    )


def _from_module(path: str, root: Record) -> StateDict | None:
    """What `state_dict()` would return, unless the class overrides it."""
    found = StateDict(path, root, {}, buffers=set())
    assert found.buffers is not None
    hooked, unset = [], []
    for prefix, place, module in _submodules(path, root):
        found.modules[prefix.removesuffix(".")] = module
        fields = _module_fields(module) or {}
        unsaved = fields.get("_non_persistent_buffers_set")
        match unsaved:
            case Record(maker=Record(args=("set",)), args=(list(names),)):  # as dill spells a set
                unsaved = {name for name in names if type(name) is str}
        children = fields_of(fields["_modules"]) or {}
        if len(fields_of(fields.get("_state_dict_hooks")) or ()) > (_CHECKPOINTED in children):
            hooked.append(prefix.removesuffix(".") or "the model")
        found.custom += [
            one.class_name
            for one in (module, *children.values())
            if type(one) is Record and (_module_fields(one) is None or _OWN_STATE_DICT.match(one.class_name))
        ]
        for section in ("_parameters", "_buffers"):
            for name, value in (fields_of(fields[section]) or {}).items():
                if is_weight(value) and not (
                    section == "_buffers" and isinstance(unsaved, set) and name in unsaved
                ):
                    found.entries[f"{prefix}{name}"] = value
                    found.places[f"{prefix}{name}"] = join(place, f"{section}/{name}")
                    if section == "_buffers":
                        found.buffers.add(f"{prefix}{name}")
                elif type(value) is Record and ".Uninitialized" in value.class_name:
                    unset.append(f"{prefix}{name}")
    if hooked:
        found.doubts.append(
            f"The state_dict hooks of {text.some(hooked)} were not run, so the weights may differ from "
            "state_dict()."
        )
    if unset:
        found.doubts.append(f"Left out, as their lazy layers have no values yet: {text.some(unset)}.")
    return found if found.entries or found.custom else None


def _submodules(path: str, root: Record) -> Iterator[tuple[str, str, Record]]:
    pending: list[tuple[str, str, Record, tuple[Record, ...]]] = [("", path, root, ())]
    for _ in range(_MAX_MODULE_ENTRIES):
        if not pending:
            return
        prefix, place, module, ancestors = pending.pop()
        yield prefix, place, module
        ancestors = (*ancestors, module)
        for name, child in reversed((fields_of((_module_fields(module) or {})["_modules"]) or {}).items()):
            if _module_fields(child) is not None and child not in ancestors:
                inner = prefix if name == _CHECKPOINTED else f"{prefix}{name}."
                pending.append((inner, join(place, f"_modules/{name}"), child, ancestors))
    raise Unreadable(f"The pickled model has more than {_MAX_MODULE_ENTRIES:,} submodules.")
