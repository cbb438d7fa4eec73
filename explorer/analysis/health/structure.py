"""Checks that need only the index."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from explorer.analysis.health.findings import CLEAN_WEIGHTS, GO_BACK, ON_CPU, SALVAGE, Finding, fix_for_state
from explorer.analysis.summary import summarize
from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.objects import Global, Record
from explorer.core.tensor import Storage, StoredTensor, Tensor
from explorer.formats.pickles import danger
from explorer.formats.pytorch.safe_globals import is_accepted
from explorer.training.naming.names import Naming, Weight, namings
from explorer.training.naming.relations import Relation
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import Optimizer, Slot
from explorer.training.ranks import piece_of
from explorer.training.weights.finding import state_dicts
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

_WASTE_BYTES = 64 << 10
_MAX_LOST = 100


def missing_values(checkpoint: Checkpoint) -> Iterator[Finding]:
    if checkpoint.cut_short:
        yield Finding("error", "", " ".join(checkpoint.notes), SALVAGE)
    for path in checkpoint.lost[:_MAX_LOST]:
        yield Finding("error", path, f"{path} is lost: the file ends before it does.", SALVAGE)
    piece = piece_of(checkpoint)
    if piece and piece.is_damage:
        yield Finding("error", "", piece.in_words, GO_BACK)
    if meta := [path for path, tensor in checkpoint.tensors if tensor.device == "meta"]:
        yield Finding(
            "warning", meta[0], f"These meta tensors have a shape but no values: {text.some(meta)}."
        )


def wrappers_and_devices(checkpoint: Checkpoint) -> Iterator[Finding]:
    summary = summarize(checkpoint)
    if summary.wrappers:
        path = next(
            model.path_of(key)
            for model in state_dicts(checkpoint)
            for key in model.entries
            if unwrapped(key) != key
        )
        yield Finding(
            "note",
            path,
            f"Keys carry the {' and '.join(summary.wrappers)} prefix, so a bare model will not load them.",
            CLEAN_WEIGHTS,
        )
    if summary.accelerators:
        path = next(
            (path for path, tensor in checkpoint.tensors if tensor.device in summary.accelerators), ""
        )
        yield Finding(
            "note",
            path,
            f"Tensors are tagged {text.some(summary.accelerators)}. Without that device, torch.load needs "
            "map_location.",
            ON_CPU,
        )


def wasted_storage(checkpoint: Checkpoint) -> Iterator[Finding]:
    views: dict[Storage, dict[object, tuple[str, int]]] = defaultdict(dict)
    for path, tensor in checkpoint.tensors:
        if isinstance(tensor, StoredTensor) and tensor.storage.nbytes > _WASTE_BYTES:
            views[tensor.storage].setdefault(tensor.identity, (path, tensor.nbytes))
    for storage, seen in views.items():
        used = sum(nbytes for _, nbytes in seen.values())
        if storage.nbytes > 2 * used:
            message = (
                f"A view of {text.size(used)} brings its whole storage of {text.size(storage.nbytes)} into "
                "the file."
            )
            yield Finding("note", next(iter(seen.values()))[0], message, CLEAN_WEIGHTS)


def pickled_code(checkpoint: Checkpoint) -> Iterator[Finding]:
    dangerous = danger.dangerous(checkpoint.names)
    rejected = sorted(name for name in checkpoint.names if not is_accepted(name) and name not in dangerous)
    places = _places_of_names(checkpoint) if dangerous or rejected else {}
    for names in danger.by_subject(dangerous):
        yield Finding("warning", places.get(names[0], ""), danger.warning(text.some(names, 3)), CLEAN_WEIGHTS)
    if rejected and checkpoint.format.framework == "torch":
        path = next((places[name] for name in rejected if name in places), "")
        yield Finding(
            "note",
            path,
            "torch.load rejects this file with its default weights_only=True, because of "
            f"{text.some(rejected, 20)}.",
            CLEAN_WEIGHTS,
        )


def _places_of_names(checkpoint: Checkpoint) -> dict[str, str]:
    places: dict[str, str] = {}
    pending, seen = [("", checkpoint.root)], set()
    while pending:
        path, value = pending.pop()
        if type(value) in (Record, Global):
            places.setdefault(value.class_name if type(value) is Record else value.qualified, path)
        if id(value) not in seen:
            seen.add(id(value))
            below = (
                (name, child)
                for name, child in tree.named_children(value)
                if type(child) in tree.CONTAINERS or type(child) is Global
            )
            pending += [(tree.join(path, name), child) for name, child in below][::-1]
    return places


def optimizer_fit(checkpoint: Checkpoint) -> Iterator[Finding]:
    for optimizer, naming in namings(checkpoint).items():
        for group in optimizer.groups:
            for key, value in (("lr", group.lr), ("weight_decay", group.weight_decay)):
                if value is not None and not math.isfinite(value):
                    yield Finding(
                        "error",
                        tree.join(group.path, key),
                        f"The {key} of group {group.number} is {value}.",
                        GO_BACK,
                    )
        if optimizer.kind in (catalog.UNKNOWN, "LBFGS"):
            continue
        for slot, weight in _misfits(optimizer, naming):
            message = (
                f"The state of {weight.key} has the shape {list(slot.shape or ())}, but the weight has "
                f"{list(weight.tensor.shape)}. The first step will fail."
            )
            yield Finding("error", slot.path or "", message, CLEAN_WEIGHTS)
        for slot, name in zip(optimizer.slots, naming.names, strict=True):
            for key in catalog.SHAPED_BUFFERS:
                if isinstance(buffer := slot.state.get(key), Tensor) and _squeezed(buffer.shape) != _squeezed(
                    slot.shape
                ):
                    message = (
                        f"{key} of {name.text if name else 'a parameter'} has the shape "
                        f"{list(buffer.shape)}, which does not fit its weight's {list(slot.shape or ())}."
                    )
                    yield Finding(
                        "error",
                        slot.buffer_path(key),
                        message,
                        fix_for_state(Relation(optimizer, slot, name)),
                    )


def _squeezed(shape: tuple[int, ...] | None) -> list[int]:
    return [length for length in shape or () if length != 1]


def _misfits(optimizer: Optimizer, naming: Naming) -> list[tuple[Slot, Weight]]:
    """State whose weight is known, or is the only one left over, and has another shape."""
    if naming.misfits or not naming.unmatched:
        return [(optimizer.slots[position], weight) for position, weight in naming.misfits.items()]
    return min(
        (found for model in naming.unmatched if (found := _left_over(optimizer, model))), key=len, default=[]
    )


def _left_over(optimizer: Optimizer, model: StateDict) -> list[tuple[Slot, Weight]]:
    """An optimizer may train things outside the model, so this counts only if the leftovers pair up."""
    wanted = Counter(shape for slot in optimizer.slots if (shape := slot.shape) is not None)
    held = Counter(one.shape for one in model.parameters.values())
    extra, spare = wanted - held, held - wanted
    slots = [slot for slot in optimizer.slots if slot.shape is not None and slot.shape in extra]
    keys = [
        key
        for key, one in model.parameters.items()
        if one.shape in spare and key.endswith(("weight", "bias"))
    ]
    if len(optimizer.groups) == 1 and len(optimizer.slots) == len(model.parameters):
        pairs = [
            (slot, key)
            for slot, (key, one) in zip(optimizer.slots, model.parameters.items(), strict=True)
            if slot.shape not in (None, one.shape)
        ]
    elif len(slots) == len(keys) and len(optimizer.slots) <= len(model.parameters):
        pairs = list(
            zip(
                sorted(slots, key=lambda slot: len(slot.shape or ())),
                sorted(keys, key=lambda key: len(model.tensors[key].shape)),
                strict=True,
            )
        )
    else:
        return []
    resized = all(len(slot.shape or ()) == len(model.tensors[key].shape) for slot, key in pairs)
    few = len(pairs) <= max(2, len(optimizer.slots) // 2)
    return [(slot, Weight(model, key)) for slot, key in pairs] if resized and few else []
