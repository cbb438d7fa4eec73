"""Code that makes a change in the script, where no edit of a distributed checkpoint would hold.

Whatever comes from a file goes in through `repr`.
"""

from pprint import pformat
from typing import Any

from explorer.core.tensor import Tensor
from explorer.core.tree import SCALARS
from explorer.formats.values import describe, number

Group = dict[Any, Any]

# Not translated: it is code.
_START = "# Once, after the checkpoint has been loaded:"
_NOT_SETTINGS = ("params", "param_names", "ckpt_")
_WIDTH = 100


def regrouping(old: list[Group], new: list[Group]) -> str:
    """Not translated: it is code."""
    was_in = {key: number for number, group in enumerate(old) for key in group["params"]}
    now_in = {key: number for number, group in enumerate(new) for key in group["params"]}
    moved = {key: now_in.get(key) for key in was_in | now_in if now_in.get(key) != was_in.get(key)}
    likes = [next((was_in[key] for key in group["params"] if key in was_in), 0) for group in new]
    lines = [
        _START,
        _parameters(list(was_in)),
        f"moved = {pformat(moved, width=_WIDTH, sort_dicts=False)}",
        "old = optimizer.param_groups",
        "numbers = {p: number for number, group in enumerate(old) for p in group['params']}",
        "numbers |= {parameters[key]: number for key, number in moved.items()}",
        "groups = [",
        *(
            f"    old[{like}] | {_changed(old[like], group)!r},"
            for like, group in zip(likes, new, strict=True)
        ),
        "]",
        "for number, group in enumerate(groups):",
        "    group['params'] = [p for p in numbers if numbers[p] == number]",
        "    group.pop('param_names', None)",
        "optimizer.param_groups = groups",
    ]
    if None in moved.values():
        lines += ["for p in numbers:", "    if numbers[p] is None:", "        optimizer.state.pop(p, None)"]
    if all("initial_lr" in group for group in new):
        lines += [
            "scheduler.base_lrs = [group['initial_lr'] for group in groups]",
            "if hasattr(scheduler, 'lr_lambdas'):",
            f"    scheduler.lr_lambdas = [scheduler.lr_lambdas[number] for number in {likes}]",
        ]
    return "\n".join(
        [*lines, "# Later checkpoints have these groups: build them before loading one of those."]
    )


def settings(old: list[Group], new: list[Group], buffers: list[Any]) -> str:
    """Not translated: it is code."""
    lines = [_START]
    for position, (before, after) in enumerate(zip(old, new, strict=True)):
        if changed := _changed(before, after):
            lines.append(f"optimizer.param_groups[{position}].update({changed!r})")
    for name in buffers:
        start = "state['exp_avg_sq'].clone()" if name == "max_exp_avg_sq" else "torch.zeros_like(p)"
        lines += ["for p, state in optimizer.state.items():", f"    state.setdefault({name!r}, {start})"]
    return "\n".join(lines)


def clearing(keys: list[Any]) -> str:
    """Not translated: it is code."""
    loop = f"for key in {pformat(keys, width=_WIDTH, compact=True)}:"
    return "\n".join([_START, _parameters(keys), loop, "    optimizer.state.pop(parameters[key], None)"])


def milestones(counts: dict[Any, Any]) -> str:
    return f"{_START}\nscheduler.milestones = collections.Counter({_plain(counts)!r})"


def _parameters(keys: list[Any]) -> str:
    """Not translated: it is code."""
    if any(type(key) is str for key in keys):
        return "parameters = dict(model.named_parameters())"
    return "parameters = [p for group in optimizer.param_groups for p in group['params']]"


def _changed(old: Group, new: Group) -> Group:
    wanted = {key: _plain(value) for key, value in new.items() if not str(key).startswith(_NOT_SETTINGS)}
    return {key: value for key, value in wanted.items() if key not in old or _plain(old[key]) != value}


class _TensorCode(float):
    """A compiled optimizer needs its rate to stay a tensor."""

    def __repr__(self) -> str:
        return f"torch.tensor({float(self)!r})"


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, dict):
        return {_plain(key): _plain(one) for key, one in value.items()}
    if (held := number(value)) is not None:
        return _TensorCode(held) if isinstance(value, Tensor) else held
    return value if type(value) in SCALARS else describe(value)
