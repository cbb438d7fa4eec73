"""The tensors that an overview is of, with their map."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from explorer.analysis.model_map.cells import ModelMap
from explorer.analysis.model_map.layout import lay_out
from explorer.analysis.summary import own_bytes
from explorer.core.checkpoint import Checkpoint
from explorer.core.dequantized import Dequantized
from explorer.core.messages import joined, tr
from explorer.core.progress import checking
from explorer.core.speed import paused_gc
from explorer.core.tensor import Tensor
from explorer.training.naming.by_shapes import keeps_order
from explorer.training.naming.names import buffer_owners
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.kinds import KIND_LABELS, weight_kinds
from explorer.training.weights.state_dict import StateDict

# The tree leads to any others.
_MAX_SETS = 6


@dataclass(frozen=True, eq=False)
class Mapped:
    checkpoint: Checkpoint
    # Both go by the names on the map.
    tensors: dict[str, Tensor]
    paths: dict[str, str]
    map: ModelMap
    parameters: int
    # By the map's parts. A tied tensor counts once.
    nbytes: Counter[str]


def weight_sets(checkpoint: Checkpoint) -> dict[str, str]:
    """The title of each by its path. The first is the one that a user most likely came for."""
    kinds = weight_kinds(checkpoint)
    models = sorted(
        state_dicts(checkpoint),
        key=lambda model: (kinds.get(model.path) == "averaged" or model.is_average, -model.parameter_count),
    )
    paths = [model.path for model in models[:_MAX_SETS]]
    if len({kinds.get(path) for path in paths} - {None}) == len(paths):
        return {path: KIND_LABELS[kinds[path]] for path in paths}
    # A pipeline's models have files of one name, each in its own folder.
    names = [path.partition("/")[0] for path in paths]
    return {
        path: joined(" · ", [name or tr("(root)"), KIND_LABELS[kinds[path]] if path in kinds else ""])
        for path, name in zip(paths, names if len(set(names)) == len(paths) else paths, strict=True)
    }


def of_weights(checkpoint: Checkpoint, path: str | None) -> Mapped:
    """One set of weights. With no `path`, every tensor."""
    for model in state_dicts(checkpoint):
        if model.path == path:
            return _of_model(checkpoint, model, model.tensors)
    return _of_loose(checkpoint, dict(checkpoint.tensors))


def of_paths(checkpoint: Checkpoint, paths: Iterable[str]) -> Mapped:
    wanted = set(paths)
    for model in state_dicts(checkpoint):
        own = {key: tensor for key, tensor in model.tensors.items() if model.path_of(key) in wanted}
        if 2 * len(own) > len(wanted):
            return _of_model(checkpoint, model, own)
    return _of_loose(checkpoint, {path: tensor for path, tensor in checkpoint.tensors if path in wanted})


def _of_model(checkpoint: Checkpoint, model: StateDict, tensors: dict[str, Tensor]) -> Mapped:
    if not keeps_order(model):
        tensors = {key: tensors[key] for key in sorted(tensors)}
    return _mapped(checkpoint, tensors, {key: model.path_of(key) for key in checking(tensors)})


def _of_loose(checkpoint: Checkpoint, by_path: dict[str, Tensor]) -> Mapped:
    """An optimizer's buffer goes where its weight would."""
    owners = buffer_owners(checkpoint)
    paths: dict[str, str] = {}
    for path in by_path:
        name = f"{owners[path]}.{path.rpartition('/')[2]}" if path in owners else path
        paths[path if name in paths else name] = path
    return _mapped(checkpoint, {name: by_path[path] for name, path in paths.items()}, paths)


def _mapped(checkpoint: Checkpoint, tensors: dict[str, Tensor], paths: dict[str, str]) -> Mapped:
    with paused_gc():
        model_map = lay_out({name: tensor.shape for name, tensor in checking(tensors.items())})
        distinct = {tensor.identity: name for name, tensor in checking(reversed(tensors.items()))}
        counts = (pair for model in state_dicts(checkpoint) for pair in model.parameter_counts())
        parameters = sum(count for tensor, count in checking(counts) if tensor.identity in distinct)
        sizes = {name: _room_of(tensors[name]) for name in checking(distinct.values())}
        return Mapped(checkpoint, tensors, paths, model_map, parameters, _by_part(model_map, sizes))


def _room_of(tensor: Tensor) -> int:
    return own_bytes(tensor) if isinstance(tensor, Dequantized) else tensor.nbytes


def _by_part(model_map: ModelMap, sizes: dict[str, int]) -> Counter[str]:
    """Where all lies in one part, as in an adapter, the rows say more."""
    parts = {cell: cell.part for cell in model_map.cells}
    if len(set(parts.values())) == 1:
        parts |= {cell: panel.rows[cell.row] for panel in model_map.panels for cell in panel.cells}
    nbytes: Counter[str] = Counter()
    for cell, part in parts.items():
        nbytes[part] += sum(sizes.get(key, 0) for key in cell.keys)
    return nbytes
