"""What a setting of an optimizer or a scheduler means, and which values it takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from explorer.core.messages import either, tr


class SettingSpec(NamedTuple):
    meaning: str
    # The values that `accepts` takes, in words.
    allowed: str = ""
    accepts: Callable[[Any], bool] = lambda value: True
    # Defaults of 0 are saved as integers, though any real number will do.
    real: bool = False


def not_negative(meaning: str) -> SettingSpec:
    return SettingSpec(meaning, tr("0 or more"), lambda value: value >= 0, real=True)


def positive(meaning: str) -> SettingSpec:
    return SettingSpec(meaning, tr("above 0"), lambda value: value > 0, real=True)


def share(meaning: str) -> SettingSpec:
    return SettingSpec(meaning, tr("from 0 to 1"), lambda value: 0 <= value <= 1, real=True)


def count_from(least: int, meaning: str) -> SettingSpec:
    return SettingSpec(meaning, tr("{least} or more", least=least), lambda value: value >= least)


def one_of(meaning: str, *choices: object) -> SettingSpec:
    return SettingSpec(meaning, either(map(str, choices)), lambda value: value in choices)
