"""The settings that a script saved along with its checkpoint, such as its argparse arguments."""

import re
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.objects import fields_of
from explorer.formats.values import number
from explorer.training.trainers import trainer_of
from explorer.training.trainers.base import top_levels

_HOLDERS = r"(\w+_)?(args|config|cfg)|hyper_?parameters|hparams|opts?|options"
_SECTIONS = r"optim\w*|solver|train\w*"
_SPELLINGS = {"lr": ("lr", "learning_rate", "base_lr"), "weight_decay": ("weight_decay", "wd")}


def configured(checkpoint: Checkpoint, key: str) -> list[float]:
    """The values that a saved config gives for "lr" or "weight_decay"."""
    places = [place for top in top_levels(checkpoint) for place in _inside(top, _HOLDERS)]
    places += [section for place in places for section in _inside(place, _SECTIONS)]
    values = [
        number(value)
        for place in places
        for name, value in place.items()
        if str(name).lower() in _SPELLINGS[key]
    ]
    values += trainer_of(checkpoint).configured(key)
    return [value for value in values if value]


def _inside(fields: dict[Any, Any], pattern: str) -> list[dict[Any, Any]]:
    names = re.compile(pattern, re.IGNORECASE)
    named = (value for key, value in fields.items() if type(key) is str and names.fullmatch(key))
    return [inner for value in named if (inner := fields_of(value))]
