"""Switches the saved settings that would tie an exported torch checkpoint to a GPU.

The writer moves the tensors. Loading an optimizer replaces the script's settings with the saved ones, so
those have to change here.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.objects import Record, fields_of
from explorer.core.tensor import StoredTensor, Tensor
from explorer.core.tree import clone, join
from explorer.formats.values import describe
from explorer.training.optimizers.finding import MMENGINE_BASE, Optimizer, optimizers
from explorer.training.weights.pickled_modules import module_fields

_ACCELERATOR = re.compile(r"(cuda|mps|xpu|npu|hpu|xla|mlu|mtia)(:\d+)?")


class _Switch(NamedTuple):
    path: str
    fields: dict[Any, Any]
    key: Any
    value: Any


def on_cpu(checkpoint: Checkpoint, spared: Collection[str]) -> tuple[Checkpoint, list[str]]:
    """The checkpoint, and notes on what was switched. `spared` are the keys that the user has set."""

    def switches(within: Checkpoint) -> list[_Switch]:
        return [one for one in _switches(within) if one.key not in spared]

    notes = []
    if switches(checkpoint):
        checkpoint = checkpoint.with_root(clone(checkpoint.root))
        places: dict[str, list[str]] = {}
        for path, fields, key, value in switches(checkpoint):
            fields[key] = value
            places.setdefault(f"{key} to {describe(value)}", []).append(path or "the checkpoint")
        notes += [
            f"Switched {change}, so that it runs on a CPU: in {text.some(paths)}."
            for change, paths in places.items()
        ]
    if recorded := [
        join(path, key)
        for path, holder in checkpoint.index.mappings
        for key, value in _fields(holder).items()
        if type(value) is str and _names_accelerator(key, value) and key not in spared
    ]:
        notes.append(
            f"The run's own settings still name a GPU: {text.some(recorded)}. If your script takes its "
            f"device from there, add --set {recorded[0]}=cpu."
        )
    return checkpoint, notes


def _fields(holder: Any) -> dict[Any, Any]:
    return fields_of(holder) or {}


def _switches(checkpoint: Checkpoint) -> Iterator[_Switch]:
    for optimizer in optimizers(checkpoint):
        yield from _in_optimizer(optimizer)
    for path, holder in checkpoint.index.mappings:
        fields = _fields(holder)
        for key, value in fields.items():
            if type(value) is Record and _is_accelerator(value):
                yield _Switch(path, fields, key, Record(value.maker, ("cpu",)))
        if type(holder) is Record and module_fields(holder) is not None:
            yield from _device_names(path, fields)
            # With no devices, DataParallel calls the model that it wraps.
            if holder.class_name.endswith(".DataParallel") and fields.get("device_ids"):
                yield _Switch(path, fields, "device_ids", [])


def _in_optimizer(optimizer: Optimizer) -> Iterator[_Switch]:
    settings = {group.path: group.fields for group in optimizer.groups}
    for key in ("defaults", MMENGINE_BASE):
        settings[join(optimizer.path, key)] = _fields(optimizer.fields.get(key))
    yield from _device_names(optimizer.path, optimizer.fields)
    for path, fields in settings.items():
        yield from _device_names(path, fields)
        if fields.get("capturable") is True:
            yield _Switch(path, fields, "capturable", False)
            # Without capturable, the foreach kernels refuse settings that are tensors.
            if fields.get("foreach") is True and _has_tensor_settings(fields):
                yield _Switch(path, fields, "foreach", False)
        # The CPU's fused kernels pair elements by their place in memory, whatever the strides say.
        if fields.get("fused") is True and _has_strided_state(optimizer):
            yield _Switch(path, fields, "fused", False)


def _has_tensor_settings(fields: dict[Any, Any]) -> bool:
    betas = fields.get("betas")
    values = [fields.get("lr"), *(betas if isinstance(betas, tuple | list) else ())]
    return any(isinstance(value, Tensor) for value in values)


def _has_strided_state(optimizer: Optimizer) -> bool:
    buffers = (value for slot in optimizer.slots for value in slot.state.values())
    return any(isinstance(buffer, StoredTensor) and not buffer.contiguous for buffer in buffers)


def _device_names(path: str, fields: dict[Any, Any]) -> Iterator[_Switch]:
    return (_Switch(path, fields, key, "cpu") for key in fields if _names_accelerator(key, fields[key]))


def _names_accelerator(key: Any, value: Any) -> bool:
    return type(key) is type(value) is str and "device" in key and bool(_ACCELERATOR.fullmatch(value))


def _is_accelerator(record: Record) -> bool:
    return record.class_name == "torch.device" and record.args[:1] not in (("cpu",), ("meta",))
