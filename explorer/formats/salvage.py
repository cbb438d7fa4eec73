"""What survives of a file that is cut short."""

from dataclasses import replace
from typing import Any

from explorer.core import tree
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.errors import CutShort
from explorer.core.messages import joined, sentences, tr, tr_count
from explorer.core.objects import fields_of
from explorer.core.remedies import Command, Remedy
from explorer.core.source import Partial
from explorer.core.tensor import Storage, StoredTensor, Tensor
from explorer.formats.failures import what_to_do
from explorer.formats.pytorch.rebuild import is_special_tensor
from explorer.formats.pytorch.specs import TORCH
from explorer.formats.registry import spec_of
from explorer.formats.safetensors.specs import SAFETENSORS


def survivors(checkpoint: Checkpoint) -> Checkpoint:
    """The tree without the tensors that reach past the end. In a list, a word keeps a lost one's place."""
    stand_ins: dict[int, str] = {}
    # How much of each cut storage its whole tensors use.
    needed: dict[Storage, int] = {}

    def is_lost(value: Any) -> bool:
        if type(value) is Storage:
            return type(value.source) is Partial
        if isinstance(value, StoredTensor):
            if not is_lost(value.storage):
                return False
            whole = value.end <= value.storage.source.size
            if whole:
                needed[value.storage] = max(needed.get(value.storage, 0), value.end)
            return not whole
        if isinstance(value, Tensor):
            return any(map(is_lost, value.parts))
        return is_special_tensor(value) and any(is_lost(part) for _, part in _held(tree.index(value)))

    def stand_in(value: Any) -> str | None:
        if not is_lost(value):
            return None
        # Not translated: an export writes it.
        word = f"(lost {len(stand_ins) + 1})"
        return stand_ins.setdefault(id(word), word)

    root = tree.clone(checkpoint.root, stand_in)
    left = tree.index(root)
    for _, mapping in left.mappings:
        fields = fields_of(mapping) or {}
        for key in [key for key, value in fields.items() if id(value) in stand_ins]:
            del fields[key]
    kept = {path for path, _ in _held(left)}
    lost = {path: value for path, value in _held(checkpoint.index) if path not in kept}
    if lost and not kept:
        raise EOFError
    note = _where_it_ends(checkpoint.name, lost)
    for storage, nbytes in needed.items():
        storage.nbytes, storage.source = nbytes, Partial(storage.source, 0, nbytes)
    # is_lost refers to itself, and that cycle would keep the file open.
    needed.clear()
    return replace(checkpoint, root=root, lost=tuple(lost), notes=(note, *checkpoint.notes))


def _held(index: tree.Index) -> list[tuple[str, Tensor | Storage]]:
    return [*index.tensors, *index.storages]


def _where_it_ends(name: str, lost: dict[str, Tensor | Storage]) -> str:
    if path := next((path for path, value in lost.items() if _ends_inside(value)), None):
        return tr("{name} is cut short: it ends inside {path}.", name=name, path=path)
    if lost:
        return tr("{name} is cut short: it ends between two tensors.", name=name)
    return tr("{name} is cut short: it ends after its last tensor.", name=name)


def _ends_inside(value: Tensor | Storage) -> bool:
    if isinstance(value, StoredTensor):
        return value.offset * value.dtype.size < value.storage.source.size
    return type(value) is Storage and value.source.size > 0


def refusal(checkpoint: Checkpoint, whole_weights: int = 0) -> CutShort:
    """For a caller that did not ask to salvage. `whole_weights` counts the weights if none is lost."""
    whole = len(_held(checkpoint.index))
    if not whole:
        return CutShort(sentences(*checkpoint.notes, what_to_do(checkpoint.files[-1])))
    options = [Remedy("out", "rescued" + _suffix_of_rescued(checkpoint.format))]
    if whole_weights:
        options.append(Remedy("weights_only", True))
        saved = tr_count("All {count:,} weight is whole.", "All {count:,} weights are whole.", whole_weights)
    else:
        total = whole + len(checkpoint.lost)
        tensors = tr_count("{count:,} tensor", "{count:,} tensors", total)
        saved = tr_count(
            "{count:,} of {tensors} is whole.", "{count:,} of {tensors} are whole.", whole, tensors=tensors
        )
    command = Command("export", (str(checkpoint.path),), (*options, Remedy("salvage", True)))
    newest = max(checkpoint.files, key=lambda file: file.just_written)
    problem = sentences(*checkpoint.notes, what_to_do(newest))
    advice = sentences(saved, tr("Rescue them with: {command}", command=command))
    return CutShort(joined("\n", (problem, advice)), checkpoint)


def _suffix_of_rescued(format: Format) -> str:
    """A torch file holds whatever survives, but safetensors stay safetensors."""
    while format.inner:
        format = format.inner
    target = SAFETENSORS if spec_of(format) is SAFETENSORS else TORCH
    return target.suffixes[0]
