"""Finds optimizers by their structure, wherever they sit in a tree."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.objects import Record, fields_of
from explorer.core.shapes import Shape
from explorer.core.tensor import Tensor
from explorer.core.tree import SCALARS, join, key_text
from explorer.formats.values import number
from explorer.training.optimizers import catalog

_PADDLE_KEY = re.compile(
    r"(?P<parameter>.+?)(?:_fp32_master_\d+)?_(?P<buffer>"
    + "|".join(sorted(catalog.PADDLE_BUFFERS, key=len, reverse=True))
    + r")_\d+"
)
PADDLE_SCHEDULER = "LR_Scheduler"
MASTER_WEIGHTS = "master_weights"
# mmengine keeps the defaults as one more group under this key, and schedules it with the others.
MMENGINE_BASE = "base_param_settings"
LISTS_OF_PARAMETERS = ("params", "param_names")


class Slot(NamedTuple):
    """One parameter's place in an optimizer. `key` is what the file knows it by."""

    key: Any
    group: int
    state: dict[Any, Any]
    path: str | None
    # Paddle keeps all buffers in one flat dict, under keys of their own.
    buffer_keys: dict[str, str] | None = None

    def buffer_path(self, buffer: str) -> str:
        return join(self.path or "", self.buffer_keys[buffer] if self.buffer_keys else buffer)

    @property
    def step(self) -> int | None:
        found = number(self.state.get("step", self.state.get("n_iter")))
        return int(found) if found is not None and abs(found) < 1e18 else None

    @property
    def shape(self) -> Shape | None:
        """The parameter's shape, where its state shows it."""
        if isinstance(self.key, Tensor):
            return self.key.shape
        shapes = {name: value.shape for name, value in self.state.items() if isinstance(value, Tensor)}
        for rows, columns in (("row_var", "col_var"), ("exp_avg_sq_row", "exp_avg_sq_col")):
            if rows in shapes and columns in shapes:
                return (shapes[rows][:-1] if rows == "row_var" else shapes[rows]) + shapes[columns][-1:]
        for name in catalog.SHAPED_BUFFERS:
            if name in shapes:
                return shapes[name]
        distinct = {shape for shape in shapes.values() if shape not in ((), (1,))}
        return distinct.pop() if len(distinct) == 1 and "func_evals" not in self.state else None


class Group(NamedTuple):
    """A view of one param group: `fields` is the dict in the tree."""

    number: int
    path: str
    fields: dict[Any, Any]

    @property
    def size(self) -> int:
        return len(self.fields["params"])

    @property
    def name(self) -> str | None:
        name = self.fields.get("name", self.fields.get("group_name"))
        return name if type(name) is str else None

    @property
    def lr(self) -> float | None:
        return number(self.fields.get("lr"))

    @property
    def weight_decay(self) -> float | None:
        return number(self.fields.get("weight_decay"))

    @property
    def settings(self) -> dict[str, Any]:
        return {
            key: value
            for key, value in self.fields.items()
            if type(key) is str and key not in LISTS_OF_PARAMETERS
        }


def ratio(value: float | None, base: float | None) -> float | None:
    return float(f"{value / base:.12g}") if value is not None and base else None


@dataclass(eq=False)
class Optimizer:
    path: str
    fields: dict[Any, Any]
    framework: str
    groups: list[Group]
    slots: list[Slot]
    # With its module, for one that was pickled whole.
    class_name: str | None = None

    @property
    def state(self) -> dict[Any, Any]:
        return fields_of(self.fields.get("state")) or {}

    @cached_property
    def kind(self) -> str:
        if self.class_name:
            return self.class_name.rpartition(".")[2]
        buffers = {name for slot in self.slots for name in slot.state}
        if self.framework == "paddle":
            return next(
                (kind for name, kind in catalog.PADDLE_KINDS.items() if name in buffers), catalog.UNKNOWN
            )
        return catalog.recognise([group.fields for group in self.groups], buffers)

    @property
    def is_known(self) -> bool:
        return self.class_name.startswith("torch.optim.") if self.class_name else self.kind != catalog.UNKNOWN

    @property
    def computes_own_rate(self) -> bool:
        return bool(self.state) if self.kind == "Rprop" else self.has_relative_step

    @property
    def has_relative_step(self) -> bool:
        return any(group.fields.get("relative_step") is True for group in self.groups)

    @property
    def defaults(self) -> Group | None:
        fields = fields_of(self.fields.get(MMENGINE_BASE))
        return None if fields is None else Group(len(self.groups), join(self.path, MMENGINE_BASE), fields)

    @property
    def scheduled_groups(self) -> list[Group]:
        return [*self.groups, self.defaults] if self.defaults else self.groups

    @property
    def title(self) -> str:
        return "unknown optimizer" if self.kind == catalog.UNKNOWN else self.kind

    @property
    def base_group(self) -> Group | None:
        """The group with the most tensors, of those that are not frozen at 0; of equals, the first."""
        rated = [group for group in self.groups if group.lr is not None]
        return max(rated, key=lambda group: (bool(group.lr), group.size), default=None)

    @cached_property
    def members(self) -> list[range]:
        """For each group, the positions of its parameters in `slots`."""
        ranges, start = [], 0
        for group in self.groups:
            ranges.append(range(start, start := start + group.size))
        return ranges

    def buffer_meaning(self, name: str) -> str:
        return (catalog.PADDLE_BUFFERS if self.framework == "paddle" else catalog.BUFFERS).get(name, "")


