"""How far training had come, as far as the file says."""

from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.objects import fields_of
from explorer.formats.values import number

_COUNTERS = {
    "epoch": ("epoch", "last_epoch", "cur_epoch"),
    "step": ("global_step", "global_steps", "step", "iter", "iteration", "iter_num", "steps"),
}
COUNTER_KEYS = frozenset(key for keys in _COUNTERS.values() for key in keys)


def top_levels(checkpoint: Checkpoint) -> list[dict[Any, Any]]:
    """The outermost dict of each file."""
    return [fields for part in checkpoint.parts_or_whole if (fields := fields_of(part.root))]


def counters(checkpoint: Checkpoint) -> dict[str, float]:
    tops = [top for top in top_levels(checkpoint) if "base_lrs" not in top]
    places = tops + [meta for top in tops if (meta := fields_of(top.get("meta")))]
    found = {}
    for counter, keys in _COUNTERS.items():
        values = (number(place.get(key)) for key in keys for place in places)
        if (value := next((value for value in values if value is not None), None)) is not None:
            found[counter] = value
    return found
