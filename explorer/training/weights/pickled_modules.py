"""Reads a whole pickled nn.Module as its state_dict, without its classes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from explorer.core import text
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.objects import Record, fields_of
from explorer.core.tree import join
from explorer.training.weights.state_dict import StateDict, is_weight

_OWN_STATE_DICT = r"torch\.(ao\.)?nn\.(\w+\.)?quantized\.(?!reference|.*functional)"
# torch's checkpoint_wrapper holds its module under this name, and a hook takes that out of the keys.
_CHECKPOINTED = "_checkpoint_wrapped_module"
_OVERRIDES = frozenset({"state_dict", "_save_to_state_dict", "get_extra_state"})
_MAX_SUBMODULES = 2_000_000
# Among the arguments from which dill and cloudpickle rebuild a class.
_BASES, _MEMBERS = 2, 3


def module_fields(value: Any) -> dict[Any, Any] | None:
    if type(value) is not Record:
        return None
    fields = value.state if isinstance(value.state, dict) else value.fields
    if isinstance(fields, dict) and {"_parameters", "_buffers", "_modules"} <= fields.keys():
        return fields
    return None


def from_module(path: str, root: Record) -> StateDict | None:
    """What `state_dict()` would return, unless the class overrides it."""
    found = StateDict(path, root, {}, buffers=set())
    hooked, unset = [], []
    for prefix, place, module in _submodules(path, root):
        name = prefix.removesuffix(".")
        found.modules[name] = module
        fields = module_fields(module) or {}
        children = fields_of(fields["_modules"]) or {}
        expected_hooks = 1 if _CHECKPOINTED in children else 0
        if len(fields_of(fields.get("_state_dict_hooks")) or ()) > expected_hooks:
            hooked.append(name or tr("the model"))
        found.custom += [
            one.class_name
            for one in (module, *children.values())
            if type(one) is Record and _names_own_weights(one)
        ]
        unset += _add_weights(found, prefix, place, fields)
    if hooked:
        found.doubts.append(
            tr(
                "The state_dict hooks of {modules} were not run, so the weights may differ from "
                "state_dict().",
                modules=text.some(hooked),
            )
        )
    if unset:
        found.doubts.append(
            tr("Left out, as their lazy layers have no values yet: {weights}.", weights=text.some(unset))
        )
    return found if found.entries or found.custom else None


def _add_weights(found: StateDict, prefix: str, place: str, fields: dict[Any, Any]) -> list[str]:
    """Adds one module's own parameters and buffers. Returns the names of those that have no values yet."""
    assert found.buffers is not None
    unsaved, unset = _unsaved_buffers(fields), []
    for section in ("_parameters", "_buffers"):
        is_buffer = section == "_buffers"
        for name, value in (fields_of(fields[section]) or {}).items():
            key = f"{prefix}{name}"
            if is_weight(value) and not (is_buffer and name in unsaved):
                found.entries[key] = value
                found.places[key] = join(place, f"{section}/{name}")
                if is_buffer:
                    found.buffers.add(key)
            elif type(value) is Record and ".Uninitialized" in value.class_name:
                unset.append(key)
    return unset


def _unsaved_buffers(fields: dict[Any, Any]) -> set[Any]:
    match fields.get("_non_persistent_buffers_set"):
        case set(names):
            return names
        case Record(maker=Record(args=("set",)), args=(list(listed),)):  # as dill spells a set
            return {name for name in listed if type(name) is str}
    return set()


def _names_own_weights(module: Record) -> bool:
    if module_fields(module) is None or re.match(_OWN_STATE_DICT, module.class_name):
        return True
    # dill and cloudpickle save a local class with its members, so an override can be seen.
    pending, seen = [module.maker], set()
    while pending:
        kind = pending.pop()
        if type(kind) is Record and kind.defined_name and kind not in seen:
            seen.add(kind)
            if not _OVERRIDES.isdisjoint(_members(kind)):
                return True
            pending += kind.args[_BASES]
    return False


def _members(kind: Record) -> Iterator[Any]:
    yield from kind.args[_MEMBERS]
    for call in kind.completions or ():
        match call.args:
            case _, (dict(members), _):
                yield from members


def _submodules(path: str, root: Record) -> Iterator[tuple[str, str, Record]]:
    pending: list[tuple[str, str, Record, tuple[Record, ...]]] = [("", path, root, ())]
    for _ in range(_MAX_SUBMODULES):
        if not pending:
            return
        prefix, place, module, ancestors = pending.pop()
        yield prefix, place, module
        ancestors = (*ancestors, module)
        for name, child in reversed((fields_of((module_fields(module) or {})["_modules"]) or {}).items()):
            if module_fields(child) is not None and child not in ancestors:
                inner = prefix if name == _CHECKPOINTED else f"{prefix}{name}."
                pending.append((inner, join(place, f"_modules/{name}"), child, ancestors))
    raise Unreadable(tr("The pickled model has more than {limit:,} submodules.", limit=_MAX_SUBMODULES))
