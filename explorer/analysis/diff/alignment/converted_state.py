"""Lines up a torch optimizer with a Paddle one. Each buffer follows the conversion of its weight."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from explorer.analysis.diff.alignment.frameworks import Crossing, crossing_of_optimizers
from explorer.analysis.diff.alignment.optimizers import kinds_differ, section_of
from explorer.analysis.diff.comparison import Comparison, PlacedTensor, TensorPair, ValueChange
from explorer.convert.optimizers.matching import match_optimizer
from explorer.convert.optimizers.rules import OPTIMIZER_RULES
from explorer.convert.optimizers.scaling import at_paddle_scale, paddle_rate
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.convert.weights.mappings import WeightMapping
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.tensor import Tensor
from explorer.core.tree import is_within, join
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Optimizer, Slot
from explorer.training.optimizers.paddle import PaddleOptimizer
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

# Paddle's RMSProp saves these whether or not it uses them.
_ALWAYS_SAVED = ("momentum", "mean_grad")


class _MappedSlots(NamedTuple):
    """The state of one weight of A, and that of the weights of B which `mapping` makes it from."""

    mapping: WeightMapping
    of_a: Slot
    of_b: list[Slot]


class ConvertedState:
    """The paired buffers of two optimizers."""

    def __init__(self, a: Optimizer, b: Optimizer, crossing: Crossing, conversion: ConvertedWeights) -> None:
        self.optimizers = a, b
        self.pairs: list[TensorPair] = []
        # The tensors that the pairs cover, and those that the other framework does not keep.
        self.covered_in_a: list[PlacedTensor] = []
        self.covered_in_b: list[PlacedTensor] = []
        self._crossing, self._conversion = crossing, conversion
        torch, paddle = crossing.as_torch_and_paddle(a, b)
        assert isinstance(paddle, PaddleOptimizer)
        self._torch, self._paddle = torch, paddle
        self._paddle_names = _paddle_buffer_names(torch, paddle)

    @property
    def is_of_one_kind(self) -> bool:
        """Optimizers that have no state yet pass for any kind."""
        return bool(self._paddle_names) or not any(
            slot.state for one in self.optimizers for slot in one.slots
        )

    def pair_buffers(self, slots: _MappedSlots) -> None:
        torch_slot, _ = self._crossing.as_torch_and_paddle(slots.of_a, slots.of_b[0])
        # These are left to show as added or removed.
        unpaired = set()
        for torch_name, paddle_name in self._paddle_names.items():
            if pair := self._pair_buffer(slots, torch_slot, torch_name, paddle_name):
                self.pairs.append(pair)
            elif torch_name in torch_slot.state or paddle_name not in _ALWAYS_SAVED:
                unpaired |= {torch_name, paddle_name}
        self.covered_in_a += _buffers([slots.of_a], unpaired)
        self.covered_in_b += _buffers(slots.of_b, unpaired)

    def _pair_buffer(
        self, slots: _MappedSlots, torch_slot: Slot, torch_name: str, paddle_name: str
    ) -> TensorPair | None:
        name_a, name_b = self._crossing.as_a_and_b(torch_name, paddle_name)
        a = slots.of_a.state.get(name_a)
        parts = [part for slot in slots.of_b if isinstance(part := slot.state.get(name_b), Tensor)]
        weights = [self._conversion.source.tensors[key] for key in slots.mapping.sources]
        if not isinstance(a, Tensor) or [part.shape for part in parts] != [one.shape for one in weights]:
            return None
        of_torch, of_paddle = self._crossing.as_torch_and_paddle(a, slots.mapping.make(*parts))
        of_torch = at_paddle_scale(of_torch, paddle_name, self._torch.groups[torch_slot.group])
        a, b = self._crossing.as_a_and_b(of_torch, of_paddle)
        return TensorPair(
            section_of(self.optimizers[0]),
            f"{unwrapped(slots.mapping.target)}.{name_a}",
            "optimizer",
            PlacedTensor(slots.of_a.buffer_path(name_a), a),
            PlacedTensor(slots.of_b[0].buffer_path(name_b), b),
        )

    def cover_master_weights(self, comparison: Comparison) -> None:
        _, checkpoint = self._crossing.as_torch_and_paddle(comparison.a, comparison.b)
        _, covered = self._crossing.as_torch_and_paddle(self.covered_in_a, self.covered_in_b)
        masters = self._paddle.master_weights_path
        covered += (PlacedTensor(path, one) for path, one in checkpoint.tensors if is_within(path, masters))

    def rate_changes(self) -> Iterator[ValueChange]:
        group, last_lr = self._torch.base_group, self._paddle.groups[0].lr
        if group and last_lr is not None and paddle_rate(group) != last_lr:
            paths = join(group.path, "lr"), join(self._paddle.schedule_path, "last_lr")
            yield ValueChange(
                *self._crossing.as_a_and_b(*paths), *self._crossing.as_a_and_b(group.lr, last_lr)
            )


def pair_converted_state(
    comparison: Comparison,
    model: StateDict,
    conversion: ConvertedWeights,
    paired: list[tuple[Optimizer, Optimizer]],
) -> ConvertedState | None:
    """`model` is A's. None unless both models have optimizers of one kind, which are not yet `paired`."""
    try:
        a = match_optimizer(comparison.a, model, model)
        b = match_optimizer(comparison.b, conversion.source, conversion.source)
    except Refused:
        comparison.aligned.append(tr("Optimizer state was not matched: the files do not show whose it is."))
        return None
    if not a or not b:
        return None
    crossing = crossing_of_optimizers(a.optimizer, b.optimizer)
    if not crossing or any(a.optimizer is of_a or b.optimizer is of_b for of_a, of_b in paired):
        return None
    state = ConvertedState(a.optimizer, b.optimizer, crossing, conversion)
    if not state.is_of_one_kind:
        comparison.obstacles.append(kinds_differ(a.optimizer, b.optimizer))
        return None
    for slots in _mapped_slots(conversion, a.by_weight, b.by_weight):
        state.pair_buffers(slots)
    state.cover_master_weights(comparison)
    comparison.values += state.rate_changes()
    comparison.aligned.append(
        tr("Optimizer state was matched by parameter; Paddle saves no step counts or settings.")
    )
    if evidence := a.inferred_from or b.inferred_from:
        comparison.aligned.append(tr("Whose state is whose was inferred from {evidence}.", evidence=evidence))
    return state


