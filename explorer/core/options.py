"""How an option is declared: once, as an annotation of the parameter or field that takes it.

The command line, recipes, the export dialog and the words for a remedy are all made from these.
"""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from explorer.core.messages import tr
from explorer.core.urls import Url, is_url

# The sections of the export dialog.
CONTENT, TARGET_MODEL, NAMES = range(3)
# With the full-width forms of the signs.
_SCALED_FILE = r"(.+)[=\uff1d]\s*([-+\u2212\uff0d]?[\d.,\uff0e\uff0c]+(?:[eE][-+]?\d+)?)\s*"


class Option:
    """Takes one piece of text."""

    # What a value must be, for an error.
    expected = tr("text")

    def __init__(
        self,
        label: str,
        help: str,
        metavar: str = "",
        example: str = "",
        *,
        choices: Mapping[Any, str] | None = None,
        section: int = CONTENT,
        opposite: str = "",
    ) -> None:
        # In the window. A letter after & is its shortcut.
        self.label = label
        self.help = help
        # What stands for the value in the command line's help.
        self.metavar = metavar
        self.example = example
        # The values that the window offers, with their labels. That of None is for leaving the option out.
        self.choices = choices or {}
        self.section = section
        # The name of a second flag, which sets this option to False.
        self.opposite = opposite

    def normalized(self, given: object) -> Any:
        """A value from a caller or a recipe, in the one form that is stored. Raises TypeError."""
        if type(given) is not str:
            raise TypeError
        return given


class Flag(Option):
    expected = tr("true or false")

    def normalized(self, given: object) -> bool:
        if type(given) is not bool:
            raise TypeError
        return given


class NodePath(Option):
    """A place in the checkpoint's tree. The window offers those of its models."""


class FileName(Option):
    """A path or a URL."""

    def normalized(self, given: object) -> Any:
        return _file_name(given)


def _file_name(given: object) -> str:
    if isinstance(given, Url):
        return given.with_credentials
    name = os.fspath(given) if isinstance(given, os.PathLike) else given
    if type(name) is not str:
        raise TypeError
    return name


class Size(Option):
    """A number of bytes, or text such as 5GB."""

    expected = tr("a size")

    def normalized(self, given: object) -> Any:
        return given if type(given) is int else super().normalized(given)


class Amount(Option):
    """A number, or a word that stands for one. A caller may give the number itself."""

    expected = tr("a number")

    def normalized(self, given: object) -> Any:
        return str(given) if type(given) in (int, float) else super().normalized(given)


class Counts(Option):
    """Whole numbers with commas between them. A caller may give the numbers themselves."""

    expected = tr("one or more whole numbers")

    def normalized(self, given: object) -> Any:
        numbers = given if isinstance(given, list | tuple) else [given]
        if all(type(number) is int for number in numbers):
            return ",".join(map(str, numbers))
        return super().normalized(given)


class Repeated(Option):
    """May be given several times."""

    expected = tr("a list of text")

    def normalized(self, given: object) -> tuple[str, ...]:
        items = [given] if type(given) is str else given
        if not isinstance(items, list | tuple) or any(type(item) is not str for item in items):
            raise TypeError
        return tuple(items)


class Equations(Repeated):
    """LEFT=RIGHT, several times. A later one wins, and either side may repeat, so they stay a list."""

    def normalized(self, given: object) -> tuple[str, ...]:
        if isinstance(given, dict) and all(type(side) is str for side in (*given, *given.values())):
            given = [f"{left}={right}" for left, right in given.items()]
        return super().normalized(given)

    def together(self, earlier: object, later: object) -> tuple[str, ...]:
        added = self.normalized(later)
        repeated = set(added)
        return (*(one for one in self.normalized(earlier) if one not in repeated), *added)


class ScaledFiles(Repeated):
    """FILE or FILE=K, several times. A caller may give paths, (path, K) pairs, or a dict of K by path."""

    expected = tr("a list of files, each with an optional number")

    def normalized(self, given: object) -> tuple[str, ...]:
        if isinstance(given, dict):
            given = list(given.items())
        items: Any = given if isinstance(given, list | tuple) and not _is_scaled(given) else [given]
        pairs = (item if _is_scaled(item) else (item, None) for item in items)
        return tuple(self.spelled(_file_name(file), factor) for file, factor in pairs)

    @staticmethod
    def spelled(file: str, factor: float | str | None) -> str:
        return file if factor is None else f"{file}={factor}"

    @staticmethod
    def split(word: str) -> tuple[str, str | None]:
        """The file, and K as it was typed. A name such as lr=0.001 is a file's, if there is such a file."""
        found = re.fullmatch(_SCALED_FILE, word)
        if not found or os.path.exists(os.path.expanduser(word)):  # noqa: PTH110, PTH111 - these never raise
            return word, None
        is_in_query = is_url(word) and re.search(r"[?&][^=&]*$", found[1])
        return (word, None) if is_in_query else (found[1].rstrip(), found[2])

    @classmethod
    def with_file_changed(cls, word: str, change: Callable[[str], object]) -> str:
        file, factor = cls.split(word)
        changed = str(change(file))
        # So that a name such as lr=0.001 is not split where the file is not at hand.
        return cls.spelled(changed, factor or ("1" if re.fullmatch(_SCALED_FILE, changed) else None))


def _is_scaled(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and type(item[1]) in (int, float)


def with_files_changed(option: Option, value: Any, change: Callable[[Any], Any]) -> Any:
    """An option's value, with `change` applied to each path or URL that it names."""
    if isinstance(option, ScaledFiles):
        return tuple(option.with_file_changed(word, change) for word in option.normalized(value))
    return change(value) if isinstance(option, FileName) else value


class Pairs(Option):
    """NAME=VALUE, several times. The name may hold an equals sign."""

    expected = tr("an object of text")

    def normalized(self, given: object) -> dict[Any, Any]:
        if not isinstance(given, dict) or any(type(value) is not str for value in given.values()):
            raise TypeError
        return given

    def parsed(self, words: Iterable[str]) -> dict[str, str]:
        """In the order of their last mention. Raises ValueError with a word that has no equals sign."""
        found: dict[str, str] = {}
        for word in words:
            name, equals, value = self._split(word)
            if not equals:
                raise ValueError(word)
            found.pop(name.strip(), None)
            found[name.strip()] = value.strip()
        return found

    def _split(self, word: str) -> tuple[str, str, str]:
        return word.rpartition("=")


class TextPairs(Pairs):
    """Here it is the value that may hold an equals sign."""

    def _split(self, word: str) -> tuple[str, str, str]:
        return word.partition("=")


class ValuePairs(TextPairs):
    """A caller or a recipe may give values of any type."""

    expected = tr("an object")

    def normalized(self, given: object) -> dict[Any, Any]:
        if not isinstance(given, dict):
            raise TypeError
        return given


# Both reading and exporting take it.
SALVAGE = Flag(
    tr("Only what is whole"),
    tr("Of a damaged or partial checkpoint, take what is whole."),
    section=TARGET_MODEL,
)


def options_of(taker: Callable[..., object]) -> dict[str, Option]:
    """Those that a function's parameters or a dataclass's fields declare, by name and in order."""
    return {
        name: declared
        for name, parameter in inspect.signature(taker).parameters.items()
        for declared in getattr(parameter.annotation, "__metadata__", ())
        if isinstance(declared, Option)
    }
