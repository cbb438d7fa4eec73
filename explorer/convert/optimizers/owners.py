"""Whose state each slot of a torch optimizer holds, in the terms of the weights that are being fitted."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from explorer.convert.optimizers.grouping import has_one_group_each
from explorer.convert.optimizers.neighbours import Neighbour
from explorer.convert.optimizers.parameters import Parameter, has_name_of_buffer, knows_order
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.training.naming.by_shapes import keeps_order
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Optimizer, Slot
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped


class Owners:
    def __init__(
        self,
        optimizer: Optimizer,
        naming: Naming,
        model: StateDict,
        weights: ConvertedWeights,
        former_keys: Mapping[str, str],
    ) -> None:
        """`naming` and `model` are as the file has them, since edits would unsettle the names.

        `former_keys` has the key in `model` for each of `weights.source`.
        """
        self.optimizer, self.naming, self.model, self.weights = optimizer, naming, model, weights
        # A tied weight goes by its first key.
        self._former = {
            key: model.identities[model.tensors[old].identity] for key, old in former_keys.items()
        }
        # For each slot: the key that its weight has in `model`. None if unnamed, or of another model.
        self.old_keys = [
            model.identities.get(name.weight.tensor.identity) if name and name.weight else None
            for name in naming.names
        ]
        by_old_key = dict(zip(self.old_keys, optimizer.slots, strict=True))
        # By the key in `weights.source`. Every name of a tied weight is there.
        self.slots = {key: by_old_key[old] for key, old in self._former.items() if old in by_old_key}
        # The positions of the slots that are not known to be the model's.
        self.strangers = [position for position, key in enumerate(self.old_keys) if key is None]
        unnamed = [position for position, name in enumerate(naming.names) if name is None]
        is_stateless = not any(optimizer.slots[position].state for position in unnamed)
        if unnamed and unnamed == self.strangers and is_stateless and len(optimizer.groups) == 1:
            # With one group and no state they need no names, and may be any of the model's parameters.
            rest = (
                key for key, old in self._former.items() if old in model.parameters and old not in by_old_key
            )
            self.slots |= {key: Slot((key,), 0, {}, None) for key in rest if not has_name_of_buffer(key)}
            self.strangers = []

    @property
    def may_train_model(self) -> bool:
        """Also if none of its slots could be matched to any model's weights."""
        is_matched = any(name and name.weight for name in self.naming.names)
        tried = [*self.naming.models, *self.naming.unmatched]
        return any(self.old_keys) or (not is_matched and self.model in tried)

    def gone(self, parameters: list[Parameter]) -> list[Neighbour]:
        """The weights that it trained, and that the output has no place for."""
        kept = {part.key for parameter in parameters for part in parameter.parts}
        return [
            Neighbour(unwrapped(key), self.model.tensors[key].shape, self.optimizer.groups[slot.group], True)
            for key, slot in zip(self.old_keys, self.optimizer.slots, strict=True)
            if key is not None and slot.key not in kept
        ]

    @property
    def runs(self) -> list[range]:
        """The stretches of slots that a script fills in one pass over the model."""
        optimizer = self.optimizer
        return [range(len(optimizer.slots))] if has_one_group_each(optimizer.groups) else optimizer.members

    def rises(self, order: Iterable[str]) -> bool:
        """Whether each run lists its weights in this order of their old keys."""
        places = {key: place for place, key in enumerate(order)}
        for run in self.runs:
            keys = (self.old_keys[position] for position in run)
            ranks = [places[key] for key in keys if key is not None and key in places]
            if ranks != sorted(ranks):
                return False
        return True

    @cached_property
    def has_own_order(self) -> bool:
        """Whether the script listed the parameters in another order than the model does."""
        return keeps_order(self.model) and not self.rises(self.model.tensors)

    def heirs(self, template: StateDict) -> dict[str, str] | None:
        """The new name for each old key, if every parameter stays in its place. The slots then stay too.

        They need no names for that, and any kind of state stays valid.
        """
        model = self.model
        in_output = {unwrapped(mapping.target): mapping for mapping in self.weights.mappings}
        by_bare_name = {unwrapped(key): key for key in model.parameters}
        heirs: dict[str, str] = {}
        for key in template.parameters:
            mapping = in_output.get(unwrapped(key))
            if mapping is None or len(mapping.sources) > 1:
                return None
            # A tensor that starts afresh may still take the place of one of its name.
            old = (
                self._former.get(mapping.sources[0]) if mapping.sources else by_bare_name.get(unwrapped(key))
            )
            # A flat file may hold both names of a weight that is tied.
            if old is None or (old in heirs and (knows_order(template) or not self._is_tied(old))):
                return None
            heirs.setdefault(old, mapping.target)
        if heirs.keys() != model.parameters.keys():
            return None
        return heirs if self._keeps_places(heirs, template) else None

    def _is_tied(self, old_key: str) -> bool:
        return list(self._former.values()).count(old_key) > 1

    def _keeps_places(self, heirs: dict[str, str], template: StateDict) -> bool:
        """`heirs` is in the template's order."""
        is_same_code = _differ_by_prefix(heirs)
        if keeps_order(template) and keeps_order(self.model):
            return list(heirs) == list(self.model.parameters) and (is_same_code or not self.has_own_order)
        if is_same_code and keeps_order(template):
            return self.rises(heirs)
        return is_same_code


def _differ_by_prefix(moves: dict[str, str]) -> bool:
    """Whether the names are the same, but for the module that holds them all."""
    prefixes = set()
    for old, new in moves.items():
        before, after = unwrapped(old).split("."), unwrapped(new).split(".")
        while before and after and before[-1] == after[-1]:
            del before[-1], after[-1]
        prefixes.add((tuple(before), tuple(after)))
    return len(prefixes) <= 1
