"""The settings that a script saved along with its checkpoint, such as its argparse arguments."""

import re
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.objects import fields_of
from explorer.formats.values import number
from explorer.training.counters import top_levels
from explorer.training.trainers import trainer_of

_HOLDERS = re.compile(r"(\w+_)?(args|config|cfg)|hyper_?parameters|hparams|opts?|options", re.IGNORECASE)
_SECTIONS = re.compile(r"optim\w*|solver|train\w*", re.IGNORECASE)
_NAMES = {"lr": ("lr", "learning_rate", "base_lr"), "decay": ("weight_decay", "wd")}


def configured(checkpoint: Checkpoint, setting: str) -> list[float]:
    """The values that a saved config gives for "lr" or "decay"."""
    places = [place for top in top_levels(checkpoint) for place in _inside(top, _HOLDERS)]
    places += [section for place in places for section in _inside(place, _SECTIONS)]
    names = _NAMES[setting]
    values = [number(value) for place in places for key, value in place.items() if str(key).lower() in names]
    if call := re.search(r"^optimizer = .*(\n\s.*)*", trainer_of(checkpoint).config_text, re.MULTILINE):
        typed = re.findall(rf"\b{names[0]}=(\d+\.?\d*(?:e[-+]?\d+)?)", call[0])
        values += map(float, typed)
    return [value for value in values if value]


def _inside(fields: dict[Any, Any], names: re.Pattern[str]) -> list[dict[Any, Any]]:
    named = (value for key, value in fields.items() if type(key) is str and names.fullmatch(key))
    return [inner for value in named if (inner := fields_of(value))]
