"""What a user can do about a problem, as data. The command line shows a flag, and the window a button."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class Remedy(NamedTuple):
    """An option, by its name in the API, and the value that would help.

    The value is None where only the user knows it. `blank` then says what to type, such as "step=N".
    """

    option: str
    value: Any = None
    blank: str = ""


class Command(NamedTuple):
    """Another job that would help: a function of the API, its sources, and its options."""

    name: str
    sources: tuple[str, ...] = ()
    options: tuple[Remedy, ...] = ()


def flag_of(option: str) -> str:
    """`with_` has its underscore only because `with` is a keyword."""
    return "--" + option.removesuffix("_").replace("_", "-")


def as_typed(remedy: Remedy | Command) -> str:
    """As it is typed in a terminal. The API's errors and results spell it so too."""
    if isinstance(remedy, Command):
        return " ".join([shell_line(["ckpt", remedy.name, *remedy.sources]), *map(as_typed, remedy.options)])
    flag = "-o" if remedy.option == "out" else flag_of(remedy.option)
    if remedy.value is None or remedy.value is True:
        return f"{flag} {remedy.blank}".rstrip()
    if isinstance(remedy.value, Mapping):
        values = [f"{key}={value}" for key, value in remedy.value.items()]
    else:
        values = list(remedy.value) if isinstance(remedy.value, list | tuple) else [remedy.value]
    return shell_line(word for value in values for word in (flag, value))


def shell_line(words: Iterable[object]) -> str:
    spelled = [str(word) for word in words]
    if os.name == "nt":
        from subprocess import list2cmdline

        return list2cmdline(spelled)
    import shlex

    return shlex.join(spelled)
