"""mmengine's OptimWrapper. Given several groups, it schedules the optimizer's defaults as one more."""

from explorer.core.dtypes import DTYPES
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.tensor import StoredTensor
from explorer.core.tree import join
from explorer.training.optimizers.base import Group, Optimizer

BASE_KEY = "base_param_settings"
# TRANSLATORS: where the base learning rate was taken from.
BASE_SOURCE = tr("mmengine's saved base")


def base_settings(optimizer: Optimizer) -> Group | None:
    fields = fields_of(optimizer.fields.get(BASE_KEY))
    if fields is None:
        return None
    return Group(len(optimizer.groups), join(optimizer.path, BASE_KEY), fields)


def follow_regrouping(optimizer: Optimizer, new_count: int, is_wrapped: bool) -> int | None:
    """Adds, keeps or removes the extra group. If there is one, returns which old group it goes on from.

    With a single group the file does not show the wrapper, so `is_wrapped` says if the trainer uses one.
    """
    if BASE_KEY in optimizer.fields:
        if new_count != 1:
            return len(optimizer.groups)
        del optimizer.fields[BASE_KEY]
    elif is_wrapped and len(optimizer.groups) == 1 and new_count > 1:
        placeholder = StoredTensor.holding(0, DTYPES["float32"], (1,))
        optimizer.fields[BASE_KEY] = {**optimizer.groups[0].settings, "params": placeholder}
        return 0
    return None
