"""mmengine's Runner."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.remedies import Remedy
from explorer.training.auto_resume import AutoResume, path_in
from explorer.training.trainers.base import Trainer
from explorer.training.trainers.configs import GroupConfig, NamedGroup
from explorer.training.verdict import Verdict

_POINTER = "last_checkpoint"

# By a parameter's name, or by a part of one: the multipliers that are not 1.
_CustomKeys = dict[str, dict[str, float | None]]


class ParamwiseCfg(GroupConfig):
    """It gives each parameter its own group, with the multipliers of the longest key found in its name."""

    key = "mmengine"
    title = "mmcv / mmengine"

    def write(self, groups: Sequence[NamedGroup]) -> str | None:
        if any(len(group.parameters) != 1 for group in groups):
            return None
        wanted: _CustomKeys = {}
        for group in groups:
            found = {"lr_mult": group.lr_mult, "decay_mult": group.decay_mult}
            wanted[group.parameters[0]] = {
                key: value for key, value in found.items() if value not in (None, 1)
            }
        keys = _covering_keys(wanted)
        while wrong := [name for name in wanted if name not in keys and _lookup(keys, name) != wanted[name]]:
            keys.update({name: wanted[name] for name in wrong})
        if not keys:  # an empty paramwise_cfg would switch the feature off, and leave one group
            keys = {groups[0].parameters[0]: {"lr_mult": 1.0}}
        entries = "".join(f"    {key!r}: {factors!r},\n" for key, factors in keys.items())
        return f"paramwise_cfg = dict(custom_keys={{\n{entries}}})"

    def advice(self, group_sizes: Sequence[int]) -> str | None:
        if all(size <= 1 for size in group_sizes):
            return None
        return tr(
            "A paramwise_cfg builds one group per parameter. To get one, split that far ({split}).",
            split=Remedy("one_group_each", True),
        )


def _covering_keys(wanted: _CustomKeys) -> _CustomKeys:
    """For each changed parameter, the outermost module in which all are changed alike."""

    def prefixes(name: str) -> list[str]:
        return [name[: at + 1] for at, letter in enumerate(name) if letter == "."] + [name]

    variety: dict[str, set[str]] = defaultdict(set)
    for name, factors in wanted.items():
        for prefix in prefixes(name):
            variety[prefix].add(repr(factors))
    return {
        next(prefix for prefix in prefixes(name) if len(variety[prefix]) == 1): factors
        for name, factors in wanted.items()
        if factors
    }


def _lookup(keys: _CustomKeys, name: str) -> dict[str, float | None]:
    found = min((key for key in keys if key in name), key=lambda key: (-len(key), key), default=None)
    return {} if found is None else keys[found]


class Mmengine(Trainer):
    name = "mmengine"
    marks = frozenset({"meta", "message_hub"})

    counter_sections = ("meta",)
    wraps_optimizer = True
    group_config = ParamwiseCfg()

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        return path_in(run / _POINTER, tr("mmengine takes the file that {file} names.", file=_POINTER))

    @property
    def planned_lengths(self) -> list[Any]:
        saved = fields_of(self.section("message_hub").get("runtime_info")) or {}
        return [saved.get("max_epochs"), saved.get("max_iters")]

    def averaged_and_raw(self) -> tuple[str, str] | None:
        """EMAHook swaps the two before it saves."""
        return ("state_dict", "ema_state_dict") if "ema_state_dict" in self.top else None

    @property
    def keeps_settings(self) -> bool:
        return True

    def rate_verdict(self) -> Verdict | None:
        config = self.section("meta").get("cfg")
        if self.top.get("param_schedulers") or not config:
            return None
        if re.search(r"^param_scheduler = (?!None|\[\])", str(config), re.MULTILINE):
            return None
        return Verdict("yes", tr("mmengine restores the groups on resuming, and the run has no scheduler."))
