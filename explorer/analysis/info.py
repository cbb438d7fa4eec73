"""A checkpoint's contents as plain data: what `explorer.info` returns."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from explorer.analysis.measures.hashing import hashes
from explorer.analysis.summary import summarize
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.dequantized import Dequantized
from explorer.core.progress import Progress
from explorer.core.tensor import Encoded, StoredTensor, Tensor
from explorer.formats.pickles import danger
from explorer.formats.quantized import quantized
from explorer.training.files.unread import beyond_the_tree
from explorer.training.optimizers.discovery import optimizers
from explorer.training.run.counters import counters
from explorer.training.run.settings import Settings, shown_settings
from explorer.training.trainers import trainer_of
from explorer.training.weights.discovery import may_hold_adapter, remarks_on_weights, state_dicts
from explorer.training.weights.kinds import weight_kinds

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
    settings = shown_settings(checkpoint)
    described, unread = [], [*_unread_files(checkpoint, settings), *beyond_the_tree(checkpoint)]
    if optimizers(checkpoint):
        # Imported here, so that a listing of bare weights does not wait for them.
        from explorer.analysis.optimizer_info import optimizers_info
        from explorer.training.files.companions import companions

        described = optimizers_info(checkpoint, progress, layers)
        # An optimizer looks for its companion, to name its parameters.
        unread += companions(checkpoint).unread
    return {
        "file": str(checkpoint.path),
        "format": checkpoint.format.name,
        "size": checkpoint.size,
        "layout": trainer_of(checkpoint).name,
        "parameters": summarize(checkpoint).parameters,
        **counters(checkpoint),
        "metrics": trainer_of(checkpoint).metrics,
        "tensors": tensors,
        "weights": _sets_of_weights(checkpoint),
        "adapter": _adapter(checkpoint, progress, stats or layers),
        "optimizers": described,
        "settings": {one.name: one.values for one in settings if not one.problem},
        "cut_short": checkpoint.cut_short,
        "lost": list(checkpoint.lost),
        "notes": [
            *danger.warnings(checkpoint.names),
            *(warning for one in settings for warning in danger.warnings(one.names, one.name)),
            *checkpoint.notes,
            *(one.reason for one in checkpoint.disagreements),
            *remarks_on_weights(checkpoint),
        ],
        "side_data": [one.name for one in checkpoint.side_data],
        "unread": [one.as_document() for one in unread],
    }


def _unread_files(checkpoint: Checkpoint, settings: list[Settings]) -> list[Unread]:
    """The settings cover their own files, unless those are damaged."""
    covered = {one.name for one in settings}
    damaged = [Unread(one.name, one.problem) for one in settings if one.problem]
    return [*(one for one in checkpoint.unread if one.name not in covered), *damaged]


def _sets_of_weights(checkpoint: Checkpoint) -> list[_Entry]:
    kinds = weight_kinds(checkpoint)
    return [
        {"path": model.path, "kind": kinds.get(model.path), "tensors": len(model.tensors)}
        for model in state_dicts(checkpoint)
    ]


def _adapter(checkpoint: Checkpoint, progress: Progress, may_fetch: bool) -> _Entry | None:
    """Measuring its changes takes all its values, which a plain listing does not download."""
    if not may_hold_adapter(checkpoint):
        return None
    from explorer.analysis.adapter_info import adapter_info
    from explorer.training.adapters.discovery import adapter_in

    adapter, measures = adapter_in(checkpoint), may_fetch or isinstance(checkpoint.path, Path)
    return adapter_info(adapter, progress, measures) if adapter else None


def _tensors(checkpoint: Checkpoint) -> list[_Entry]:
    entries: list[_Entry] = [
        {"path": path, "dtype": tensor.dtype.name, "shape": list(tensor.shape), "device": tensor.device}
        for path, tensor in checkpoint.tensors
    ]
    schemes = {id(one.codes): one.scheme for one in quantized(checkpoint)}
    # Most files have only stored tensors, and are spared a second pass.
    if schemes or {type(tensor) for _, tensor in checkpoint.tensors} != {StoredTensor}:
        owners = {
            id(scale): path
            for path, one in checkpoint.tensors
            if isinstance(one, Dequantized)
            for scale in one.scales
        }
        for entry, (_, tensor) in zip(entries, checkpoint.tensors, strict=True):
            if isinstance(tensor, Dequantized):
                entry |= {
                    "form": tensor.form,
                    "stored_dtype": tensor.codes.dtype.name,
                    "stored_shape": list(tensor.codes.shape),
                }
            elif id(tensor) in owners:
                entry["scales_of"] = owners[id(tensor)]
            elif id(tensor) in schemes:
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


# The functions below import their measures themselves, so that a plain listing does not wait for them.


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
