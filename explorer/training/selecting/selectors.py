"""The language of every SEL and GLOB: `a,b` is either, `!a` is all but a, and `@norm` is a kind."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from fnmatch import fnmatchcase, translate
from glob import escape, has_magic
from typing import Generic, NamedTuple, TypeVar

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.training.selecting.kinds import KINDS, Kinds
from explorer.training.weights.wrappers import unwrapped

EVERYTHING = "*"
# With those of a Chinese keyboard.
COMMAS = ",\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}"
_NOT = ("!", "\N{FULLWIDTH EXCLAMATION MARK}")
# A comma within a glob's brackets is one of the characters to match.
_PART = re.compile(rf"(?:\[[^\]]+\]|[^{COMMAS}])+")

Item = TypeVar("Item", bound=Hashable)


class Part(NamedTuple):
    """What stands between two commas."""

    word: str
    is_excluded: bool

    @property
    def kind(self) -> str | None:
        """It may be misspelled."""
        word = text.as_typed_in_ascii(self.word)
        return word[1:].lower() if word.startswith("@") else None


def parts_of(selector: str) -> list[Part]:
    words = filter(None, map(str.strip, _PART.findall(selector)))
    return [Part(word[1:].strip(), True) if word.startswith(_NOT) else Part(word, False) for word in words]


def spelled(parts: Iterable[Part]) -> str:
    return ",".join(f"!{part.word}" if part.is_excluded else part.word for part in parts)


def name_matcher(glob: str) -> Callable[[str], bool]:
    """A glob matches a name with or without its wrappers, and a module's name matches all inside it."""
    glob = glob.strip()
    pattern = re.compile(
        "|".join([translate(glob), re.escape(glob.removesuffix(".")) + r"(\..*)?\Z"]), re.DOTALL
    )
    return lambda name: bool(pattern.match(name) or pattern.match(unwrapped(name)))


def path_matcher(glob: str) -> Callable[[str], bool]:
    """A leading slash says that the glob is a path, and that it means just what it spells."""
    glob = glob.strip()
    if glob.startswith("/"):
        return lambda path: fnmatchcase(path, glob[1:])
    return name_matcher(glob.rstrip("/"))


class MatchesNothing(Refused):
    """A selector, or one of its parts, finds nothing."""


class KindIsOpen(Refused):
    """The file does not show a weight's kind. Each of `selectors` says what is meant."""

    def __init__(self, question: str, selectors: tuple[str, str]) -> None:
        advice = tr(
            'Write "{taking}" to take it, or "{leaving}" to leave it.',
            taking=selectors[0],
            leaving=selectors[1],
        )
        super().__init__(sentences(question, advice))
        self.question = question
        self.selectors = selectors


class Chooser(ABC, Generic[Item]):
    """Applies selectors to one sort of thing: an optimizer's parameters, a tree's nodes, a model's layers."""

    @abstractmethod
    def matching(self, glob: str) -> set[Item]:
        """For one glob, with no commas or kinds."""

    @abstractmethod
    def everything(self) -> set[Item]:
        """What a selector that only excludes starts from."""

    @abstractmethod
    def kinds(self, wanted: frozenset[str]) -> Iterable[tuple[Item, str, Kinds]]:
        """Each item that is a weight, with its name. `wanted` are the kinds that will be looked for."""

    @abstractmethod
    def no_match(self, word: str) -> str:
        """The message for a part that finds nothing."""

    def without(self, items: set[Item], excluded: set[Item]) -> set[Item]:
        return items - excluded

    def choose(self, selector: str) -> set[Item]:
        """Never empty."""
        parts = parts_of(selector)
        if not parts:
            raise MatchesNothing(self.no_match(selector))
        # A key may really hold a comma, or start with ! or @.
        is_compound = len(parts) > 1 or parts[0].is_excluded or parts[0].kind is not None
        if is_compound and (found := self.as_spelled(selector)):
            return found
        by_glob = {part: self._by_glob(part.word) for part in parts if part.kind is None}
        if chosen := self._combined(selector, parts, by_glob):
            return chosen
        raise MatchesNothing(self.no_match(selector))

    def as_spelled(self, selector: str) -> set[Item]:
        return self.matching(selector.strip())

    def _by_glob(self, word: str) -> set[Item]:
        """The first reading that finds anything: as weights, as modules, and then with ASCII's signs."""
        for glob in dict.fromkeys((word, text.as_typed_in_ascii(word))):
            if found := self.matching(glob):
                return found
            if has_magic(glob) and (found := self.matching(f"{glob.removesuffix('.')}.*")):
                return found
        raise MatchesNothing(self.no_match(word))

    def _combined(self, selector: str, parts: list[Part], by_glob: dict[Part, set[Item]]) -> set[Item]:
        """A kind may find nothing: `@norm,@bias` suits a model without biases too."""
        named: dict[bool, set[Item]] = {False: set(), True: set()}
        for part, found in by_glob.items():
            named[part.is_excluded] |= found
        unsettled: dict[bool, dict[Item, str]] = {False: {}, True: {}}
        names: list[str] = []
        for is_excluded in named:
            own = (part for part in parts if part not in by_glob and part.is_excluded == is_excluded)
            wanted = frozenset(map(_known_kind, own))
            for item, name, kinds in self.kinds(wanted) if wanted else ():
                names.append(name)
                if wanted & kinds.sure:
                    named[is_excluded].add(item)
                elif wanted & kinds.open:
                    unsettled[is_excluded][item] = name
        included = self.everything() if all(part.is_excluded for part in parts) else named[False]
        chosen = self.without(included, named[True])
        doubtful = unsettled[False] | unsettled[True]
        if not doubtful:
            return chosen
        # A part that names just such weights is the user's answer.
        answered = set[Item]().union(*(found for found in by_glob.values() if found <= doubtful.keys()))
        otherwise = self.without(
            included | (unsettled[False].keys() - answered), named[True] | (unsettled[True].keys() - answered)
        )
        if differing := chosen ^ otherwise:
            asked = [name for item, name in doubtful.items() if item in differing]
            raise _question(selector, parts, asked or list(doubtful.values()), names)
        return chosen


def _known_kind(part: Part) -> str:
    if part.kind not in KINDS:
        raise Refused(
            tr(
                '"{word}" is not a kind of parameter. The kinds are: {kinds}.',
                word=part.word,
                kinds=text.listed(f"@{kind}" for kind in KINDS),
            )
        )
    return part.kind


def _question(selector: str, parts: list[Part], names: list[str], all_names: list[str]) -> KindIsOpen:
    globs = list(dict.fromkeys(re.sub(r"(?<=\.)\d+(?=\.)", "*", escape(name)) for name in names))
    matchers = list(map(name_matcher, globs))
    if {name for name in all_names if any(matches(name) for matches in matchers)} != set(names):
        globs = list(dict.fromkeys(map(escape, names)))
    start = [EVERYTHING] if all(part.is_excluded for part in parts) else []
    question = tr(
        'The file does not show the kind of {names}, so it is open whether "{selector}" takes it.',
        names=text.some(names),
        selector=selector,
    )
    taking, leaving = [*start, selector, *globs], [selector, *(f"!{glob}" for glob in globs)]
    return KindIsOpen(question, (",".join(taking), ",".join(leaving)))
