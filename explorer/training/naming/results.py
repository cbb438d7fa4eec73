"""What is known of the names of an optimizer's parameters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from explorer.core.messages import tr
from explorer.core.tensor import Tensor
from explorer.training.naming.evidence import Evidence, evidence_in_words
from explorer.training.weights.state_dict import StateDict

# Marks a group whose param_names we wrote from inferred names, so that saving makes them no surer.
INFERRED_KEY = "param_names_inferred"
MAX_CANDIDATES_LISTED = 64
INFERRED_NOTE = tr(
    "This rests on parameter names that were inferred from shapes and the model's order. They are wrong if "
    "the script gave the optimizer layers of equal shape in another order."
)


class Weight(NamedTuple):
    model: StateDict
    key: str

    @property
    def tensor(self) -> Tensor:
        return self.model.tensors[self.key]

    @property
    def path(self) -> str:
        return self.model.path_of(self.key)


class Name(NamedTuple):
    text: str
    certainty: Literal["exact", "inferred"]
    weight: Weight | None


class Naming(NamedTuple):
    """A name or None for each of an optimizer's slots, and what they rest on."""

    names: list[Name | None]
    # An `Evidence`, or what a converted file has stored as one. People are shown `evidence`.
    basis: str
    # The models that the optimizer may train.
    models: list[StateDict]
    # By slot: a weight that is known to be its own, though their shapes differ.
    misfits: Mapping[int, Weight] = {}
    # The models that were tried, when the state fits none of them.
    unmatched: Sequence[StateDict] = ()
    # Other models with the same names and shapes, where nothing shows which of them the optimizer trains.
    twins: Sequence[StateDict] = ()
    # By slot without a name: the names of which it has one, where that much is known.
    candidates: Mapping[int, tuple[str, ...]] = {}

    @property
    def evidence(self) -> str:
        return evidence_in_words(self.basis)

    @property
    def is_inferred(self) -> bool:
        return bool(self.candidates) or any(name and name.certainty == "inferred" for name in self.names)

    @property
    def complete(self) -> bool:
        return None not in self.names

    @property
    def has_unnamed(self) -> bool:
        """Whether some slot has neither a name nor candidates."""
        return self.names.count(None) > len(self.candidates)

    def open_choices(self) -> list[tuple[str, ...]]:
        """The values of `candidates`. Thousands of slots may share a long one, which is listed once."""
        return list({id(names): names for names in self.candidates.values()}.values())

    def stacked(self) -> dict[str, list[Weight]]:
        """By name: the parameters that the file has as a weight for each expert."""
        names = {name.text for name in self.names if name and not name.weight}
        names.update(*self.open_choices())
        if not names:
            return {}
        from explorer.training.naming.experts import stacks

        return {
            name: [Weight(model, key) for key in keys]
            for model in self.models
            for name, keys in stacks(model.parameters).items()
            if name in names
        }

    def unclaimed(self) -> list[Weight]:
        """Weights that no slot is known to hold."""
        claimed = {name.weight.key for name in self.names if name and name.weight}
        claimed.update(weight.key for weights in self.stacked().values() for weight in weights)
        return [
            Weight(model, key)
            for model in self.models or self.unmatched
            for key in model.parameters
            if key not in claimed
        ]


def models_of(weights: Sequence[Weight | None]) -> list[StateDict]:
    return list(dict.fromkeys(weight.model for weight in weights if weight))


def naming_of(
    weights: list[Weight | None],
    certainty: Literal["exact", "inferred"],
    evidence: Evidence,
    models: list[StateDict],
) -> Naming:
    uses = Counter(weight.key for weight in weights if weight)
    names = [
        Name(weight.key if uses[weight.key] == 1 else weight.path, certainty, weight) if weight else None
        for weight in weights
    ]
    return Naming(names, evidence, models_of(weights) or models)
