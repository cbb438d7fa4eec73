"""Which of the weights outside an optimizer a selector covers."""

from collections.abc import Iterator

from explorer.core import text
from explorer.core.messages import tr
from explorer.training.naming.results import Naming, Weight
from explorer.training.selecting.kinds import Kinds, kinds_in
from explorer.training.selecting.selectors import Chooser, name_matcher


def untrained_weights(naming: Naming, selector: str) -> list[Weight]:
    """Those that `selector` covers, of the weights that the optimizer does not have."""
    chooser = _UntrainedChooser(naming)
    chosen = chooser.choose(selector)
    return [weight for key, weight in chooser.weights.items() if key in chosen]


class _UntrainedChooser(Chooser[str]):
    def __init__(self, naming: Naming) -> None:
        # Of several models with one name, the first has the last word.
        self.weights: dict[str, Weight] = {}
        for weight in naming.unclaimed():
            self.weights.setdefault(weight.key, weight)

    def matching(self, glob: str) -> set[str]:
        return set(filter(name_matcher(glob), self.weights))

    def everything(self) -> set[str]:
        return set(self.weights)

    def kinds(self, wanted: frozenset[str]) -> Iterator[tuple[str, str, Kinds]]:
        by_model = {model: kinds_in(model) for model in {weight.model for weight in self.weights.values()}}
        return ((key, key, by_model[weight.model][key]) for key, weight in self.weights.items())

    def no_match(self, word: str) -> str:
        return tr(
            '"{glob}" matches no weight outside the optimizer. Outside it: {weights}.',
            glob=word,
            weights=text.some(list(self.weights)) or tr("none"),
        )
