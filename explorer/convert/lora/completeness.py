"""Refuses an adapter that lacks some of what its config promises. All that it has may still fit the base."""

import re
from collections.abc import Collection, Iterator, Mapping

from explorer.convert.lora.base import Base
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.training.adapters import peft_config
from explorer.training.adapters.peft_config import Config


def require_all_targets(
    config: Config, modules: Mapping[str, str], saved: Collection[str], base: Base
) -> None:
    """`modules` has the adapter's name for each key that it adapts, and `saved` the keys that it replaces."""
    changed = {other for key in (*modules, *saved) if key in base.weights for other in base.tied_to(key)}
    untouched = [key for key in base.stored if key not in changed and not _is_unused(key, base)]
    lacking = [name for name in _like(modules, untouched) if peft_config.is_targeted(config, name)]
    saved_modules = [f".{name}." for name in peft_config.names_in(config, "modules_to_save")]
    lacking += [
        key for key in untouched if key.endswith(".weight") and any(one in f".{key}" for one in saved_modules)
    ]
    if lacking:
        raise Refused(
            tr(
                "Its config targets layers of the base that it has nothing for: {names}. It is for a smaller "
                "model, or is not whole.",
                names=text.some(sorted(lacking, key=text.number_order)),
            )
        )


def _like(modules: Mapping[str, str], keys: list[str]) -> Iterator[str]:
    """What the adapter would call those of `keys` that differ from one of its own only in their numbers."""
    by_kind = {_kind(key): module for key, module in modules.items()}
    for key in keys:
        if module := by_kind.get(_kind(key)):
            numbers = filter(str.isdecimal, key.split("."))
            yield ".".join(next(numbers, one) if one.isdecimal() else one for one in module.split("."))


def _kind(key: str) -> tuple[str, ...]:
    return tuple("" if one.isdecimal() else one for one in key.split("."))


def _is_unused(key: str, base: Base) -> bool:
    """DeepSeek and GLM save a block for predicting further tokens, which transformers does not load."""
    found, count = re.match(r"model\.layers\.(\d{1,9})\.", key), base.config.get("num_hidden_layers")
    return found is not None and type(count) is int and int(found[1]) >= count
