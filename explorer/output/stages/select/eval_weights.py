"""Gives the weights of a schedule-free run as `optimizer.eval()` would leave them."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

from explorer.core import tree
from explorer.core.derived import Derived
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.shapes import Array, Box
from explorer.core.tensor import Tensor
from explorer.formats.values import number
from explorer.output.stages.state import ExportState
from explorer.training.naming.names import namings
from explorer.training.naming.results import INFERRED_NOTE, Naming
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.optimizers.discovery import optimizers


class _Averaged(Derived):
    """Training keeps the weight part of the way from the average to z. This goes back along that line."""

    __slots__ = ("_share",)

    def __init__(self, weight: Tensor, z: Tensor, momentum: float) -> None:
        super().__init__("average", [weight, z])
        self.traits = weight.traits._replace(origin=None, rebuilt_on=None)
        self._share = 1 - 1 / momentum

    def read(self, box: Box) -> Array:
        import numpy as np

        working: Any = np.float64 if self.dtype.size == 8 else np.float32
        with np.errstate(all="ignore"):
            weight, z = (one.read(box).astype(working, copy=False) for one in self.inputs)
            # torch.lerp rounds the product and the sum as one.
            values = (z - weight).astype(np.float64) * float(working(self._share)) + weight
            return np.asarray(values).astype(working).astype(self.dtype.numpy(), copy=False)


def take_eval_weights(export: ExportState) -> ExportState:
    if not export.options.eval_weights:
        return export
    checkpoint = export.checkpoint
    found = [one for one in optimizers(checkpoint) if one.kind == catalog.SCHEDULE_FREE]
    if not found:
        raise Refused(
            tr(
                "{option} needs the state of a schedule-free optimizer, and {name} holds none. If that is in "
                "another file, give their folder.",
                option=Remedy("eval_weights", True),
                name=checkpoint.name,
            )
        )
    averaged: dict[Hashable, Tensor] = {}
    for optimizer in found:
        naming = namings(checkpoint)[optimizer]
        own = dict(_averages(optimizer, naming))
        if own and naming.is_inferred:
            export = export.with_notes(INFERRED_NOTE)
        averaged |= own
    if not averaged:
        return export.with_notes(tr("The saved weights are those to evaluate already."))
    if not averaged.keys() <= {tensor.identity for _, tensor in checkpoint.tensors}:
        raise Refused(tr("The weights are not in {name}. Give its folder.", name=checkpoint.name))
    root = tree.clone(
        checkpoint.root, lambda one: averaged.get(one.identity) if isinstance(one, Tensor) else None
    )
    evaluated = checkpoint.with_root(root)
    # So a run that resumes from the output finds its way back to the weights that it trains.
    for group in (group for one in optimizers(evaluated) for group in one.groups):
        if group.fields.get("train_mode") is True:
            group.fields["train_mode"] = False
    return replace(export, checkpoint=evaluated).with_notes(
        tr("The weights are as optimizer.eval() leaves them. BatchNorm's statistics are those of training.")
    )


def _averages(optimizer: Optimizer, naming: Naming) -> Iterator[tuple[Hashable, Tensor]]:
    """By the identity of the weight that each replaces."""
    for slot, name in zip(optimizer.slots, naming.names, strict=True):
        group, z = optimizer.groups[slot.group], slot.state.get("z")
        if not isinstance(z, Tensor) or not _is_in_train_mode(group):
            continue
        weight = name.weight.tensor if name and name.weight and not naming.twins else None
        if weight is None or weight.shape != z.shape or weight.dtype.kind != "float":
            raise Refused(
                tr(
                    "The file does not settle which weight {path} belongs to. Load the checkpoint and call "
                    "optimizer.eval().",
                    path=slot.buffer_path("z"),
                )
            )
        yield weight.identity, _Averaged(weight, z, _momentum(group))


def _is_in_train_mode(group: Group) -> bool:
    """The variants that take a closure have no modes, and save the average."""
    if "weight_lr_power" not in group.fields:
        raise Refused(
            tr("ScheduleFreeWrapper saves neither its mode nor its momentum. Load it and call its eval().")
        )
    return group.fields.get("train_mode") is True


def _momentum(group: Group) -> float:
    betas = group.fields.get("betas")
    momentum = number(betas[0] if isinstance(betas, tuple | list) and betas else group.fields.get("momentum"))
    if momentum is None or not 0 < momentum <= 1:
        raise Refused(tr("Group {number} has no momentum between 0 and 1.", number=group.number))
    return momentum
