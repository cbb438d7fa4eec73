"""An optimizer's model as a map, and the figures that colour it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from operator import attrgetter
from typing import Literal

from explorer.analysis.model_map.cells import Cell, ModelMap
from explorer.analysis.model_map.colouring import Colouring, by_cell
from explorer.analysis.model_map.layout import lay_out
from explorer.core import text
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.documents.trained_map import coloured_by_training
from explorer.edits.edited import Edited
from explorer.training.naming.names import namings
from explorer.training.naming.results import Weight
from explorer.training.optimizers.base import Optimizer

Figure = Literal["lr", "decay", "trained", "update"]


class OptimizerMap:
    def __init__(self, edited: Edited, optimizer: Optimizer, figure: Figure, progress: Progress) -> None:
        self._edited, self._optimizer = edited, optimizer
        self._naming = naming = namings(edited.checkpoint)[optimizer]
        name_on_map: Callable[[Weight], str] = attrgetter("path" if len(naming.models) > 1 else "key")
        weights = [Weight(model, key) for model in naming.models for key in model.parameters]
        shapes = {name_on_map(weight): weight.tensor.shape for weight in weights}
        # By the map's keys: each weight's path, and the slots that may hold it.
        self._paths = {name_on_map(weight): weight.path for weight in weights}
        self._slots: dict[str, list[int]] = defaultdict(list)
        stacked = naming.stacked()
        for position, name in enumerate(naming.names):
            if name and name.weight:
                self._slots[name_on_map(name.weight)].append(position)
            elif name and name.text in stacked:
                for weight in stacked[name.text]:
                    self._slots[name_on_map(weight)].append(position)
            elif name:
                shapes[name.text] = optimizer.slots[position].shape or ()
                self._slots[name.text].append(position)
        sharing = defaultdict(list)
        for position, names in naming.candidates.items():
            sharing[id(names)].append(position)
        for names in naming.open_choices():
            for model, key in product(naming.models, names):
                self._slots[name_on_map(Weight(model, key))] += sharing[id(names)]
        self._details: dict[str, str] = {}
        self.map = lay_out(shapes) if self._slots else ModelMap()
        self.colouring = self._colouring(figure, progress)

    def slots_in(self, cell: Cell) -> list[int]:
        """That of its main tensor comes first."""
        return list(dict.fromkeys(at for key in (*cell.main, *cell.keys) for at in self._slots.get(key, ())))

    def reading(self, cell: Cell) -> str:
        detail = self._details.get(cell.main[0]) if len(cell.main) == 1 else None
        return " · ".join(filter(None, (cell.name, self.colouring.reading(cell), detail)))

    def _colouring(self, figure: Figure, progress: Progress) -> Colouring:
        if figure == "trained":
            return coloured_by_training(self._edited.checkpoint, self.map, self._paths)
        if figure == "update":
            by_slot = self._update_sizes(progress)
        else:
            bases = self._edited.bases(self._optimizer)
            factors = (bases.rates if figure == "lr" else bases.decays).factors
            by_slot = [factors[slot.group] for slot in self._optimizer.slots]
        values = {key: _agreed([by_slot[at] for at in slots]) for key, slots in self._slots.items()}
        is_settled = self._naming.complete and None not in by_slot
        unknown = tr("not trained") if is_settled else tr("no figure")
        figures = by_cell(self.map, values, main_only=True)
        if figure == "update":
            return Colouring(figures, unknown=unknown, minor_apart=True)
        return Colouring(figures, lambda factor: f"×{text.number(factor, 3)}", unknown)

    def _update_sizes(self, progress: Progress) -> list[float | None]:
        from explorer.analysis.measures.updates import parameter_norms

        measured = parameter_norms(self._optimizer, self._naming, progress)
        for key, slots in self._slots.items():
            norms = measured[slots[0]]
            if len(slots) == 1 and norms.weight_norm is not None and norms.momentum_norm is not None:
                self._details[key] = tr(
                    "weight norm {weight}, momentum norm {momentum}",
                    weight=text.number(norms.weight_norm, 3),
                    momentum=text.number(norms.momentum_norm, 3),
                )
        return [norms.relative_update for norms in measured]


def _agreed(values: Sequence[float | None]) -> float | None:
    return values[0] if len(set(values)) == 1 else None
