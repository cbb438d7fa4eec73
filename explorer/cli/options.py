"""Makes a command's flags from the options that its function declares."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import click

from explorer.core import text
from explorer.core.messages import tr
from explorer.core.options import Flag, Option, Pairs, Repeated, options_of
from explorer.core.remedies import flag_of

Function = TypeVar("Function", bound=Callable[..., Any])

json_flag = click.option("--json", "as_json", is_flag=True, help=tr("Print one JSON document."))
out_flag = click.option("-o", "--out", required=True, metavar="OUT", help=tr("Where to write."))


def flags_of(function: Callable[..., object]) -> Callable[[Function], Function]:
    def decorate(command: Function) -> Function:
        for name, option in reversed(options_of(function).items()):
            command = _flag(name, option)(command)
        return command

    return decorate


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Without the flags that were left out, so that the function's defaults and a recipe's choices hold."""
    return {name: value for name, value in arguments.items() if value not in (None, (), {})}


def _flag(name: str, option: Option) -> Callable[[Function], Function]:
    flag = flag_of(name)
    if option.opposite:
        flag = f"{flag}/{flag_of(option.opposite)}"
    if isinstance(option, Flag):
        return click.option(flag, name, is_flag=True, default=None, help=option.help)
    if isinstance(option, Pairs):
        parse = partial(_pairs, option)
        return click.option(
            flag, name, metavar=option.metavar, multiple=True, callback=parse, help=option.help
        )
    return click.option(
        flag, name, metavar=option.metavar, multiple=isinstance(option, Repeated), help=option.help
    )


def _pairs(
    option: Pairs, _context: click.Context, _parameter: click.Parameter, words: tuple[str, ...]
) -> dict[str, str]:
    try:
        return option.parsed(words)
    except ValueError as malformed:
        word = text.printable(str(malformed))
        raise click.BadParameter(
            tr("{word} is not of the form {form}.", word=word, form=option.metavar)
        ) from None
