"""The values of a checkpoint that a listing shows beside its tensors and optimizers."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr, tr_count
from explorer.core.objects import Record, fields_of
from explorer.core.tensor import Tensor
from explorer.core.tree import SCALARS, join, named_children
from explorer.formats.values import describe, number
from explorer.training.optimizers.discovery import optimizers
from explorer.training.values.plain import is_editable
from explorer.training.values.secrets import without_secrets
from explorer.training.weights.name_table import is_name_table

# These would crowd out everything else, so each takes one row.
_BULKY = ("log_history", "stateful_callbacks", "ds_config", "lr_lambdas")
_MAX_LOGGED = 6


def plain_values(checkpoint: Checkpoint, in_full: bool = False) -> Iterator[tuple[str, str]]:
    """The path and description of what is neither a tensor nor part of an optimizer, outermost first."""
    skipped = {
        id(optimizer.fields[key])
        for optimizer in optimizers(checkpoint)
        for key in ("state", "param_groups")
        if optimizer.fields.get(key) is not None
    }
    pending = deque([("", checkpoint.root)])
    while pending:
        path, value = pending.popleft()
        if isinstance(value, Tensor) or id(value) in skipped:
            continue
        is_nested = _is_nested(value)
        if is_nested and not in_full and path.rpartition("/")[2] in _BULKY:
            yield path, _briefly(value)
            continue
        if not is_nested or type(value) is Record:
            yield path or tr("(root)"), describe(without_secrets(value, path, 1), 1)
        if is_nested and not _is_shown_whole(value):
            skipped.add(id(value))
            pending += (
                (join(path, name), child)
                for name, child in named_children(value)
                if not isinstance(child, Tensor) and not is_name_table(name)
            )


def _briefly(bulky: Any) -> str:
    """A log is known by its last entry."""
    items = fields_of(bulky) or bulky
    count = tr_count("{count:,} item", "{count:,} items", len(items))
    if type(items) is not list or not (last := fields_of(items[-1])):
        return count
    numbers = (
        f"{key}={text.number(value, 4)}"
        for key, value in last.items()
        if type(value) in (int, float) and number(value) is not None
    )
    return tr("{items}, the last with {values}", items=count, values=text.some(list(numbers), _MAX_LOGGED))


def _is_nested(value: Any) -> bool:
    if fields_of(value):
        return True
    return type(value) in (list, tuple) and any(type(item) not in SCALARS for item in value)


def _is_shown_whole(value: Any) -> bool:
    """An object that stands for one value, or a pickled module, whose fields would say nothing more."""
    return type(value) is Record and (is_editable(value) or "_modules" in (fields_of(value) or ()))
