"""The remedies that the Optimizer page can apply at the press of a button."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from PySide6.QtWidgets import QWidget

from explorer.core.messages import remedies_in
from explorer.core.remedies import Remedy
from explorer.edits.draft import Edit
from explorer.edits.groups import OneGroupEach
from explorer.edits.rates import SetBaseRate, SetMultiplier
from explorer.gui.widgets.remedies import remedy_button
from explorer.training.groups.multipliers import MultipliedKey


def _multiplier(setting: MultipliedKey, value: Mapping[str, Any], path: str) -> Edit:
    ((selector, factor),) = value.items()
    return SetMultiplier(setting, selector, factor, path)


# By option: the edit for a remedy's value and an optimizer's path.
_BASE_RATES: dict[str, Callable[[Any, str], Edit]] = {
    "lr_now": lambda value, path: SetBaseRate(value, "now", path),
    "peak_lr": lambda value, path: SetBaseRate(value, "peak", path),
}
_EDITS: dict[str, Callable[[Any, str], Edit]] = {
    **_BASE_RATES,
    "one_group_each": lambda _, path: OneGroupEach(path),
    "lr_mult": partial(_multiplier, "lr"),
    "decay_mult": partial(_multiplier, "decay"),
}


def edit_buttons(
    message: str,
    optimizer_path: str,
    apply: Callable[[Edit], object],
    refused: Sequence[Edit] = (),
    openers: Mapping[str, Callable[[Remedy], object]] = {},
) -> list[QWidget]:
    """A base rate that was refused in one field is offered for the field that the message names.

    For an option that needs something typed, `openers` has what opens its dialog.
    """

    def apply_remedy(remedy: Remedy) -> None:
        apply(_EDITS[remedy.option](remedy.value, optimizer_path))

    typed_rate = next((edit.value for edit in refused if isinstance(edit, SetBaseRate)), None)
    buttons: list[QWidget] = []
    for remedy in remedies_in(message):
        if not isinstance(remedy, Remedy):
            continue
        if remedy.value is None and remedy.option in _BASE_RATES:
            remedy = Remedy(remedy.option, typed_rate)
        if remedy.value is not None and remedy.option in _EDITS:
            buttons.append(remedy_button(remedy, apply_remedy))
        elif remedy.option in openers:
            buttons.append(remedy_button(remedy, openers[remedy.option]))
    return buttons
