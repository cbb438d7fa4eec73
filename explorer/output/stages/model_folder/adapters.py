"""Takes an adapter out of the state_dict of a peft model, as peft's save_pretrained does."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from explorer.core.errors import Unreadable
from explorer.core.paths import Location
from explorer.formats.opening import open_checkpoint
from explorer.storage.locations import is_file
from explorer.training.adapters.keys import PEFT_PREFIX, PEFT_STEM

# The adapter whose config lies at the top of a folder. Any other has a subfolder.
_NAME = r"\.default(?=\.|$)"


def is_in_training_form(keys: Collection[str]) -> bool:
    """Whether the keys carry the adapter's name, as they do in a live model."""
    return any(re.search(_NAME, key) for key in keys)


def has_peft_names(keys: Collection[str]) -> bool:
    return any(".lora_A." in key or ".base_layer." in key for key in keys)


def saved_keys(folder: Location) -> set[str]:
    """Those of the adapter that peft itself saved there, if it did."""
    for path in (folder / f"{PEFT_STEM}.safetensors", folder / f"{PEFT_STEM}.bin"):
        try:
            if is_file(path):
                with open_checkpoint(path) as saved:
                    return set(saved)
        except Unreadable:
            continue
    return set()


def adapter_of(weights: Mapping[str, Any], config: dict[str, Any], saved: Collection[str]) -> dict[str, Any]:
    """`saved` shows which of the base's weights go with it, such as a table that was resized."""
    adapted = {key.partition(".lora_")[0] for key in weights if ".lora_" in key}
    adapter = {}
    for key, value in weights.items():
        name = _saved_name(key)
        if re.search(_NAME, key) or _is_trained_bias(key, config, adapted):
            adapter[name] = value
        elif name in saved:
            adapter.setdefault(name, value)
    return adapter


def _saved_name(key: str) -> str:
    key = key.replace(".modules_to_save.default.", ".")
    key = key.replace(".lora_magnitude_vector.default.weight", ".lora_magnitude_vector")
    key = re.sub(_NAME, "", key)
    return key if key.startswith("base_model.") else PEFT_PREFIX + key


def _is_trained_bias(key: str, config: dict[str, Any], adapted: Collection[str]) -> bool:
    if config.get("bias") == "all":
        return key.endswith(".bias") and not re.search(r"\.(original_module|modules_to_save|lora_\w+)\.", key)
    return config.get("bias") == "lora_only" and key.removesuffix(".base_layer.bias") in adapted
