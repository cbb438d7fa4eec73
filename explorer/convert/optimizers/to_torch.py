"""A .pdopt as a torch optimizer's state_dict."""

from collections.abc import Hashable, Mapping
from typing import Any

from explorer.convert.optimizers.converted import ConvertedOptimizer
from explorer.convert.optimizers.matching import OptimizerMatch
from explorer.convert.optimizers.order import torch_could_mix_up
from explorer.convert.optimizers.powers import nadam_product
from explorer.convert.optimizers.recovery import RecoveredSettings
from explorer.convert.optimizers.refusals import no_equivalent
from explorer.convert.optimizers.scaling import at_torch_scale
from explorer.convert.optimizers.scripts import torch_code
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.convert.weights.layers import last_part
from explorer.convert.weights.mappings import WeightMapping
from explorer.core import text
from explorer.core.derived import Packed
from explorer.core.dtypes import DTYPES
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import StoredTensor, Tensor
from explorer.training.naming.names import INFERRED_KEY
from explorer.training.optimizers.base import Slot
from explorer.training.weights.state_dict import BUFFER_NAMES, StateDict
from explorer.training.weights.wrappers import unwrapped

# What the step() of every torch optimizer reads from a group.
_COMMON_FLAGS = {"maximize": False, "foreach": None, "differentiable": False}
# Paddle's buffers that torch keeps only while a setting is on.
_NEEDS_SETTING = {"momentum": "momentum", "mean_grad": "centered", "moment2_max": "amsgrad"}
# How the internal names of tensors that are not parameters begin.
_BUFFER_PREFIXES = ("eager_tmp", "generated_tensor", "dygraph_tmp")


def optimizer_to_torch(
    match: OptimizerMatch | None,
    settings: RecoveredSettings,
    weights: ConvertedWeights,
    template: StateDict | None,
) -> ConvertedOptimizer:
    """`match` is None for the empty .pdopt of plain SGD."""
    slots = match.by_weight if match else {}
    every_name = [mapping for mapping in weights.mappings if _is_parameter(mapping, weights, slots)]
    # A state_dict has metadata only if it is as the model gave it. safetensors sorts its keys.
    knows_order = template is not None and (template.metadata is not None or template.is_module)
    if template and knows_order:
        positions = {unwrapped(key): position for position, key in enumerate(template.tensors)}
        every_name.sort(key=lambda mapping: positions.get(unwrapped(mapping.target), 0))
    decayed, exempt = _by_decay(_without_ties(every_name, weights), settings)
    parameters = decayed + exempt
    state = {}
    for position, mapping in enumerate(parameters):
        if settings.rule.buffers and any(key in slots for key in mapping.sources):
            state[position] = _state(settings, mapping, slots)

    names = [mapping.target for mapping in parameters]
    groups = [_group(settings, names[: len(decayed)])]
    if exempt:
        groups.append(_group(settings, names[len(decayed) :], len(decayed)) | {"weight_decay": 0.0})
    if match and match.inferred_basis:
        groups = [group | {INFERRED_KEY: True} for group in groups]
    notes = list(settings.notes)
    shapes = {name: weights.tensors[name].shape if at in state else None for at, name in enumerate(names)}
    if state and not knows_order and torch_could_mix_up(shapes):
        groups.append(_group(settings, []))
        notes.append(
            tr(
                "torch pairs state with parameters by position, and the files do not show the order of your "
                "model's. Load the optimizer with the code below, which goes by name, or give a state_dict "
                "that torch.save wrote as {like}. An empty last group makes any other loading fail.",
                like=Remedy("like"),
            )
        )
    untrained = [name for name, shape in shapes.items() if shape is None]
    if state and untrained:
        notes.append(
            tr(
                "Paddle was not training {parameters}. To keep that so, set requires_grad to False.",
                parameters=text.some(untrained),
            )
        )
    code = torch_code(settings.rule, settings.values, has_ties=len(parameters) < len(every_name))
    return ConvertedOptimizer({"state": state, "param_groups": groups}, code, notes, settings.warnings)


def _is_parameter(mapping: WeightMapping, weights: ConvertedWeights, slots: Mapping[str, Slot]) -> bool:
    if not mapping.sources or last_part(mapping.target) in BUFFER_NAMES:
        return False
    if mapping.sources[0] in slots:
        return True
    internal = weights.source.paddle_names.get(mapping.sources[0], "")
    return weights.tensors[mapping.target].dtype.trainable and not internal.startswith(_BUFFER_PREFIXES)


def _without_ties(mappings: list[WeightMapping], weights: ConvertedWeights) -> list[WeightMapping]:
    """torch lists a tied weight once, under its first name."""
    first: dict[Hashable, WeightMapping] = {}
    for mapping in mappings:
        first.setdefault(weights.tensors[mapping.target].identity, mapping)
    return list(first.values())


def _by_decay(
    parameters: list[WeightMapping], settings: RecoveredSettings
) -> tuple[list[WeightMapping], list[WeightMapping]]:
    """Those that the weight decay applies to, and the others."""
    if settings.decays is None or not settings.values.get("weight_decay"):
        return parameters, []
    exempt = {one.target for one in parameters if not settings.decays(one.sources[0])}
    return [one for one in parameters if one.target not in exempt], [
        one for one in parameters if one.target in exempt
    ]


def _group(settings: RecoveredSettings, names: list[str], start: int = 0) -> dict[str, Any]:
    members = {"params": list(range(start, start + len(names))), "param_names": names}
    return {**_COMMON_FLAGS, **settings.rule.torch_only, **settings.values, **members}


def _state(
    settings: RecoveredSettings, mapping: WeightMapping, slots: Mapping[str, Slot]
) -> dict[str, Tensor]:
    """One torch parameter's state. A fused parameter is made from several of Paddle's."""
    if not all(key in slots for key in mapping.sources):
        raise no_equivalent(
            tr(
                "Only a part of {parameter} was being trained, and torch keeps one state for all of it.",
                parameter=mapping.target,
            )
        )
    parts = [slots[key] for key in mapping.sources]
    state = _counters(settings, mapping, parts)
    for torch_name, paddle_name in settings.rule.buffers.items():
        if paddle_name in _NEEDS_SETTING and not settings.values.get(_NEEDS_SETTING[paddle_name]):
            continue
        if not all(paddle_name in part.state for part in parts):
            raise no_equivalent(
                tr("The .pdopt lacks the {buffer} of {key}.", buffer=paddle_name, key=mapping.sources[0])
            )
        buffer = mapping.make(*(part.state[paddle_name] for part in parts))
        state[torch_name] = Packed(at_torch_scale(buffer, paddle_name, settings.values["lr"]))
    return state


def _counters(settings: RecoveredSettings, mapping: WeightMapping, parts: list[Slot]) -> dict[str, Tensor]:
    steps = {settings.steps[part.key] for part in parts}
    if len(steps) > 1:
        raise no_equivalent(
            tr(
                "The parts of {parameter} are at different steps, and torch keeps one count.",
                parameter=mapping.target,
            )
        )
    counters: dict[str, float] = {}
    if settings.rule.torch != "SGD":
        counters["step"] = steps.pop()
    if settings.rule.torch == "NAdam":
        counters["mu_product"] = nadam_product(parts[0])
    return {name: StoredTensor.holding(value, DTYPES["float32"], ()) for name, value in counters.items()}
