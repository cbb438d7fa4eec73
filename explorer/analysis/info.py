"""A checkpoint's contents as plain data: what `explorer.info` returns."""

from collections.abc import Callable, Iterable
from typing import Any

from explorer.analysis.measures.hashing import hashes
from explorer.analysis.summary import summarize
from explorer.core.checkpoint import Checkpoint
from explorer.core.progress import Progress
from explorer.core.tensor import Encoded, Tensor
from explorer.formats.pickles import danger
from explorer.formats.pytorch.rebuild import ENCODED_BUILDERS
from explorer.formats.quantized import quantized
from explorer.training.files.companions import companions
from explorer.training.files.unread import beyond_the_tree
from explorer.training.groups.multipliers import Bases, bases_of
from explorer.training.naming.names import Naming, namings
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.run.counters import counters
from explorer.training.schedulers.discovery import may_drive
from explorer.training.trainers import trainer_of
from explorer.training.values.plain import as_data
from explorer.training.weights.discovery import remarks_on_weights

_Entry = dict[str, Any]
# Reads tensors, and gives a value for each.
_Scan = Callable[[list[Tensor], Progress], Iterable[Any]]


def info(
    checkpoint: Checkpoint,
    progress: Progress,
    *,
    sha256: bool = False,
    stats: bool = False,
    zeros: bool = False,
    layers: bool = False,
) -> _Entry:
    """Each option adds the field of its name, which takes reading the tensors."""
    tensors = _tensors(checkpoint)
    scans = (("sha256", sha256, hashes), ("stats", stats, _statistics), ("zeros", zeros, _zeros))
    _add_scanned(tensors, checkpoint, {field: scan for field, wanted, scan in scans if wanted}, progress)
    optimizers = []
    for optimizer, naming in namings(checkpoint).items():
        entry = _optimizer(checkpoint, optimizer, naming)
        if layers:
            entry["layers"] = _layers(optimizer, naming, progress)
        optimizers.append(entry)
    unread = [*checkpoint.unread, *beyond_the_tree(checkpoint)]
    # Only an optimizer looks for its companion, to name its parameters.
    if optimizers:
        unread += companions(checkpoint).unread
    return {
        "file": str(checkpoint.path),
        "format": checkpoint.format.name,
        "size": checkpoint.size,
        "layout": trainer_of(checkpoint).name,
        "parameters": summarize(checkpoint).parameters,
        **counters(checkpoint),
        "tensors": tensors,
        "optimizers": optimizers,
        "cut_short": checkpoint.cut_short,
        "lost": list(checkpoint.lost),
        "notes": [*danger.warnings(checkpoint.names), *checkpoint.notes, *remarks_on_weights(checkpoint)],
        "side_data": [one.name for one in checkpoint.side_data],
        "unread": [one.as_document() for one in unread],
    }


def _tensors(checkpoint: Checkpoint) -> list[_Entry]:
    entries: list[_Entry] = [
        {"path": path, "dtype": tensor.dtype.name, "shape": list(tensor.shape), "device": tensor.device}
        for path, tensor in checkpoint.tensors
    ]
    schemes = {id(one.codes): one.scheme for one in quantized(checkpoint)}
    # Most files have neither codes nor encoded tensors, and are spared a second pass.
    if schemes or not checkpoint.names.isdisjoint(ENCODED_BUILDERS):
        for entry, (_, tensor) in zip(entries, checkpoint.tensors, strict=True):
            if id(tensor) in schemes:
                entry["form"] = f"codes, {schemes[id(tensor)]}"
            elif isinstance(tensor, Encoded):
                entry["form"] = tensor.form
    return entries


def _add_scanned(
    entries: list[_Entry], checkpoint: Checkpoint, scans: dict[str, _Scan], progress: Progress
) -> None:
    """A tensor that has several paths is read once."""
    if not scans:
        return
    distinct = {tensor.identity: tensor for _, tensor in checkpoint.tensors if tensor.device != "meta"}
    progress.begin(len(scans) * sum(tensor.nbytes for tensor in distinct.values()))
    for field, scan in scans.items():
        results = dict(zip(distinct, scan(list(distinct.values()), progress), strict=True))
        for entry, (_, tensor) in zip(entries, checkpoint.tensors, strict=True):
            entry[field] = results.get(tensor.identity)


# The three functions below import their measures themselves, so that a plain listing does not wait for them.


def _statistics(tensors: list[Tensor], progress: Progress) -> list[_Entry | None]:
    from explorer.analysis.measures.statistics import statistics_of_all

    undefined = dict.fromkeys(("min", "max", "mean", "std"))
    entries: list[_Entry | None] = []
    for found in statistics_of_all(tensors, progress):
        if found is None:
            entries.append(None)
        else:
            entries.append(found._asdict() if found.finite else found._asdict() | undefined)
    return entries


def _zeros(tensors: list[Tensor], progress: Progress) -> Iterable[int | None]:
    from explorer.analysis.measures.counts import zeros_of_all

    return zeros_of_all(tensors, progress)


def _layers(optimizer: Optimizer, naming: Naming, progress: Progress) -> list[_Entry]:
    from explorer.analysis.measures.updates import parameter_norms

    return [
        {**norms._asdict(), "relative_update": norms.relative_update}
        for norms in parameter_norms(optimizer, naming, progress)
    ]


def _optimizer(checkpoint: Checkpoint, optimizer: Optimizer, naming: Naming) -> _Entry:
    bases = bases_of(checkpoint, optimizer)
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
        "groups": [_group(optimizer, group, naming, bases) for group in optimizer.groups],
    }


def _group(optimizer: Optimizer, group: Group, naming: Naming, bases: Bases) -> _Entry:
    positions = optimizer.members[group.number]
    names = [naming.names[position] for position in positions]
    slots = [optimizer.slots[position] for position in positions]
    return {
        "name": group.name,
        "lr": group.lr,
        "weight_decay": group.weight_decay,
        "lr_mult": bases.lr_mult(group),
        "decay_mult": bases.decay_mult(group),
        "params": [name.text if name else None for name in names],
        "certainty": [name.certainty if name else "open" for name in names],
        "steps": [slot.step for slot in slots],
        "without_state": sum(not slot.state for slot in slots),
        "settings": {key: as_data(value) for key, value in group.settings.items()},
    }
