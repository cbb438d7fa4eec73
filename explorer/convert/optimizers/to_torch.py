"""A .pdopt as a torch optimizer's state_dict."""

from typing import Any

from explorer.convert.optimizers.buffers import at_different_steps, followed, notes_on_state, starting_value
from explorer.convert.optimizers.converted import ConvertedOptimizer
from explorer.convert.optimizers.grouping import (
    ParamGroup,
    ScriptGroups,
    as_in_script,
    notes_on_groups,
    warnings_on_loading,
    warnings_on_script,
)
from explorer.convert.optimizers.matching import OptimizerMatch
from explorer.convert.optimizers.order import ORDER_UNKNOWN, torch_could_mix_up
from explorer.convert.optimizers.parameters import Parameter, has_ties, knows_order, parameters_of
from explorer.convert.optimizers.powers import nadam_product
from explorer.convert.optimizers.recovery import RecoveredSettings
from explorer.convert.optimizers.refusals import no_equivalent
from explorer.convert.optimizers.scaling import at_torch_scale
from explorer.convert.optimizers.scripts import torch_code
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.core import text
from explorer.core.derived import Packed
from explorer.core.dtypes import DTYPES
from explorer.core.messages import tr
from explorer.core.tensor import StoredTensor, Tensor
from explorer.edits.param_groups.state import fresh_adagrad_state
from explorer.training.naming.results import INFERRED_KEY
from explorer.training.optimizers.base import Group
from explorer.training.weights.state_dict import StateDict

# What the step() of every torch optimizer reads from a group.
_COMMON_FLAGS = {"maximize": False, "foreach": None, "differentiable": False}
# Paddle's buffers that torch keeps only while a setting is on.
_NEEDS_SETTING = {"momentum": "momentum", "mean_grad": "centered", "moment2_max": "amsgrad"}


def optimizer_to_torch(
    match: OptimizerMatch | None,
    settings: RecoveredSettings,
    weights: ConvertedWeights,
    template: StateDict | None,
    script: ScriptGroups | None = None,
) -> ConvertedOptimizer:
    """`match` is None for the empty .pdopt of plain SGD."""
    slots = match.by_weight if match else {}
    listed = script.listed if script else set()
    dealt, by_script, warnings = _groups(parameters_of(weights, slots, template, listed), settings, script)
    parameters = [one for group in dealt for one in group.members]
    state = {
        position: _state(settings, parameter)
        for position, parameter in enumerate(parameters)
        if settings.rule.buffers and parameter.parts
    }
    notes = [*settings.notes, *notes_on_state(parameters, weights.source), *notes_on_groups(dealt)]
    if state and (untrained := [one.name for one in parameters if not one.parts and not one.is_new]):
        notes.append(
            tr(
                "Paddle was not training {parameters}. To keep that so, set requires_grad to False.",
                parameters=text.some(untrained),
            )
        )
    if settings.rule.torch == "Adagrad":
        state |= {
            position: fresh_adagrad_state(dealt[0].like, parameter.weight)
            for position, parameter in enumerate(parameters)
            if parameter.is_new
        }

    groups, start = [], 0
    for like, members in dealt:
        groups.append(like.fields | _members([one.name for one in members], start))
        start += len(members)
    if match and match.inferred_basis:
        groups = [group | {INFERRED_KEY: True} for group in groups]
    shapes = {one.name: one.weight.shape if at in state else None for at, one in enumerate(parameters)}
    if state and not by_script and not knows_order(template) and torch_could_mix_up(shapes):
        groups.append(_settings(settings) | _members([], 0))
        notes.append(ORDER_UNKNOWN)
    if script:
        warnings += warnings_on_loading(script.optimizer, settings.rule.torch, [len(own) for _, own in dealt])
    code = torch_code(settings.rule.torch, settings.values, has_ties(weights, parameters))
    root = {"state": state, "param_groups": groups}
    return ConvertedOptimizer(root, code, notes, [*settings.warnings, *warnings])


def _groups(
    parameters: list[Parameter], settings: RecoveredSettings, script: ScriptGroups | None
) -> tuple[list[ParamGroup], bool, list[str]]:
    """The groups, whether they are the script's, and warnings. Paddle's differ only in having decay."""
    decayed = Group(0, "", _settings(settings))
    exempt = Group(1, "", decayed.fields | {"weight_decay": 0.0})
    decays = settings.decays if settings.values.get("weight_decay") else None
    homes = {
        one.name: exempt if decays and not decays(next(iter(one.mapping.sources), one.name)) else decayed
        for one in parameters
    }
    if script and (dealt := as_in_script(parameters, homes, script, decayed)):
        return dealt, True, warnings_on_script(dealt, homes, script.optimizer)
    dealt = [
        ParamGroup(like, [one for one in parameters if homes[one.name] is like]) for like in (decayed, exempt)
    ]
    return dealt if dealt[1].members else dealt[:1], False, []


def _settings(settings: RecoveredSettings) -> dict[str, Any]:
    return {**_COMMON_FLAGS, **settings.rule.torch_only, **settings.values}


def _members(names: list[str], start: int) -> dict[str, Any]:
    return {"params": list(range(start, start + len(names))), "param_names": names}


def _state(settings: RecoveredSettings, parameter: Parameter) -> dict[str, Tensor]:
    """One torch parameter's state. A fused parameter is made from several of Paddle's."""
    parts, lr = parameter.parts, settings.values["lr"]
    state = _counters(settings, parameter)
    for torch_name, paddle_name in settings.rule.buffers.items():
        if paddle_name in _NEEDS_SETTING and not settings.values.get(_NEEDS_SETTING[paddle_name]):
            continue
        if not all(paddle_name in part.state for part in parts):
            key = parameter.mapping.sources[0]
            raise no_equivalent(tr("The .pdopt lacks the {buffer} of {key}.", buffer=paddle_name, key=key))
        start = starting_value(torch_name, Group(0, "", settings.values))
        buffer = followed(parameter, torch_name, [part.state[paddle_name] for part in parts], start)
        state[torch_name] = Packed(at_torch_scale(buffer, paddle_name, lr))
    return state


def _counters(settings: RecoveredSettings, parameter: Parameter) -> dict[str, Tensor]:
    steps = {settings.steps[part.key] for part in parameter.parts}
    if len(steps) > 1:
        raise at_different_steps(parameter)
    counters: dict[str, float] = {}
    if settings.rule.torch != "SGD":
        counters["step"] = steps.pop()
    if settings.rule.torch == "NAdam":
        counters["mu_product"] = nadam_product(parameter.parts[0])
    return {name: StoredTensor.holding(value, DTYPES["float32"], ()) for name, value in counters.items()}