@per_checkpoint
def optimizers(checkpoint: Checkpoint) -> list[Optimizer]:
    found, seen = [], set()
    for path, value in checkpoint.index.mappings:
        fields = fields_of(value)
        assert fields is not None
        if "param_groups" in fields:
            # A wrapper such as Lookahead shows the same groups as the optimizer inside it.
            if id(fields["param_groups"]) not in seen and (
                optimizer := _torch_optimizer(path, value, fields)
            ):
                seen.add(id(fields["param_groups"]))
                found.append(optimizer)
        elif checkpoint.format.framework != "torch" or checkpoint.parts:
            found += filter(None, [_paddle_optimizer(path, fields)])
    return found


@per_checkpoint
def copied_optimizers(checkpoint: Checkpoint) -> dict[Optimizer, Optimizer]:
    """A scheduler saved as an object brings its optimizer along. Maps that copy to the one saved apart."""
    found = optimizers(checkpoint)
    holders = {
        id(fields_of(fields["optimizer"]))
        for _, value in (checkpoint.index.mappings if len(found) > 1 else ())
        if (fields := fields_of(value))
        and "optimizer" in fields
        and "last_epoch" in fields
        and type(value) is Record
    }
    apart = [one for one in found if id(one.fields) not in holders]

    def buffers(optimizer: Optimizer) -> set[object]:
        values = (value for slot in optimizer.slots for value in slot.state.values())
        return {value.identity for value in values if isinstance(value, Tensor)}

    originals = {}
    for copy in (one for one in found if one not in apart):
        alike = [one for one in apart if len(one.slots) == len(copy.slots)]
        alike = [one for one in alike if buffers(one) & buffers(copy)] or alike
        if len(alike) == 1:
            originals[copy] = alike[0]
    return originals


def _torch_optimizer(path: str, holder: Any, fields: dict[Any, Any]) -> Optimizer | None:
    if type(fields["param_groups"]) is not list:
        return None
    groups = []
    for position, listed in enumerate(fields["param_groups"]):
        settings = fields_of(listed)
        if settings is None or not isinstance(settings.get("params"), list | tuple):
            return None
        groups.append(Group(position, join(path, f"param_groups/{position}"), settings))
    state = fields_of(fields.get("state")) or {}
    positions = {key: position for position, key in enumerate(state)}
    slots, prefix = [], join(path, "state/")
    for group in groups:
        for key in group.fields["params"]:
            if type(key) not in SCALARS and not isinstance(key, Tensor | Record):
                return None
            if key in positions:
                slots.append(
                    Slot(
                        key, group.number, fields_of(state[key]) or {}, prefix + key_text(key, positions[key])
                    )
                )
            else:
                slots.append(Slot(key, group.number, {}, None))
    pickled = type(holder) is Record and holder.entries is None
    return Optimizer(path, fields, "torch", groups, slots, holder.class_name if pickled else None)


def _paddle_optimizer(path: str, fields: dict[Any, Any]) -> Optimizer | None:
    slots: dict[str, Slot] = {}
    for key, value in fields.items():
        if isinstance(value, Tensor):
            match = _PADDLE_KEY.fullmatch(key) if type(key) is str else None
            if match is None:
                if not slots:
                    return None
                continue
            parameter = match["parameter"]
            slot = slots.get(parameter) or slots.setdefault(parameter, Slot(parameter, 0, {}, path, {}))
            assert slot.buffer_keys is not None
            slot.state[match["buffer"]], slot.buffer_keys[match["buffer"]] = value, key
    schedule = fields_of(fields.get(PADDLE_SCHEDULER))
    if schedule is None and not any(
        name in catalog.PADDLE_KINDS for slot in slots.values() for name in slot.state
    ):
        return None
    # Paddle saves no groups; this one stands for the whole optimizer and is not part of the tree.
    settings: dict[str, Any] = {"params": list(slots)}
    if schedule and "last_lr" in schedule:
        settings["lr"] = schedule["last_lr"]
    return Optimizer(path, fields, "paddle", [Group(0, path, settings)], list(slots.values()))
