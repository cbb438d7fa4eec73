"""A checkpoint's contents as plain data: what `ckpt info --json` prints and `explorer.info` returns."""

from collections.abc import Hashable
from typing import Any

from explorer.analysis.measures.hashing import hashes
from explorer.analysis.summary import summarize
from explorer.core.checkpoint import Checkpoint
from explorer.core.progress import Progress
from explorer.core.tensor import Encoded, Tensor
from explorer.formats.pickles import danger
from explorer.formats.pytorch.rebuild import ENCODED_BUILDERS
from explorer.formats.quantized import quantized
from explorer.training.companions import companions
from explorer.training.counters import counters
from explorer.training.coverage import beyond_the_tree
from explorer.training.groups.multipliers import bases_of
from explorer.training.naming.names import Naming, namings
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import Optimizer
from explorer.training.schedulers.finding import may_drive
from explorer.training.trainers import trainer_of
from explorer.training.typed import as_data
from explorer.training.weights.finding import remarks_on_weights


def info(checkpoint: Checkpoint, extras: list[str], layers: bool, progress: Progress) -> dict[str, Any]:
    """`extras` are the fields that take reading a tensor: sha256, stats and zeros."""
    tensors: list[dict[str, Any]] = [
        {"path": path, "dtype": tensor.dtype.name, "shape": list(tensor.shape), "device": tensor.device}
        for path, tensor in checkpoint.tensors
    ]
    if not checkpoint.names.isdisjoint(ENCODED_BUILDERS):
        for entry, (_, tensor) in zip(tensors, checkpoint.tensors, strict=True):
            entry |= {"form": tensor.form} if isinstance(tensor, Encoded) else {}
    if coded := {id(one.codes): f"codes, {one.scheme}" for one in quantized(checkpoint)}:
        for entry, (_, tensor) in zip(tensors, checkpoint.tensors, strict=True):
            entry |= {"form": coded[id(tensor)]} if id(tensor) in coded else {}
    if extras:
        distinct = {tensor.identity: tensor for _, tensor in checkpoint.tensors if tensor.device != "meta"}
        progress.begin(len(extras) * sum(tensor.nbytes for tensor in distinct.values()))
        for field in extras:
            compute = {"sha256": hashes, "stats": _statistics, "zeros": _zeros}[field]
            results: dict[Hashable, Any] = dict(
                zip(distinct, compute(list(distinct.values()), progress), strict=True)
            )
            for entry, (_, tensor) in zip(tensors, checkpoint.tensors, strict=True):
                entry[field] = results.get(tensor.identity)
    found = namings(checkpoint)
    described = [_optimizer(checkpoint, optimizer, naming) for optimizer, naming in found.items()]
    if layers:
        from explorer.analysis.measures.updates import parameter_norms

        for entry, (optimizer, naming) in zip(described, found.items(), strict=True):
            rows = parameter_norms(optimizer, naming, progress)
            entry["layers"] = [{**row._asdict(), "relative_update": row.relative_update} for row in rows]
    unread = [
        *checkpoint.unread,
        *beyond_the_tree(checkpoint),
        *(companions(checkpoint).unread if found else ()),
    ]
    return {
        "file": str(checkpoint.path),
        "format": checkpoint.format.name,
        "size": checkpoint.size,
        "layout": trainer_of(checkpoint).name,
        "parameters": summarize(checkpoint).parameters,
        **counters(checkpoint),
        "tensors": tensors,
        "optimizers": described,
        "cut_short": checkpoint.cut_short,
        "lost": list(checkpoint.lost),
        "notes": [*danger.warnings(checkpoint.names), *checkpoint.notes, *remarks_on_weights(checkpoint)],
        "side_data": [one.name for one in checkpoint.side_data],
        "unread": [one.as_document() for one in unread],
    }


def _statistics(tensors: list[Tensor], progress: Progress) -> list[Any]:
    from explorer.analysis.measures.statistics import statistics_of_all

    undefined = dict.fromkeys(("min", "max", "mean", "std"))
    return [
        None if found is None else {**found._asdict(), **({} if found.finite else undefined)}
        for found in statistics_of_all(tensors, progress)
    ]


def _zeros(tensors: list[Tensor], progress: Progress) -> list[Any]:
    from explorer.analysis.measures.counts import zeros_of_all

    return list(zeros_of_all(tensors, progress))


def _optimizer(checkpoint: Checkpoint, optimizer: Optimizer, naming: Naming) -> dict[str, Any]:
    bases, groups = bases_of(checkpoint, optimizer), []
    for group, members in zip(optimizer.groups, optimizer.members, strict=True):
        names = [naming.names[position] for position in members]
        settings = {key: as_data(value) for key, value in group.settings.items()}
        groups.append(
            {
                "name": group.name,
                "lr": group.lr,
                "weight_decay": group.weight_decay,
                "lr_mult": bases.lr_mult(group),
                "decay_mult": bases.decay_mult(group),
                "params": [name.text if name else None for name in names],
                "certainty": [name.certainty if name else "open" for name in names],
                "steps": [optimizer.slots[position].step for position in members],
                "without_state": sum(not optimizer.slots[position].state for position in members),
                "settings": settings,
            }
        )
    return {
        "path": optimizer.path,
        "kind": optimizer.kind,
        "framework": optimizer.framework,
        "base_lr": bases.lr,
        "base_weight_decay": bases.decay,
        "base_lr_from": bases.rates.source,
        "buffers": {
            str(name): optimizer.buffer_meaning(name) for slot in optimizer.slots for name in slot.state
        },
        "meanings": {key: catalog.meaning(key) for group in optimizer.groups[:1] for key in group.settings},
        "names_from": naming.evidence,
        "schedulers": [{"path": one.path, "kind": one.kind} for one in may_drive(checkpoint, optimizer)],
        "groups": groups,
    }
