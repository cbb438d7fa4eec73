"""Says which parameters a group has, by rule: "all but fc · norms and biases"."""

from collections.abc import Iterable, Sequence

from explorer.core import text
from explorer.core.messages import tr
from explorer.edits.selection import kinds_of_parameters, possible_names
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Optimizer
from explorer.training.selecting.kinds import BIAS, EMBEDDING, NORM, Kinds
from explorer.training.selecting.rules import RuleFinder, Term, Test
from explorer.training.weights.wrappers import unwrapped

# By trait: its kinds, and the words for the parameters that have it and for those that lack it.
_TRAITS = {
    "both": ({NORM, BIAS}, tr("norms and biases"), tr("without norms or biases")),
    NORM: ({NORM}, tr("norms"), tr("without norms")),
    BIAS: ({BIAS}, tr("biases"), tr("without biases")),
    EMBEDDING: ({EMBEDDING}, tr("embeddings"), tr("without embeddings")),
}
_GLOBS = {Test.STARTS: "{}", Test.CONTAINS: "*{}*", Test.ENDS: "*{}", Test.EQUALS: "{}"}
_TERMS_SHOWN = 4
# Thousands of parameters may each have thousands of candidates.
_MAX_COMPARED = 32


def shown_name(naming: Naming, position: int) -> str:
    return shared_by(possible_names(naming, position))


def shared_by(names: Sequence[str]) -> str:
    """What the possible names of an open parameter have in common: layers.0.attention.?.weight."""
    if len(names) == 1:
        return names[0]
    steps = [name.split(".") for name in names] if len(names) <= _MAX_COMPARED else []
    if len({len(one) for one in steps}) != 1:
        return ""
    shared = [alike[0] if len(set(alike)) == 1 else "?" for alike in zip(*steps, strict=True)]
    return ".".join(shared) if set(shared) != {"?"} else ""


def describe(optimizer: Optimizer, naming: Naming, sets: Iterable[set[int]]) -> list[str]:
    """For each set of slots. A rule would claim too much where some have no name, so those get examples."""
    names = [unwrapped(shown_name(naming, position)) for position in range(len(optimizer.slots))]
    if not all(names):
        return [text.some([names[at] for at in sorted(own) if names[at]], 3) for own in sets]
    by_name = kinds_of_parameters(optimizer, naming)
    kinds = [
        frozenset.intersection(*(by_name.get(name, Kinds()).sure for name in possible_names(naming, at)))
        for at in range(len(names))
    ]
    traits: dict[str, set[int]] = {}
    # Of traits that take the same parameters, as where there are no biases, the narrower word is right.
    for key in (NORM, BIAS, "both", EMBEDDING):
        own = {at for at, found in enumerate(kinds) if found & _TRAITS[key][0]}
        if own not in traits.values():
            traits[key] = own
    finder = RuleFinder(names, traits)
    return [_in_words(finder, own) if len(own) > 1 else text.listed(names[at] for at in own) for own in sets]


def _in_words(finder: RuleFinder, members: set[int]) -> str:
    rule = finder.rule_for(members)
    included, excluded = _listed(rule.included), _listed(rule.excluded)
    if included and excluded:
        modules = tr("{included}, but not {excluded}", included=included, excluded=excluded)
    else:
        modules = tr("all but {excluded}", excluded=excluded) if excluded else included
    kind = ""
    if rule.trait:
        _, having, lacking = _TRAITS[rule.trait]
        kind = having if rule.has_trait else lacking
    return " · ".join(filter(None, (modules, kind))) or tr("all in the optimizer")


def _listed(terms: tuple[Term, ...]) -> str:
    words = [
        _TRAITS[term.text][1] if term.test == Test.TRAIT else _GLOBS[term.test].format(term.text).rstrip(".")
        for term in terms
    ]
    return text.some(text.in_runs(words), _TERMS_SHOWN)
