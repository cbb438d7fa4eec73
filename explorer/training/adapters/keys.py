"""How peft, diffusers and kohya name an adapter's tensors."""

import re
from typing import Literal, NamedTuple

from explorer.core.shapes import Shape
from explorer.training.weights.wrappers import unwrapped

# "saved" is a whole weight, and "frozen" the original of a module that peft trained a copy of.
Role = Literal["down", "up", "bias", "magnitude", "alpha", "saved", "frozen", "unknown"]

LAYER_ROLES = ("down", "up", "bias", "magnitude", "alpha")
PEFT_STEM = "adapter_model"
PEFT_PREFIX = "base_model.model."
# A live model's keys carry the adapter's name, such as .default.
_NAME = r"(?:\.(?P<adapter>(?!weight$|bias$)[^.]+))?"
# Before it used peft, diffusers wrote .lora.down, .lora_linear_layer.down and .to_q_lora.down.
_OLD = r"(?:\.lora|\.lora_linear_layer|_lora)\."
_ENDINGS: dict[Role, str] = {
    "down": rf"(?:\.lora_A{_NAME}|\.lora_down|{_OLD}down)\.weight",
    "up": rf"(?:\.lora_B{_NAME}|\.lora_up|{_OLD}up)\.weight",
    "bias": rf"\.lora_B{_NAME}\.bias",
    "magnitude": rf"\.lora_magnitude_vector{_NAME}(?:\.weight)?|\.dora_scale",
    "alpha": r"\.alpha",
}
_EMBEDDING_ENDINGS: dict[Role, str] = {
    "down": rf"\.lora_embedding_A{_NAME}",
    "up": rf"\.lora_embedding_B{_NAME}",
}
_KOHYA_COMPONENTS = {
    "lora_unet_": "unet",
    "lora_transformer_": "transformer",
    "lora_te_": "text_encoder",
    "lora_te1_": "text_encoder",
    "lora_te2_": "text_encoder_2",
    "lora_te3_": "text_encoder_3",
}
_COMPONENT = r"(unet|transformer(?:_\d)?|text_encoder(?:_\d)?|diffusion_model)\.(.+)"
# What other methods call their tensors.
_METHODS = {"hada_w": "LoHa", "lokr_w": "LoKr", "ia3_l": "IA3", "oft_": "OFT", "lora_E": "AdaLoRA"}


class Key(NamedTuple):
    role: Role
    component: str
    # The module, or all of the key for a whole weight.
    name: str
    adapter: str | None = None
    is_embedding: bool = False


def parsed(key: str, has_components: bool) -> Key:
    """`has_components` is False for peft's keys, where `transformer` may be one of the model's modules."""
    component, rest = _split_component(unwrapped(key), has_components)
    # peft wraps a module whole, and the module's own children with it.
    rest = rest.removeprefix(PEFT_PREFIX).replace(".base_layer.", ".")
    for endings in (_ENDINGS, _EMBEDDING_ENDINGS):
        for role, ending in endings.items():
            if found := re.search(f"(?:{ending})$", rest):
                module, adapter = _module(rest[: found.start()]), found.groupdict().get("adapter")
                return Key(role, component, module, adapter, endings is _EMBEDDING_ENDINGS)
    if ".original_module." in rest:
        return Key("frozen", component, rest)
    if "lora_" in rest or is_kohyas(key) or other_method(key):
        return Key("unknown", component, rest)
    return Key("saved", component, re.sub(r"\.modules_to_save(\.[^.]+(?=\.))?", "", rest))


def is_length_of_inputs(key: str, shape: Shape) -> bool:
    """LyCORIS can give DoRA's length to each input, and not to each output as peft does."""
    return key.endswith(".dora_scale") and len(shape) > 1 and shape[0] == 1 < shape[1]


def is_kohyas(key: str) -> bool:
    return key.startswith(tuple(_KOHYA_COMPONENTS))


def other_method(key: str) -> str | None:
    return next((method for mark, method in _METHODS.items() if f".{mark}" in key), None)


def _split_component(key: str, has_components: bool) -> tuple[str, str]:
    for prefix, component in _KOHYA_COMPONENTS.items():
        if key.startswith(prefix):
            return component, key.removeprefix(prefix)
    found = re.fullmatch(_COMPONENT, key) if has_components else None
    return (found[1], found[2]) if found else ("", key)


def _module(name: str) -> str:
    """Undoes the names that diffusers' attention processors had for their layers."""
    name = re.sub(r"(?<=self_attn\.)to_(q|k|v|out)$", r"\1_proj", name)
    name = re.sub(r"\.processor\.to_out$", ".to_out.0", name)
    return re.sub(r"\.processor(?=\.to_[qkv]$)", "", name)
