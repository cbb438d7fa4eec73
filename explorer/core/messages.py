"""Every sentence that a user reads goes through `tr`, whole and with named fields.

The language is chosen once, when the process starts. A field may be a remedy, which each face spells its way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from explorer.core.languages import catalogue_of, first_spoken, system_locales
from explorer.core.remedies import Command, Remedy, as_typed

Speller = Callable[[Remedy | Command], str]

# These carry their own room, so no space follows them.
_FULL_WIDTH_STOPS = tuple("\u3002\uff01\uff1a\uff1b\uff1f")

_language = first_spoken(system_locales())
_catalogue = catalogue_of(_language)


def language() -> str:
    return _language


def use_language(code: str) -> None:
    """In place of the system's. Call it before importing the modules that make text as they load."""
    global _language, _catalogue
    _language, _catalogue = code, catalogue_of(code)


@contextmanager
def spoken_in(code: str) -> Iterator[None]:
    before = _language
    use_language(code)
    try:
        yield
    finally:
        use_language(before)


class Message(str):
    """Text that names remedies. As a plain string it has them as flags, which f-strings and joins keep."""

    template: str
    fields: dict[str, Any]

    def __new__(cls, template: str, fields: dict[str, Any]) -> Message:
        message = super().__new__(cls, _filled(template, fields, as_typed))
        message.template, message.fields = template, fields
        return message

    def __str__(self) -> str:
        # So that str(error) still has the error's remedies.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, (self.template, self.fields)


def tr(message: str, /, **fields: object) -> str:
    """`message` in the user's language. Its fields are filled in as by `str.format`."""
    translated = _catalogue.gettext(message)
    return _with_fields(translated, fields) if fields else translated


def tr_count(singular: str, plural: str, count: int, /, **fields: object) -> str:
    """As `tr`, in the form that suits `count`, which is also a field."""
    return _with_fields(_catalogue.ngettext(singular, plural, count), {"count": count, **fields})


def joined(separator: str, parts: Iterable[str | Remedy | Command | None]) -> str:
    """As `str.join`, but it keeps remedies and leaves out what is empty."""
    fields = {f"part{number}": part for number, part in enumerate(parts) if part}
    return _with_fields(separator.join(f"{{{name}}}" for name in fields), fields)


def sentences(*parts: str | None) -> str:
    said = [part for part in parts if part]
    spaced = ((part, "" if part.endswith(_FULL_WIDTH_STOPS) else " ") for part in said[:-1])
    return joined("", [*(piece for pair in spaced for piece in pair), *said[-1:]])


def either(choices: Iterable[str | Remedy]) -> str:
    # TRANSLATORS: between the items of a list, of which one is to be chosen.
    return joined(tr(" or "), choices)


def clauses(parts: Iterable[str | None]) -> str:
    # TRANSLATORS: between the items of a list that have commas of their own.
    return joined(tr("; "), parts)


def labelled(label: str, value: str) -> str:
    return tr("{label}: {value}", label=label, value=value)


def remedies_in(message: str) -> list[Remedy | Command]:
    found: list[Remedy | Command] = []
    for field in message.fields.values() if isinstance(message, Message) else ():
        if isinstance(field, Remedy | Command):
            found.append(field)
        elif isinstance(field, Message):
            found += remedies_in(field)
    return found


def respelled(message: str, spell: Speller) -> str:
    """For a face that has no flags."""
    return _filled(message.template, message.fields, spell) if isinstance(message, Message) else message


def _with_fields(template: str, fields: dict[str, Any]) -> str:
    # An error would keep its traceback alive, and with that the checkpoint.
    fields = {name: str(one) if isinstance(one, BaseException) else one for name, one in fields.items()}
    if any(isinstance(one, Remedy | Command | Message) for one in fields.values()):
        return Message(template, {name: _lasting(one) for name, one in fields.items()})
    return template.format_map(fields)


def _lasting(field: object) -> object:
    """A message may be pickled, and outlives what it speaks of."""
    return field if isinstance(field, Remedy | Command | str | int | float) else format(field)


def _filled(template: str, fields: dict[str, Any], spell: Speller) -> str:
    def spelled(field: object) -> object:
        if isinstance(field, Remedy | Command):
            return spell(field)
        return respelled(field, spell) if isinstance(field, Message) else field

    return template.format_map({name: spelled(field) for name, field in fields.items()})
