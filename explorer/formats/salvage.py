"""What survives of a file that is cut short."""

import shlex
from dataclasses import replace
from typing import Any

from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CutShort
from explorer.core.objects import fields_of
from explorer.core.source import Partial
from explorer.core.tensor import Storage, StoredTensor, Tensor
from explorer.formats.detect import what_to_do
from explorer.formats.pytorch.rebuild import is_special_tensor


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
            if whole := value.end <= value.storage.source.size:
                needed[value.storage] = max(needed.get(value.storage, 0), value.end)
            return not whole
        if isinstance(value, Tensor):
            return any(map(is_lost, value.parts))
        return is_special_tensor(value) and any(is_lost(part) for _, part in _held(tree.index(value)))

    def stand_in(value: Any) -> str | None:
        if not is_lost(value):
            return None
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
    last = next((path for path, value in lost.items() if _ends_inside(value)), None)
    place = f"inside {last}" if last else "between two tensors" if lost else "after its last tensor"
    for storage, nbytes in needed.items():
        storage.nbytes, storage.source = nbytes, Partial(storage.source, 0, nbytes)
    # is_lost refers to itself, and that cycle would keep the file open.
    needed.clear()
    note = f"{checkpoint.name} is cut short: it ends {place}."
    return replace(checkpoint, root=root, lost=tuple(lost), notes=(note, *checkpoint.notes))


def _held(index: tree.Index) -> list[tuple[str, Tensor | Storage]]:
    return [*index.tensors, *index.storages]


def _ends_inside(value: Tensor | Storage) -> bool:
    if isinstance(value, StoredTensor):
        return value.offset * value.dtype.size < value.storage.source.size
    return type(value) is Storage and value.source.size > 0


def refusal(checkpoint: Checkpoint, whole_weights: int = 0) -> CutShort:
    """For a caller that did not ask to salvage. `whole_weights` counts the weights if none is lost."""
    whole = len(_held(checkpoint.index))
    if not whole:
        return CutShort(f"{' '.join(checkpoint.notes)} {what_to_do(checkpoint.files[-1])}")
    suffix = ".safetensors" if "safetensors" in checkpoint.format.title else ".pth"
    command = shlex.join(["ckpt", "export", str(checkpoint.path), "-o", f"rescued{suffix}"])
    if whole_weights:
        saved, command = f"All {text.counted(whole_weights, 'weight')}", f"{command} --weights-only"
    else:
        saved = f"{whole:,} of {text.counted(whole + len(checkpoint.lost), 'tensor')}"
    newest = max(checkpoint.files, key=lambda file: file.just_written)
    return CutShort(
        f"{' '.join(checkpoint.notes)} {what_to_do(newest)}\n"
        f"{saved} {'is' if (whole_weights or whole) == 1 else 'are'} whole. Rescue them with: "
        f"{command} --salvage",
        checkpoint,
    )
