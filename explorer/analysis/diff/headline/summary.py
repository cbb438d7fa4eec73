"""Puts the headline together: its title, the largest change, and the details."""

from collections.abc import Iterable
from typing import NamedTuple

from explorer.analysis.diff.comparison import Comparison, TensorPair
from explorer.analysis.diff.headline import details
from explorer.analysis.diff.headline.largest import largest_changes
from explorer.analysis.diff.headline.naming import FEW
from explorer.analysis.diff.headline.title import title_of
from explorer.analysis.diff.headline.weights import Weights
from explorer.core import text
from explorer.core.messages import sentences, tr


class Headline(NamedTuple):
    title: str
    largest: str
    details: str
    # Whether the title tells of something that is likely a fault.
    warns: bool
    # The tensors that the title warns of, which lists show first.
    strays: frozenset[TensorPair] = frozenset()

    @property
    def summary(self) -> str:
        return sentences(_as_sentences([self.title]), self.largest, self.details)


def headline_of(comparison: Comparison, arrow: str = "->") -> Headline:
    """`arrow` stands between what was and what is."""
    weights = Weights(comparison)
    title = title_of(comparison, weights)
    strays = {name: weights.pairs[name] for name in title.strays}
    clauses = [*details.of_largest_weight(weights, strays), *details.of_structure(weights, arrow)]
    if not title.is_complete:
        clauses += details.of_modules(comparison, weights)
    clauses += [*details.of_other_tensors(comparison, weights), *details.of_values(comparison.values, arrow)]
    if comparison.unread and not comparison.differs:
        clauses.append(
            tr("Not compared: {names}", names=text.some([one.name for one in comparison.unread], FEW))
        )
    return Headline(
        text.printable(title.text),
        _as_sentences(largest_changes((strays or weights.shown).items())),
        _as_sentences(clauses),
        title.warns,
        frozenset(pair for pair in strays.values() if pair.rolls_up),
    )


def _as_sentences(clauses: Iterable[str]) -> str:
    # TRANSLATORS: ends each sentence of a comparison's summary.
    return text.printable(sentences(*(tr("{sentence}.", sentence=clause) for clause in clauses)))
