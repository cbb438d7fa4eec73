"""A comparison's weights by name, as a headline speaks of them."""

from collections import defaultdict
from collections.abc import Callable, Container
from functools import cached_property

from explorer.analysis.diff.comparison import Comparison, TensorPair
from explorer.analysis.diff.headline.largest import size_of_change
from explorer.analysis.diff.headline.naming import names_for
from explorer.training.weights.state_dict import BUFFER_NAMES


def is_statistic(name: str) -> bool:
    return name.rpartition(".")[2] in BUFFER_NAMES


class Weights:
    """Beside raw weights, their moving average would only say the same again, and is kept apart."""

    def __init__(self, comparison: Comparison) -> None:
        self._all = comparison.pairs
        models: dict[str, list[TensorPair]] = defaultdict(list)
        for pair in comparison.pairs:
            if pair.role in ("parameter", "buffer"):
                models[pair.section].append(pair)
        self.sections = [section for section in models if section not in comparison.averages] or list(models)
        self.averages = {section: pairs for section, pairs in models.items() if section not in self.sections}
        self.pairs = {self.name_of(pair): pair for section in self.sections for pair in models[section]}
        self.parameters = {name: pair for name, pair in self.pairs.items() if pair.role == "parameter"}
        self.buffers = {name: pair for name, pair in self.pairs.items() if pair.role == "buffer"}

    def name_of(self, pair: TensorPair) -> str:
        """A model is named like a module, if there are several."""
        return f"{pair.section}.{pair.name}" if pair.section and len(self.sections) > 1 else pair.name

    @property
    def shown(self) -> dict[str, TensorPair]:
        """The weights, or every tensor where none is known to be a weight."""
        return self.pairs or {pair.shown_path: pair for pair in self._all}

    @cached_property
    def kept(self) -> list[str]:
        return [name for name, pair in self.parameters.items() if pair.status == "same"]

    @cached_property
    def differing(self) -> list[str]:
        return [name for name, pair in self.parameters.items() if pair.status != "same"]

    @cached_property
    def differing_buffers(self) -> list[str]:
        return [name for name, pair in self.buffers.items() if pair.status != "same"]

    @cached_property
    def moved_statistics(self) -> list[str]:
        return [
            name for name, pair in self.buffers.items() if pair.status == "changed" and is_statistic(name)
        ]

    def largest_first(self, leading: Container[TensorPair]) -> list[TensorPair]:
        """Every tensor. After `leading` come the weights, and then their average and the optimizer."""
        # Each rank is sorted apart: one sort by tuples would hold the interpreter, and so stall the window.
        ranks: dict[tuple[int, ...], dict[TensorPair, float]] = defaultdict(dict)
        for pair in self._all:
            rank, figure = size_of_change(pair)
            is_of_model = pair.section not in self.averages and pair.role != "optimizer"
            ranks[pair in leading, bool(rank), is_of_model, *rank][pair] = figure
        by_rank = (ranks[rank] for rank in sorted(ranks, reverse=True))
        return [
            pair for figures in by_rank for pair in sorted(figures, key=figures.__getitem__, reverse=True)
        ]

    def names_of(self, wanted: Callable[[TensorPair], object]) -> list[str]:
        """For the parameters that are wanted."""
        chosen = dict.fromkeys(name for name, pair in self.parameters.items() if wanted(pair))
        return names_for(chosen, [name for name in self.parameters if name not in chosen]) if chosen else []
