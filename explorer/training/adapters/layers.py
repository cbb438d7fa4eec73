"""Puts an adapter's tensors together as layers, and says what keeps some from being one."""

import math
from collections import defaultdict
from collections.abc import Mapping

from explorer.core import text
from explorer.core.messages import tr
from explorer.core.shapes import squeezed
from explorer.core.tensor import Tensor
from explorer.formats.values import number
from explorer.training.adapters import peft_config
from explorer.training.adapters.adapter import AdaptedLayer
from explorer.training.adapters.keys import LAYER_ROLES, Key, Role
from explorer.training.adapters.peft_config import Config


def layers_of(
    tensors: Mapping[Key, Tensor], configs: Mapping[str, Config]
) -> tuple[list[AdaptedLayer], list[str]]:
    """The sound layers, and a sentence for each kind of fault that the others have."""
    modules: dict[tuple[str, str], dict[Role, Tensor]] = defaultdict(dict)
    embeddings = {(key.component, key.name) for key in tensors if key.is_embedding}
    for key, tensor in tensors.items():
        if key.role in LAYER_ROLES:
            modules[key.component, key.name][key.role] = tensor
    layers, faulty = [], defaultdict(list)
    for component, module in sorted(modules, key=lambda place: text.number_order(".".join(place))):
        own, config = modules[component, module], configs.get(component, {})
        if fault := _fault_of(own) or _conflict_with(config, module, own):
            faulty[fault].append(module)
            continue
        layers.append(
            AdaptedLayer(
                component,
                module,
                own["down"],
                own["up"],
                number(own["alpha"]) if "alpha" in own else peft_config.alpha_of(config, module),
                is_rank_stabilized=bool(config.get("use_rslora")),
                is_embedding=(component, module) in embeddings,
                magnitude=own.get("magnitude"),
                bias=own.get("bias"),
            )
        )
    # TRANSLATORS: the fault is a whole sentence, which ends in a full stop.
    problems = [
        tr("{fault} They are: {layers}.", fault=fault, layers=text.some(names))
        for fault, names in faulty.items()
    ]
    return layers, problems


def _fault_of(own: dict[Role, Tensor]) -> str | None:
    if "down" not in own or "up" not in own:
        return tr("Some layers lack one of their two factors.")
    if any(tensor.dtype.kind != "float" for role, tensor in own.items() if role != "alpha"):
        return tr("Some layers' factors are not floating-point numbers.")
    if not _can_be_multiplied(own):
        return tr("Some layers' tensors have shapes that do not go together.")
    if "alpha" in own and ((alpha := number(own["alpha"])) is None or not math.isfinite(alpha)):
        return tr("Some layers' alphas are not finite numbers.")
    return None


def _can_be_multiplied(own: dict[Role, Tensor]) -> bool:
    down, up = own["down"].shape, own["up"].shape
    if len(down) < 2 or len(up) < 2 or 0 in (*down, *up) or math.prod(up[1:]) != down[0] or up[1] != down[0]:
        return False
    per_output = (own[role] for role in own if role in ("magnitude", "bias"))
    return all(squeezed(tensor.shape) == squeezed(up[:1]) for tensor in per_output)


def _conflict_with(config: Config, module: str, own: dict[Role, Tensor]) -> str | None:
    """The scale comes from the config, so it must be the one that was saved with these tensors."""
    if not config:
        return None
    if peft_config.rank_of(config, module) not in (None, own["down"].shape[0]):
        return tr("Some layers have another rank than the config gives them.")
    if bool(config.get("use_dora")) != ("magnitude" in own) or bool(config.get("lora_bias")) != (
        "bias" in own
    ):
        return tr("Some layers' tensors do not agree with the config's use_dora or lora_bias.")
    return None
