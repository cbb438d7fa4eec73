"""Switches the saved settings that would tie an exported torch checkpoint to a GPU.

The writer moves the tensors. Loading an optimizer replaces the script's settings with the saved ones, so
those have to change here.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.objects import Record, fields_of
from explorer.core.remedies import Remedy
from explorer.core.tensor import StoredTensor, Tensor
from explorer.core.tree import clone, join
from explorer.formats.values import describe
from explorer.output.stages.state import ExportState
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.pickled_modules import module_fields

_ACCELERATOR = re.compile(r"(cuda|mps|xpu|npu|hpu|xla|mlu|mtia)(:\d+)?")


class _Switch(NamedTuple):
    path: str
    fields: dict[Any, Any]
    key: Any
    value: Any


def switch_to_cpu(export: ExportState) -> ExportState:
    if export.target.framework != "torch":
        return export
    # What the user has set stays as it is.
    spared = {target.strip().replace(":", "/").rpartition("/")[2] for target in export.options.set}
    if any(switch.key not in spared for switch in _switches(export.checkpoint)):
        export = _switched(export, spared)
    recorded = _recorded_devices(export.checkpoint, spared)
    if not recorded:
        return export
    return export.with_notes(
        tr(
            "The run's own settings still name a GPU: {paths}. If your script takes its device from there, "
            "add {set}.",
            paths=text.some(recorded),
            set=Remedy("set", {recorded[0]: "cpu"}),
        )
    )


def _switched(export: ExportState, spared: Collection[str]) -> ExportState:
    copy = export.checkpoint.with_root(clone(export.checkpoint.root))
    places: dict[tuple[str, str], list[str]] = {}
    for path, fields, key, value in list(_switches(copy)):
        if key not in spared:
            fields[key] = value
            places.setdefault((str(key), describe(value)), []).append(path or tr("the checkpoint"))
    notes = [
        tr(
            "Switched {key} to {value}, so that it runs on a CPU: in {paths}.",
            key=key,
            value=value,
            paths=text.some(paths),
        )
        for (key, value), paths in places.items()
    ]
    return replace(export, checkpoint=copy).with_root(copy.root).with_notes(*notes)


def _recorded_devices(checkpoint: Checkpoint, spared: Collection[str]) -> list[str]:
    return [
        join(path, key)
        for path, holder in checkpoint.index.mappings
        for key, value in _fields(holder).items()
        if type(value) is str and _names_accelerator(key, value) and key not in spared
    ]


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
    yield from _device_names(optimizer.path, optimizer.fields)
    settings = optimizer.settings_by_path()
    is_fused = any(fields.get("fused") is True for fields in settings.values())
    is_strided = is_fused and _has_strided_state(optimizer)
    for path, fields in settings.items():
        yield from _device_names(path, fields)
        if fields.get("capturable") is True:
            yield _Switch(path, fields, "capturable", False)
            # Without capturable, the foreach kernels refuse settings that are tensors.
            if fields.get("foreach") is True and _has_tensor_settings(fields):
                yield _Switch(path, fields, "foreach", False)
        # The CPU's fused kernels pair elements by their place in memory, whatever the strides say.
        if fields.get("fused") is True and is_strided:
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
