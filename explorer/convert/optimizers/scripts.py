"""The Python that builds an optimizer which the converted state loads into. None of it is translated."""

from collections.abc import Mapping
from typing import Any

from explorer.convert.optimizers.rules import BETA_NAMES, PADDLE_ARGUMENTS, OptimizerRule
from explorer.convert.optimizers.scaling import base_group, paddle_rate
from explorer.edits.scripts.paddle import paddle_script
from explorer.formats.values import number
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.values.plain import plain, ratio


def torch_code(
    torch_class: str | None, settings: Mapping[str, Any], has_ties: bool, saved: str = 'saved["optimizer"]'
) -> str:
    """`saved` is the code for the optimizer's state_dict. Not translated: it is code."""
    # Either name of a tied weight may be the one that the model declares first.
    listing = "remove_duplicate=False" if has_ties else ""
    lines = [
        f"parameters = dict(model.named_parameters({listing}))",
        "param_groups = [",
        '    {"params": [parameters[name] for name in group["param_names"]]}',
        f'    for group in {saved}["param_groups"]',
        "]",
    ]
    if has_ties:
        lines += [
            'listed = sorted(id(one) for group in param_groups for one in group["params"])',
            'assert listed == sorted(map(id, model.parameters())), "This model ties other weights."',
        ]
    arguments = ", ".join(filter(None, ["param_groups", _as_arguments(settings)]))
    if torch_class:
        lines.append(f"optimizer = torch.optim.{torch_class}({arguments})")
    else:
        lines.append(f"optimizer = Optimizer({arguments})  # the class that your script uses")
    return "\n".join(lines)


def paddle_code(
    optimizer: Optimizer,
    rule: OptimizerRule,
    members: Mapping[int, list[str]],
    trains_all: bool,
    has_masters: bool,
) -> str:
    """`members` has the Paddle keys of each group's parameters, by the number of torch's group."""
    base = base_group(optimizer)
    settings = _paddle_settings(rule, base)
    if has_masters:
        settings["multi_precision"] = True
    call = f"optimizer = paddle.optimizer.{rule.paddle}({_as_arguments(settings)}"
    groups = [optimizer.groups[position] for position in members]
    if trains_all and all(_is_like(group, base) for group in groups):
        return f"{call}, parameters=model.parameters())"
    listed = []
    for group in groups:
        decay = None if group.weight_decay is None else repr(float(group.weight_decay))
        listed.append((members[group.number], _multiplier(group, base), decay))
    return f"{paddle_script(listed)}\n{call}, parameters=param_groups)"


def _as_arguments(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in settings.items())


def _paddle_settings(rule: OptimizerRule, base: Group) -> dict[str, Any]:
    settings: dict[str, Any] = {"learning_rate": paddle_rate(base)}
    for key, default in rule.defaults.items():
        value = plain(base.fields.get(key, default))
        if key == "betas":
            settings.update(zip(BETA_NAMES, value, strict=True))
        elif key == "eps" and rule.paddle == "RMSProp":
            # Paddle's epsilon sits inside the square root.
            settings["epsilon"] = float(f"{value**2:.12g}")
        else:
            settings[PADDLE_ARGUMENTS.get(key, key)] = float(value) if type(value) is int else value
    if base.fields.get("amsgrad"):
        settings["amsgrad"] = True
    return settings


def _is_like(group: Group, base: Group) -> bool:
    return _multiplier(group, base) in (1, None) and group.weight_decay == base.weight_decay


def _multiplier(group: Group, base: Group) -> float | None:
    if paddle_rate(base):
        return ratio(paddle_rate(group), paddle_rate(base))
    # A schedule that stands at 0 still shows the groups' proportions in where it started.
    return ratio(number(group.fields.get("initial_lr")), number(base.fields.get("initial_lr")))
