"""Remedies as the window shows them: by the labels of their options, and as buttons."""

from collections.abc import Callable, Container, Mapping

from PySide6.QtWidgets import QPushButton

from explorer.core import text
from explorer.core.messages import remedies_in, respelled, tr
from explorer.core.options import Option
from explorer.core.remedies import Command, Remedy
from explorer.gui.widgets import controls

_MAX_BUTTONS = 6
_COMMANDS = {
    "info": tr("Tensors"),
    "check": tr("Health"),
    "diff": tr("Compare"),
    "history": tr("History"),
    "edit": tr("Optimizer"),
    "export": tr("Export"),
}


def in_window_words(message: str) -> str:
    return respelled(message, lambda remedy: tr("“{label}”", label=label_of(remedy)))


def remedy_buttons(
    message: str, apply: Callable[[Remedy], object], offered: Container[str]
) -> list[QPushButton]:
    """One for each remedy that needs nothing typed, and whose option is among those `offered`."""
    remedies = [
        remedy
        for remedy in remedies_in(message)
        if isinstance(remedy, Remedy) and remedy.value is not None and remedy.option in offered
    ]
    # Where they are all values of one option, the message has said what is being chosen.
    by_value = len(remedies) > 1 and len({remedy.option for remedy in remedies}) == 1
    return [remedy_button(remedy, apply, by_value) for remedy in remedies[:_MAX_BUTTONS]]


def remedy_button(remedy: Remedy, apply: Callable[[Remedy], object], by_value: bool = False) -> QPushButton:
    label = _value_of(remedy) if by_value else label_of(remedy)
    return controls.button(controls.literal(text.printable(label)), lambda: apply(remedy))


def label_of(remedy: Remedy | Command) -> str:
    if isinstance(remedy, Command):
        return _COMMANDS[remedy.name]
    label = controls.without_mnemonic(_option_of(remedy).label)
    value = _value_of(remedy)
    return tr("{option}: {value}", option=label, value=value) if value else label


def _value_of(remedy: Remedy) -> str:
    option = _option_of(remedy)
    value = False if remedy.option == option.opposite else remedy.value
    if value is None:
        # A blank with capitals, such as X or GROUP:lr=X, is the command line's way to ask for a value.
        return remedy.blank if remedy.blank.islower() else ""
    if isinstance(value, Mapping):
        return text.listed(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return text.listed(value)
    return option.choices.get(value, "" if value is True else str(value))


def _option_of(remedy: Remedy) -> Option:
    # It brings all the code that edits and exports, which the first paint must not wait for.
    from explorer.api.declared import ALL_OPTIONS

    return ALL_OPTIONS[remedy.option]
