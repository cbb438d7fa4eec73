"""What peft's settings mean for a merge. diffusers keeps the same settings in a file's metadata."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from explorer.core import text
from explorer.core.messages import tr

Config = dict[str, Any]

# Not translated: the keys that a merge follows, and those that matter only to training. Others must be unset.
_UNDERSTOOD = """
    peft_type r rank_pattern lora_alpha alpha_pattern use_rslora use_dora lora_bias bias fan_in_fan_out
    init_lora_weights modules_to_save ensure_weight_tying target_modules exclude_modules layers_to_transform
    layers_pattern task_type auto_mapping base_model_name_or_path revision peft_version inference_mode
    lora_dropout eva_config runtime_config megatron_core qalora_group_size merge_weights
"""
# With any other, peft changes the base before it adds the adapter.
_PLAIN_STARTS = (None, True, False, "gaussian", "eva", "orthogonal", "mica", "nora")
_PATTERNS = ("rank_pattern", "alpha_pattern")
_SWITCHES = ("use_rslora", "use_dora", "lora_bias", "fan_in_fan_out", "ensure_weight_tying")
# The time that a match can take grows as a power of each count.
_MAX_REPEATS, _MAX_BRANCHINGS, _MAX_NAME_LENGTH = 3, 6, 300


def other_method(config: Config) -> str | None:
    """None for LoRA."""
    kind = text.as_typed_in_ascii(str(config.get("peft_type") or "")).strip().upper()
    return None if kind in ("", "LORA") else kind


def problems_of(config: Config) -> Iterator[str]:
    if method := other_method(config):
        yield tr("Its method is {method}, and only LoRA is merged.", method=method)
        return
    if (start := config.get("init_lora_weights")) not in _PLAIN_STARTS:
        yield tr(
            "It was trained with init_lora_weights={start}, which may change the base. In peft, save it as a "
            "plain LoRA, or merge it there.",
            start=start,
        )
    known = _UNDERSTOOD.split()
    if unknown := [key for key, value in config.items() if key not in known and _is_set(value)]:
        yield tr("Its config sets {keys}, whose effect on a merge is not known.", keys=text.some(unknown))
    if malformed := list(_malformed(config)):
        yield tr("Its config has no usable value for {keys}.", keys=text.some(malformed))


def _is_set(value: Any) -> bool:
    return not (value is None or value is False or value in ("", [], {}))


def _malformed(config: Config) -> Iterator[str]:
    yield from (key for key in ("r", "lora_alpha") if key in config and not _is_number(config[key]))
    yield from (key for key in _SWITCHES if config.get(key) not in (None, True, False))
    for key in _PATTERNS:
        patterns = config.get(key) or {}
        if type(patterns) is not dict or not all(
            _compiled(pattern) and _is_number(value) for pattern, value in patterns.items()
        ):
            yield key


def _is_number(value: Any) -> bool:
    return (type(value) is int and abs(value) < 1 << 63) or (type(value) is float and math.isfinite(value))


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> re.Pattern[str] | None:
    """None unless it is a regular expression that is sure to finish quickly."""
    repeats, branchings = len(re.findall(r"[*+{]", pattern)), len(re.findall(r"\(|(?<![*+(])\?", pattern))
    if re.search(r"\)[*+{]|\(\?[a-zA-Z#]", pattern) or repeats > _MAX_REPEATS or branchings > _MAX_BRANCHINGS:
        return None
    try:
        return re.compile(rf"(?:^|(?<=\.))(?:{pattern})$")
    except (re.error, OverflowError):
        return None


def _for_module(config: Config, usual: str, exceptions: str, module: str) -> Any:
    """The first pattern counts that matches the end of the module's name, from a dot."""
    patterns, ending = config.get(exceptions), module[-_MAX_NAME_LENGTH:]
    for pattern, value in patterns.items() if type(patterns) is dict else ():
        if (compiled := _compiled(pattern)) and compiled.search(ending):
            return value if _is_number(value) else None
    return config[usual] if _is_number(config.get(usual)) else None


def rank_of(config: Config, module: str) -> int | None:
    rank: int | None = _for_module(config, "r", "rank_pattern", module)
    return rank


def alpha_of(config: Config, module: str) -> float | None:
    alpha: float | None = _for_module(config, "lora_alpha", "alpha_pattern", module)
    return alpha


def is_in_saved_module(config: Config, key: str) -> bool:
    """peft saves each module whose name ends with one of `modules_to_save`, even inside a word."""
    return any(f"{name}." in key for name in names_in(config, "modules_to_save"))


def is_targeted(config: Config, module: str) -> bool:
    """Whether peft is sure to have adapted this module."""
    if config.get("exclude_modules") or config.get("layers_to_transform") not in (None, []):
        return False
    if is_in_saved_module(config, f"{module}."):
        return False
    if type(pattern := config.get("target_modules")) is str:
        compiled = _compiled(f"^(?:{pattern})")
        return bool(compiled and compiled.match(module[:_MAX_NAME_LENGTH]))
    return any(f".{module}".endswith(f".{name}") for name in names_in(config, "target_modules"))


def names_in(config: Config, key: str) -> list[str]:
    names = config.get(key)
    return [name for name in names if type(name) is str] if type(names) is list else []
