"""From a set of parameters back to a short rule that gives exactly that set."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import chain
from typing import NamedTuple

# "All but" costs a pass over every name, so it is tried only for a set with at least this share of them.
_LARGE_SHARE = 1 / 30


class Test(IntEnum):
    """What a term asks of a name. Of two terms that do as well, the earlier is preferred."""

    # The term's text is then a key of the finder's traits.
    TRAIT = 0
    STARTS = 1
    CONTAINS = 2
    ENDS = 3
    EQUALS = 4


class Term(NamedTuple):
    test: Test
    text: str


class Rule(NamedTuple):
    """Takes what meets one of `included`, or all if there is none, unless it meets one of `excluded`."""

    included: tuple[Term, ...] = ()
    excluded: tuple[Term, ...] = ()
    # A trait that it must have besides, or must lack.
    trait: str | None = None
    has_trait: bool = True

    @property
    def length(self) -> int:
        return len(self.included) + len(self.excluded) + (self.trait is not None)


class RuleFinder:
    """Parameters are known by their positions in `names`. A trait is a set of them, such as the vectors."""

    def __init__(self, names: Sequence[str], traits: Mapping[str, set[int]]) -> None:
        self._all = frozenset(range(len(names)))
        self._traits = {key: own for key, own in traits.items() if 0 < len(own) < len(names)}
        self._names = names
        self._scopes = {Rule(): self._all}
        for key, own in self._traits.items():
            self._scopes[Rule(trait=key)] = frozenset(own)
            self._scopes[Rule(trait=key, has_trait=False)] = self._all - own
        self._sizes: dict[Rule, Counter[Term]] = {}

    @cached_property
    def _terms(self) -> list[set[Term]]:
        terms = [set(_terms_of(name)) for name in self._names]
        for key, own in self._traits.items():
            for position in own:
                terms[position].add(Term(Test.TRAIT, key))
        return terms

    def rule_for(self, members: set[int]) -> Rule:
        """The shortest that is found. It names single parameters only where no wider term gives them."""
        whole = next((base for base, scope in self._scopes.items() if scope == members), None)
        return min(self._rules(members), key=_cost) if whole is None else whole

    def _rules(self, members: set[int]) -> Iterator[Rule]:
        inside = self._counts(members)
        for base, scope in self._scopes.items():
            if not members <= scope:
                continue
            if base not in self._sizes:
                self._sizes[base] = self._counts(scope)
            sizes = self._sizes[base]
            yield base._replace(
                included=self._cover(members, {term for term in inside if inside[term] == sizes[term]})
            )
            if len(members) < _LARGE_SHARE * len(scope):
                continue
            outside = sizes.keys() - inside.keys()
            yield base._replace(excluded=self._cover(scope - members, outside))
            if around := [term for term in inside if inside[term] == len(members) < sizes[term] < len(scope)]:
                holder = min(around, key=lambda term: (sizes[term], *_preference(term)))
                rest = {position for position in scope - members if holder in self._terms[position]}
                yield base._replace(included=(holder,), excluded=self._cover(rest, outside))

    def _counts(self, members: Iterable[int]) -> Counter[Term]:
        return Counter(chain.from_iterable(map(self._terms.__getitem__, members)))

    def _cover(self, members: Iterable[int], allowed: set[Term]) -> tuple[Term, ...]:
        """Few terms that together take all the members. Each step adds the one that takes most."""
        taking: dict[Term, list[int]] = {}
        left = set(members)
        for position in sorted(left):
            for term in self._terms[position] & allowed:
                taking.setdefault(term, []).append(position)
        queue = [(-len(own), _preference(term), term) for term, own in taking.items()]
        heapq.heapify(queue)
        chosen = []
        while left:
            promised, preference, term = heapq.heappop(queue)
            gain = len(left.intersection(taking[term]))
            if gain == -promised:
                chosen.append(term)
                left.difference_update(taking[term])
            elif gain:
                heapq.heappush(queue, (-gain, preference, term))
        return tuple(sorted(chosen, key=lambda term: taking[term][0]))


def _terms_of(name: str) -> Iterator[Term]:
    """Every term that the name meets, of those that go by one or two whole segments or by a module."""
    segments = name.split(".")
    yield Term(Test.EQUALS, name)
    for end in range(1, len(segments)):
        yield Term(Test.STARTS, ".".join([*segments[:end], ""]))
        for start in range(max(end - 2, 1), end):
            if not all(map(str.isdecimal, segments[start:end])):
                yield Term(Test.CONTAINS, ".".join(["", *segments[start:end], ""]))
    for start in range(max(len(segments) - 2, 1), len(segments)):
        if not segments[start].isdecimal():
            yield Term(Test.ENDS, ".".join(["", *segments[start:]]))


def _preference(term: Term) -> tuple[int, int, str]:
    return term.test, len(term.text), term.text


def _cost(rule: Rule) -> tuple[float, bool]:
    """A single name says less about what was meant than a module or a trait does."""
    by_name = sum(term.test >= Test.ENDS for term in (*rule.included, *rule.excluded))
    return rule.length + 0.6 * by_name - (0.5 if rule.trait else 0), bool(rule.excluded)
