"""Lines up a torch checkpoint with a Paddle one, by reading B as a conversion would."""

from collections.abc import Iterator
from typing import NamedTuple

from explorer.analysis.diff.optimizers import kinds_in_words
from explorer.analysis.diff.pairs import Comparison, Pair, Placed, ValueChange
from explorer.convert.optimizers.pairs import PAIRS, at_paddle_scale, paddle_rate
from explorer.convert.optimizers.slots import training_of
from explorer.convert.weights.conversion import Conversion, convert
from explorer.convert.weights.hints import Hints
from explorer.convert.weights.layout import guess_layout
from explorer.convert.weights.model import Origin, Side
from explorer.convert.weights.moves import Move
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.tensor import Tensor
from explorer.core.tree import is_within, join
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import MASTER_WEIGHTS, PADDLE_SCHEDULER, Optimizer, Slot
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

# Paddle's RMSProp saves these whether or not it uses them.
_ALWAYS_SAVED = ("momentum", "mean_grad")


def in_layout_of(comparison: Comparison, a: StateDict, b: StateDict) -> Conversion | None:
    """B's weights under the names and in the layout of A's framework, if that is another."""
    ours, theirs = (
        side.format.framework or (guess_layout(model) or (None,))[0]
        for side, model in ((comparison.a, a), (comparison.b, b))
    )
    if not ours or not theirs or ours == theirs:
        return None
    try:
        source = Side(b, theirs == "paddle", Origin(b, {}, comparison.b.classes))
        target = Side(a, ours == "paddle", Origin(a, {}, comparison.a.classes))
        done = convert(source, ours == "paddle", target, Hints.read(comparison.b.metadata_at(b.path)), {})
    except Refused:
        return None
    comparison.aligned.append(
        f"B's weights were read in {ours}'s layout and names, leaving out what only one framework keeps."
    )
    if undecided := list(
        {move.module.name: None for move in done.moves if move.decision.certainty == "open"}
    ):
        comparison.aligned.append(
            f"The files do not show what kind of layer these are, so they were compared as they lie, though "
            f"a Linear would have to be transposed: {text.some(undecided)}."
        )
    comparison.obstacles.append(f"A is laid out for {ours} and B for {theirs}: convert it first.")
    return done


class MatchedState(NamedTuple):
    optimizers: tuple[Optimizer, Optimizer]
    pairs: list[Pair]
    # For each side, the tensors that the pairs cover, and those that the other framework does not have.
    settled: tuple[list[Placed], list[Placed]]


def pair_state_across(
    comparison: Comparison, a: StateDict, conversion: Conversion, paired: list[tuple[Optimizer, Optimizer]]
) -> MatchedState | None:
    """Buffers follow their weights. None unless both models have optimizers of one kind, not yet `paired`."""
    b = conversion.source
    try:
        found_a, found_b = training_of(comparison.a, a, a), training_of(comparison.b, b, b)
    except Refused:
        comparison.aligned.append("Optimizer state was not matched: the files do not show whose it is.")
        return None
    if not found_a or not found_b:
        return None
    ours, theirs = found_a.optimizer, found_b.optimizer
    if ours.framework == theirs.framework or any(ours is x or theirs is y for x, y in paired):
        return None
    slots, their_slots = {unwrapped(key): slot for key, slot in found_a.slots.items()}, found_b.slots
    torch, paddle = (ours, theirs) if ours.framework == "torch" else (theirs, ours)
    buffers = _shared_buffers(torch, paddle)
    if not buffers and any(slot.state for one in (ours, theirs) for slot in one.slots):
        comparison.obstacles.append(kinds_in_words(ours, theirs))
        return None

    matched, done = MatchedState((ours, theirs), [], ([], [])), set()
    for move in conversion.moves:
        slot = slots.get(unwrapped(move.target))
        others = [their_slots[key] for key in move.sources if key in their_slots]
        if slot and others and len(others) == len(move.sources) and (id(slot), id(others[0])) not in done:
            done.add((id(slot), id(others[0])))
            _pair_buffers(matched, buffers, move, conversion, slot, others)
    holder = comparison.a if paddle is ours else comparison.b
    masters = join(paddle.path, MASTER_WEIGHTS)
    matched.settled[paddle is theirs].extend(
        Placed(path, tensor) for path, tensor in holder.tensors if is_within(path, masters)
    )
    comparison.values += _rate_change(torch, paddle, ours)
    comparison.aligned.append(
        "Optimizer state was matched by parameter; Paddle saves no step counts or settings."
    )
    if inferred := found_a.inferred or found_b.inferred:
        comparison.aligned.append(f"Whose state is whose was inferred from {inferred}.")
    return matched


def _shared_buffers(torch: Optimizer, paddle: Optimizer) -> dict[str, str]:
    """Paddle's name for each of torch's buffers. Adam and AdamW save the same ones."""
    kind = "Adam" if torch.kind in ("AdamW", catalog.ADAM_OR_ADAMW) else torch.kind
    return next((dict(one.buffers) for one in PAIRS if (one.torch, one.paddle) == (kind, paddle.kind)), {})


def _pair_buffers(
    matched: MatchedState,
    buffers: dict[str, str],
    move: Move,
    conversion: Conversion,
    slot: Slot,
    others: list[Slot],
) -> None:
    ours, theirs = matched.optimizers
    shapes = [conversion.source.tensors[key].shape for key in move.sources]
    unpaired = set()
    for torch_name, paddle_name in buffers.items():
        name, their_name = (torch_name, paddle_name)[:: 1 if ours.framework == "torch" else -1]
        x, parts = slot.state.get(name), [other.state.get(their_name) for other in others]
        pieces = [part for part in parts if isinstance(part, Tensor)]
        if not isinstance(x, Tensor) or [piece.shape for piece in pieces] != shapes:
            in_torch = torch_name in (slot if ours.framework == "torch" else others[0]).state
            unpaired |= {name, their_name} if in_torch or paddle_name not in _ALWAYS_SAVED else set()
            continue
        y = move.make(*pieces)
        if ours.framework == "torch":
            x = at_paddle_scale(x, paddle_name, ours.groups[slot.group])
        else:
            y = at_paddle_scale(y, paddle_name, theirs.groups[others[0].group])
        placed = Placed(slot.buffer_path(name), x), Placed(others[0].buffer_path(their_name), y)
        matched.pairs.append(
            Pair(ours.path or "optimizer", f"{unwrapped(move.target)}.{name}", "optimizer", *placed)
        )
    for settled, own in zip(matched.settled, ([slot], others), strict=True):
        settled += (
            Placed(one.buffer_path(name), value)
            for one in own
            for name, value in one.state.items()
            if isinstance(value, Tensor) and name not in unpaired
        )


def _rate_change(torch: Optimizer, paddle: Optimizer, first: Optimizer) -> Iterator[ValueChange]:
    group, scheduled = torch.base_group, paddle.groups[0].lr
    if group and scheduled is not None and paddle_rate(group) != scheduled:
        sides = [
            (join(group.path, "lr"), group.lr),
            (join(paddle.path, f"{PADDLE_SCHEDULER}/last_lr"), scheduled),
        ]
        (a, old), (b, new) = sides if first is torch else sides[::-1]
        yield ValueChange(a, b, old, new)
