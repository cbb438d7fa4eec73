"""The settings that people most often want, and how far an optimizer has them already."""

import re
from typing import NamedTuple

from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr, tr_count
from explorer.edits.depths import ParameterDepths
from explorer.edits.edited import Edited
from explorer.edits.selection import matching_slots
from explorer.training.naming.names import namings
from explorer.training.optimizers.base import Optimizer
from explorer.training.selecting.selectors import EVERYTHING, KindIsOpen, MatchesNothing, parts_of

NORMS_AND_BIASES = "@norm,@bias"
# The modules that another lies in.
_OUTER_MODULES = re.compile(r".*\.(?=\D)")


class Choice(NamedTuple):
    # What it would act on, or why it cannot be made.
    detail: str
    # None if it cannot be made.
    selector: str | None = None
    # Its multiplier at present, if it is in force.
    value: float | None = None


class Choices(NamedTuple):
    no_decay: Choice
    backbone: Choice
    layer_decay: Choice


def ready_choices(edited: Edited, optimizer: Optimizer) -> Choices:
    naming = namings(edited.checkpoint)[optimizer]
    if not any(naming.names) and not naming.candidates:
        unnamed = Choice(tr("Needs the parameters' names"))
        return Choices(unnamed, unnamed, unnamed)
    depths, factors = ParameterDepths(optimizer, naming), edited.bases(optimizer).rates.factors
    rates = [factors[slot.group] for slot in optimizer.slots]
    decay = depths.decay_in(rates)
    if decay < 1:
        rates = [
            rate and rate / decay ** (depth or 0) for rate, depth in zip(rates, depths.by_slot, strict=True)
        ]
    return Choices(
        _no_decay(edited, optimizer), _backbone(edited, optimizer, depths, rates), _layer_decay(depths, decay)
    )


def _no_decay(edited: Edited, optimizer: Optimizer) -> Choice:
    try:
        positions = matching_slots(optimizer, namings(edited.checkpoint)[optimizer], NORMS_AND_BIASES)
    except MatchesNothing:
        return Choice(tr("No norm or bias is trained"))
    except KindIsOpen:
        # The edit asks.
        return Choice("", NORMS_AND_BIASES)
    except CheckpointError as error:
        return Choice(str(error))
    if optimizer.saves_groups and not any(group.weight_decay for group in optimizer.groups):
        return Choice(tr("No parameter has weight decay"))
    is_off = all(optimizer.groups[optimizer.slots[at].group].weight_decay == 0 for at in positions)
    if is_off:
        detail = tr_count("Off for {count:,} tensor", "Off for {count:,} tensors", len(positions))
        return Choice(detail, NORMS_AND_BIASES, 0)
    return Choice(tr_count("{count:,} tensor", "{count:,} tensors", len(positions)), NORMS_AND_BIASES)


def _backbone(
    edited: Edited, optimizer: Optimizer, depths: ParameterDepths, rates: list[float | None]
) -> Choice:
    selector = depths.backbone(edited.checkpoint)
    if selector is None or (selector == EVERYTHING and None in depths.by_slot):
        return Choice(tr("The file does not show which layers are the head"))
    try:
        positions = matching_slots(optimizer, namings(edited.checkpoint)[optimizer], selector)
    except CheckpointError as error:
        return Choice(str(error))
    parts = parts_of(selector)
    modules = text.some([_OUTER_MODULES.sub("", part.word.removesuffix(".*")) for part in parts], 3)
    if len(positions) == len(rates):
        detail = tr("Every tensor: no head is trained")
    elif parts[0].is_excluded:
        detail = tr("Head: {modules}", modules=modules)
    else:
        detail = tr("Everything in {modules}", modules=modules)
    own = {1 if rates[at] is None else float(f"{rates[at]:.6g}") for at in positions}
    return Choice(detail, selector, own.pop() if len(own) == 1 and own != {1} else None)


def _layer_decay(depths: ParameterDepths, decay: float) -> Choice:
    try:
        depths.required()
    except CheckpointError as error:
        return Choice(str(error))
    detail = tr_count(
        "{count:,} block; the last keeps its lr",
        "{count:,} blocks; the last keeps its lr",
        len(depths.blocks),
    )
    return Choice(detail, EVERYTHING, decay if decay < 1 else None)
