"""Recognises the training framework that laid a checkpoint out, and its progress counters."""

from typing import Any

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.objects import fields_of
from explorer.formats.values import number

# A layout is the first whose top-level keys are all there.
_LAYOUTS = (
    ("Lightning", {"pytorch-lightning_version"}),
    ("mmengine", {"meta", "message_hub"}),
    ("mmcv", {"meta", "state_dict"}),
    ("ultralytics", {"train_args", "ema"}),
    ("timm", {"arch", "version", "state_dict", "epoch"}),
    ("BasicSR", {"iter", "optimizers", "schedulers"}),
    ("detectron2", {"model", "trainer"}),
    ("Hugging Face", {"global_step", "log_history"}),
)
_COUNTERS = {
    "epoch": ("epoch", "last_epoch", "cur_epoch"),
    "step": ("global_step", "step", "iter", "iteration", "iter_num", "steps"),
}
COUNTER_KEYS = frozenset(key for keys in _COUNTERS.values() for key in keys)


def _top_levels(checkpoint: Checkpoint) -> list[dict[Any, Any]]:
    roots = [part.root for part in checkpoint.parts.values()] or [checkpoint.root]
    return [fields for root in roots if (fields := fields_of(root))]


@per_checkpoint
def layout(checkpoint: Checkpoint) -> str | None:
    tops = _top_levels(checkpoint)
    return next((name for name, keys in _LAYOUTS if any(keys <= top.keys() for top in tops)), None)


def counters(checkpoint: Checkpoint) -> dict[str, float]:
    """How far training had come, as far as the file says."""
    tops = [top for top in _top_levels(checkpoint) if "base_lrs" not in top]
    places = tops + [meta for top in tops if (meta := fields_of(top.get("meta")))]
    found = {}
    for counter, keys in _COUNTERS.items():
        values = (number(place.get(key)) for key in keys for place in places)
        if (value := next((value for value in values if value is not None), None)) is not None:
            found[counter] = value
    return found
