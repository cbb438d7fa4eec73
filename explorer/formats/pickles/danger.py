"""The names in a pickle that could run commands if something other than this program loaded it."""

import re
from collections.abc import Iterable

from explorer.core.messages import tr
from explorer.core.text import some

_CAN_RUN_COMMANDS = (
    r"(os|posix|nt|subprocess|commands|sys|runpy|pty|shutil|socket|ctypes|importlib|imp|code|pdb|bdb|timeit|profile"
    r"|cProfile|marshal|_?pickle|cPickle|dill|cloudpickle|joblib|webbrowser|pip|pydoc|pkgutil|asyncio|multiprocessing"
    r"|urllib|requests|http|numpy\.testing|numpy\.f2py|torch\.hub|torch\.utils\.(collect_env|cpp_extension|bottleneck))\."
    r"|builtins\.(eval|exec|execfile|compile|open|__import__|apply|breakpoint|globals|vars|map)$"
    r"|_?operator\.(attrgetter|methodcaller)$|types\.(Code|Function)Type$|_?io\.(open|FileIO)$"
    r"|torch\.(serialization\.|jit\.)?load$|numpy\.load$|torch\.storage\._load_from_bytes$|.*\.__(builtins|globals)__"
    r"|torch\.fx\.graph_module\.reduce_"
)
# Most files name nothing else, which means that a plain listing need not compile the long pattern.
_USUAL = re.compile(r"(torch\._utils\._rebuild_\w+|torch\.\w+Storage|collections\.OrderedDict)")


def dangerous(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if not _USUAL.fullmatch(name) and re.match(_CAN_RUN_COMMANDS, name))


def grouped(found: list[str]) -> list[list[str]]:
    """Each name alone, but dill's and cloudpickle's together: they use a dozen to save a single class."""
    picklers = [name for name in found if name.startswith(("dill.", "cloudpickle."))]
    alone = [[name] for name in found if name not in picklers]
    return [*alone, picklers] if picklers else alone


def warnings(names: Iterable[str], file: str | None = None) -> list[str]:
    return [warning(some(group, 3), file) for group in grouped(dangerous(names))]


def warning(names: str, file: str | None = None) -> str:
    if file is None:
        return tr(
            "The file names {names}, which could run commands when it is loaded with pickle or "
            "weights_only=False. Nothing was run here.",
            names=names,
        )
    return tr(
        "{file} names {names}, which could run commands when it is loaded with pickle or "
        "weights_only=False. Nothing was run here.",
        file=file,
        names=names,
    )
