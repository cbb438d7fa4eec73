"""Checks of what makes a sound file awkward, or unsafe, to load elsewhere."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from explorer.analysis.health.findings import CLEAN_WEIGHTS, ON_CPU, Finding
from explorer.analysis.summary import summarize
from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.objects import Global, Record
from explorer.core.tensor import Storage, StoredTensor
from explorer.formats.pickles import danger
from explorer.formats.pytorch.safe_globals import is_accepted
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.wrappers import unwrapped

# A smaller storage is not worth a note, however little of it is used.
_NOTABLE_STORAGE_BYTES = 64 << 10
_MAX_REJECTED_LISTED = 20


def wrapped_keys(checkpoint: Checkpoint) -> Iterator[Finding]:
    wrappers = summarize(checkpoint).wrappers
    if not wrappers:
        return
    models = state_dicts(checkpoint)
    path = next(model.path_of(key) for model in models for key in model.entries if unwrapped(key) != key)
    message = tr(
        "Keys carry the {wrappers} prefix, so a bare model will not load them.",
        wrappers=tr(" and ").join(wrappers),
    )
    yield Finding("note", path, message, CLEAN_WEIGHTS)


def device_tags(checkpoint: Checkpoint) -> Iterator[Finding]:
    devices = summarize(checkpoint).accelerators
    if not devices:
        return
    path = next((path for path, tensor in checkpoint.tensors if tensor.device in devices), "")
    message = tr(
        "Tensors are tagged {devices}. Without that device, torch.load needs map_location.",
        devices=text.some(devices),
    )
    yield Finding("note", path, message, ON_CPU)


def wasted_storage(checkpoint: Checkpoint) -> Iterator[Finding]:
    first_paths: dict[Storage, str] = {}
    view_bytes: dict[Storage, dict[Hashable, int]] = defaultdict(dict)
    for path, tensor in checkpoint.tensors:
        if isinstance(tensor, StoredTensor) and tensor.storage.nbytes > _NOTABLE_STORAGE_BYTES:
            first_paths.setdefault(tensor.storage, path)
            view_bytes[tensor.storage].setdefault(tensor.identity, tensor.nbytes)
    for storage, path in first_paths.items():
        used = sum(view_bytes[storage].values())
        if storage.nbytes > 2 * used:
            message = tr(
                "A view of {used} brings its whole storage of {stored} into the file.",
                used=text.size(used),
                stored=text.size(storage.nbytes),
            )
            yield Finding("note", path, message, CLEAN_WEIGHTS)


def pickled_code(checkpoint: Checkpoint) -> Iterator[Finding]:
    dangerous = danger.dangerous(checkpoint.names)
    rejected = sorted(name for name in checkpoint.names if not is_accepted(name) and name not in dangerous)
    paths = _paths_of_names(checkpoint) if dangerous or rejected else {}
    for names in danger.grouped(dangerous):
        yield Finding("warning", paths.get(names[0], ""), danger.warning(text.some(names, 3)), CLEAN_WEIGHTS)
    if rejected and checkpoint.format.framework == "torch":
        path = next((paths[name] for name in rejected if name in paths), "")
        message = tr(
            "torch.load rejects this file with its default weights_only=True, because of {names}.",
            names=text.some(rejected, _MAX_REJECTED_LISTED),
        )
        yield Finding("note", path, message, CLEAN_WEIGHTS)


def _paths_of_names(checkpoint: Checkpoint) -> dict[str, str]:
    """Where each pickled class or function first occurs in the tree."""
    paths: dict[str, str] = {}
    pending, seen = [("", checkpoint.root)], set()
    while pending:
        path, value = pending.pop()
        if type(value) is Record:
            paths.setdefault(value.class_name, path)
        elif type(value) is Global:
            paths.setdefault(value.qualified, path)
        if id(value) not in seen:
            seen.add(id(value))
            below = [
                (tree.join(path, name), child)
                for name, child in tree.named_children(value)
                if type(child) in tree.CONTAINERS or type(child) is Global
            ]
            pending += reversed(below)
    return paths
