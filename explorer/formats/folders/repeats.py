"""accelerate saves a scheduler twice if the script both prepares and registers it, and loads both files."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import differs
from explorer.core.paths import Location


def without_repeats(parts: dict[str, Checkpoint]) -> dict[str, Checkpoint]:
    """The tree has such a scheduler once, and an edit goes to both of its files."""
    optimizers, schedulers, objects = (
        [name for name in parts if re.fullmatch(pattern, name)]
        for pattern in (
            r"optimizer(_\d+|(_\d+)?\.bin)",
            r"scheduler(_\d+)?\.bin",
            r"custom_checkpoint_\d+\.pkl",
        )
    )
    # Otherwise an equal object may be the scheduler of another optimizer.
    if len(schedulers) < len(optimizers):
        return parts
    kept = dict(parts)
    for name in schedulers:
        own = parts[name]
        equal = [one for one in objects if one in kept and not differs(own.root, parts[one].root)]
        if equal:
            repeat = kept.pop(equal[0])
            kept[name] = replace(
                own, files=own.files + repeat.files, scatter=partial(_into_each, (own, repeat))
            )
    return kept


def _into_each(files: tuple[Checkpoint, ...], root: Any) -> dict[Location, Checkpoint]:
    return {file.path: file.with_root(root) for file in files}
