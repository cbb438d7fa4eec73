"""Remedies as the window shows them: by the labels of their options, and as buttons."""

from collections.abc import Callable, Container, Mapping
from functools import cache

from PySide6.QtWidgets import QPushButton

from explorer.core import text
from explorer.core.messages import remedies_in, respelled, tr
from explorer.core.options import Option, options_of
from explorer.core.remedies import Command, Remedy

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
    button = QPushButton(text.printable(label).replace("&", "&&"), autoDefault=False)
    button.clicked.connect(lambda: apply(remedy))
    return button


def label_of(remedy: Remedy | Command) -> str:
    if isinstance(remedy, Command):
        return _COMMANDS[remedy.name]
    label = _declared()[remedy.option].label.replace("&", "")
    value = _value_of(remedy)
    return tr("{option}: {value}", option=label, value=value) if value else label


def _value_of(remedy: Remedy) -> str:
    option = _declared()[remedy.option]
    value = False if remedy.option == option.opposite else remedy.value
    if value is None:
        # A blank such as X or FILE says nothing that the label does not.
        return "" if remedy.blank.isupper() else remedy.blank
    if isinstance(value, Mapping):
        return text.listed(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return text.listed(value)
    return option.choices.get(value, "" if value is True else str(value))


@cache
def _declared() -> dict[str, Option]:
    # Only a message with a remedy needs these, and the first paint must not wait for them.
    from explorer.api import editing, exporting, reading

    found: dict[str, Option] = {}
    for function in (reading.info, reading.diff, reading.history, editing.edit, exporting.export):
        found |= options_of(function)
    return found | {option.opposite: option for option in found.values() if option.opposite}