def _mapped_slots(
    conversion: ConvertedWeights, of_a: dict[str, Slot], of_b: dict[str, Slot]
) -> Iterator[_MappedSlots]:
    """A tied weight has several keys and one slot, so it comes once."""
    of_a = {unwrapped(key): slot for key, slot in of_a.items()}
    seen = set()
    for mapping in conversion.mappings:
        slot = of_a.get(unwrapped(mapping.target))
        if not slot or not mapping.sources or not all(key in of_b for key in mapping.sources):
            continue
        sources = [of_b[key] for key in mapping.sources]
        if (id(slot), id(sources[0])) not in seen:
            seen.add((id(slot), id(sources[0])))
            yield _MappedSlots(mapping, slot, sources)


def _paddle_buffer_names(torch: Optimizer, paddle: Optimizer) -> Mapping[str, str]:
    """Paddle's name for each of torch's buffers. Adam and AdamW save the same ones."""
    kind = "Adam" if torch.kind in ("AdamW", catalog.ADAM_OR_ADAMW) else torch.kind
    for rule in OPTIMIZER_RULES:
        if (rule.torch, rule.paddle) == (kind, paddle.kind):
            return rule.buffers
    return {}


def _buffers(slots: Iterable[Slot], left_out: set[str]) -> Iterator[PlacedTensor]:
    for slot in slots:
        for name, value in slot.state.items():
            if isinstance(value, Tensor) and name not in left_out:
                yield PlacedTensor(slot.buffer_path(name), value)
