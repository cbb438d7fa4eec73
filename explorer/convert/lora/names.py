"""Finds the base's key for each name in an adapter. All of them must agree on one prefix."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from explorer.convert.lora import spellings
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.training.weights.wrappers import unwrapped

_Spell = Callable[[str], str]
# A name that fits under more prefixes than this is too common to tell anything.
_MAX_PREFIXES = 64


class Naming(NamedTuple):
    spell: _Spell
    # The base's keys by their spelling. None where two are spelled alike.
    keys: dict[str, str | None]
    # What only the adapter's names start with, such as "transformer.", and what only the base's do.
    dropped: str = ""
    added: str = ""

    def key_of(self, name: str) -> str | None:
        return self.keys.get(self.spell(self.added + name.removeprefix(self.dropped)))


def naming_of(names: Sequence[str], keys: Collection[str]) -> Naming:
    """The first that finds all of `names`, or else the one that finds the most."""
    tried: list[tuple[int, Naming]] = []
    for alike in _namings(names, keys):
        counted = [(sum(one.key_of(name) is not None for name in names), one) for one in alike]
        whole = [one for count, one in counted if count == len(names)]
        if len(whole) > 1:
            prefixes = text.some([one.added for one in whole])
            raise Refused(tr("Its layers fit several parts of the model: {prefixes}", prefixes=prefixes))
        if whole:
            return whole[0]
        tried += counted
    return max(tried, key=lambda entry: entry[0])[1]


def _namings(names: Sequence[str], keys: Collection[str]) -> Iterator[list[Naming]]:
    """The likeliest first. Those in one list are as likely as each other."""
    first = Counter(name.partition(".")[0] for name in names).most_common(1)[0][0] + "."
    loose = partial(spellings.loose, layers_per_block=spellings.layers_per_block_in(keys))
    for spell in (spellings.flat, loose):
        plain = Naming(spell, _by_spelling(keys, spell))
        yield [plain]
        # A model that was saved without its head has no name for its body.
        if not any(unwrapped(key).startswith(first) for key in keys):
            yield [plain._replace(dropped=first)]
        yield [plain._replace(added=prefix) for prefix in _prefixes(names[0], plain)]


def _by_spelling(keys: Collection[str], spell: _Spell) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for key in keys:
        spelled = spell(key)
        found[spelled] = None if spelled in found else key
    return found


def _prefixes(name: str, naming: Naming) -> list[str]:
    """For each key that ends in `name`, the modules before that. A number there would be a layer's own."""
    ending, found = naming.spell(name), []
    for spelled, key in naming.keys.items():
        if key and spelled.endswith(ending):
            starts = (key[: at + 1] for at, letter in enumerate(key) if letter == ".")
            found += [start for start in starts if naming.spell(start + name) == spelled][-1:]
    return [prefix for prefix in found if not prefix.rstrip(".").rpartition(".")[2].isdecimal()][
        :_MAX_PREFIXES
    ]
