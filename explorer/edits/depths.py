"""An optimizer's parameters by their depth in the model: its layer-wise decay, and its head."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from glob import escape

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.shapes import Shape
from explorer.edits.selection import kinds_of_parameters, possible_names
from explorer.formats.values import number
from explorer.training.groups.multipliers import LAYER_DECAY_KEY
from explorer.training.naming.by_shapes import keeps_order
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Optimizer
from explorer.training.run.settings import CONFIG, settings_in
from explorer.training.selecting.depths import depths_of
from explorer.training.selecting.kinds import EMBEDDING
from explorer.training.weights.wrappers import unwrapped

# Stands for the shape of a parameter that shows none.
_SOME_MATRIX = (2, 2)
# Of the last block's rate. Much less would not fit in a float.
_LEAST_SHARE = 1e-200
_PREDICTS_TOKENS = re.compile(r"(ForCausalLM|LMHeadModel|ForConditionalGeneration)\b")
_BACKBONE = re.compile(r"(.*\.)?backbone(?=\.)")


class ParameterDepths:
    def __init__(self, optimizer: Optimizer, naming: Naming) -> None:
        self._optimizer, self._naming = optimizer, naming
        # The untrained weights count too, so that a frozen block keeps its place.
        self._shapes: dict[str, Shape] = {
            key: tensor.shape for model in naming.models for key, tensor in model.tensors.items()
        }
        for position, slot in enumerate(optimizer.slots):
            if name := naming.names[position]:
                self._shapes.setdefault(name.text, slot.shape or _SOME_MATRIX)
        for names in naming.open_choices():
            self._shapes |= {name: _SOME_MATRIX for name in names if name not in self._shapes}
        is_in_order = all(map(keeps_order, naming.models)) if naming.models else len(optimizer.groups) == 1
        self._found = depths_of(self._shapes, is_in_order)
        self.blocks = self._found.blocks
        by_key = self._found.by_key
        shared = {id(names): set(map(by_key.get, names)) for names in naming.open_choices()}
        # None where the file does not settle it.
        self.by_slot = [by_key.get(name.text) if name else None for name in naming.names]
        for position, names in naming.candidates.items():
            if len(shared[id(names)]) == 1:
                self.by_slot[position] = by_key.get(names[0])

    def required(self) -> list[int]:
        """By slot. Refused unless each has its depth."""
        naming = self._naming
        if naming.has_unnamed:
            raise Refused(
                tr("Layer-wise decay needs the name of every parameter ({cause}).", cause=naming.evidence)
            )
        if not self.blocks:
            raise Refused(
                tr(
                    "The file shows no sequence of blocks. Give each layer its rate with {lr_mult}.",
                    lr_mult=Remedy("lr_mult", blank="SEL=K"),
                )
            )
        if unplaced := [
            possible_names(naming, at)[0] for at, depth in enumerate(self.by_slot) if depth is None
        ]:
            raise Refused(
                tr(
                    "The file does not show how deep in the model {names} lies. Give each layer its rate "
                    "with {lr_mult}.",
                    names=text.some(unplaced),
                    lr_mult=Remedy("lr_mult", blank="SEL=K"),
                )
            )
        return [depth or 0 for depth in self.by_slot]

    def decay_in(self, rates: Sequence[float | None], noted: bool = True) -> float:
        """The factor from each block to the one before, where most have the same. `rates` goes by slot.

        With `noted`, the groups' note of it counts too, if the rates bear it out.
        """
        by_depth: dict[int, Counter[float]] = defaultdict(Counter)
        for depth, rate in zip(self.by_slot, rates, strict=True):
            if depth is not None and rate and math.isfinite(rate):
                by_depth[depth][rate] += 1
        usual = {depth: counts.most_common(1)[0][0] for depth, counts in by_depth.items()}
        steps = Counter(float(f"{usual[at + 1] / usual[at]:.9g}") for at in usual if at + 1 in usual)
        notes = (number(group.fields.get(LAYER_DECAY_KEY)) for group in self._optimizer.groups if noted)
        likely = [one for one in notes if one and float(f"{one:.9g}") in steps]
        likely += [factor for factor, count in steps.items() if count > 1 and 2 * count > steps.total()]
        return next((factor for factor in likely if self.can_decay_by(factor)), 1.0)

    def can_decay_by(self, factor: float) -> bool:
        return 0 < factor <= 1 and factor ** len(self.blocks) > _LEAST_SHARE

    def backbone(self, checkpoint: Checkpoint) -> str | None:
        """A selector for all but the head. None if the file does not show which that is."""
        naming = self._naming
        trained = {name.text for name in naming.names if name}.union(*naming.open_choices())
        if naming.has_unnamed:
            trained.update(weight.key for weight in naming.unclaimed())
        named = {found[0] for name in trained if (found := _BACKBONE.match(unwrapped(name)))}
        if named and not all(_BACKBONE.match(unwrapped(name)) for name in trained):
            return ",".join(map(self._as_selector, sorted(named)))
        if not self.blocks:
            return None
        head = set(self._found.head) | set(self._tied_head(checkpoint))
        below = {module for name in trained - head for module in _modules_of(name)}
        modules = (
            next(module for module in _modules_of(name) if module not in below)
            for name in self._shapes
            if name in head and name in trained
        )
        return ",".join(f"!{self._as_selector(module)}" for module in dict.fromkeys(modules)) or "*"

    def _as_selector(self, module: str) -> str:
        """A bare number, or a group's name, would mean that group."""
        is_taken = module.isdecimal() or any(group.name == module for group in self._optimizer.groups)
        return escape(module) + (".*" if is_taken and module not in self._shapes else "")

    def _tied_head(self, checkpoint: Checkpoint) -> list[str]:
        """A language model's head may be its table of tokens, which safetensors then has only once."""
        head = self._found.head
        tied = [
            model.identities[model.tensors[key].identity]
            for model in self._naming.models
            for key in head
            if key in model.tensors
        ]
        architectures = str(settings_in(checkpoint, CONFIG).get("architectures"))
        if any(len(self._shapes[key]) > 1 for key in head) or not _PREDICTS_TOKENS.search(architectures):
            return tied
        kinds = kinds_of_parameters(self._optimizer, self._naming)
        tables = [key for key in kinds if EMBEDDING in kinds[key].sure]
        return sorted(tables, key=lambda key: math.prod(self._shapes[key]))[-1:]


def _modules_of(name: str) -> list[str]:
    """From the outermost down to the weight itself."""
    segments = unwrapped(name).split(".")
    return [".".join(segments[:end]) for end in range(1, len(segments) + 1)]
