"""Finds the values that each rank saved for itself, and that are not the same on all."""

import math
import struct
from collections.abc import Iterator, Mapping
from typing import Any

from explorer.core import text
from explorer.core.account import Disagreement
from explorer.core.compare import Change, changes
from explorer.core.messages import tr, tr_count
from explorer.core.tensor import StoredTensor, Tensor
from explorer.core.tree import join
from explorer.formats.folders.deepspeed.flats import bytes_of
from explorer.formats.folders.deepspeed.save import Save
from explorer.formats.values import describe_held, number

_COMPARED_ELEMENTS = 32
# Twice the rounding of bfloat16, and of the smallest float16.
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 2**-6, 2**-23
_STRUCT_CODES = {"float32": "f", "float16": "e"}


def disagreements(save: Save) -> Iterator[Disagreement]:
    yield from _among("optimizer/param_groups", {rank: one.groups for rank, one in enumerate(save.shares)})
    files = {0: save.model_files[0], **save.distinct_model_files}
    yield from _among("lr_scheduler", {rank: one.root.get("lr_scheduler") for rank, one in files.items()})
    if save.has_zero and not save.is_stage_3:
        yield from _with_working_copy(save)


def differences(first: Any, other: Any) -> Iterator[Change]:
    """Of tensors, only those that hold one number are compared."""

    def judge(old: Any, new: Any) -> bool | None:
        both_tensors = isinstance(old, Tensor) and isinstance(new, Tensor)
        return repr(number(old)) == repr(number(new)) if both_tensors else None

    return changes(first, other, judge)


def _among(path: str, by_rank: Mapping[int, Any]) -> Iterator[Disagreement]:
    differing: dict[str, list[tuple[int, Change]]] = {}
    for rank, own in by_rank.items():
        for change in differences(by_rank[0], own):
            differing.setdefault(join(path, change.path).rstrip("/"), []).append((rank, change))
    for name, found in differing.items():
        rank, change = found[0]
        reason = tr_count(
            "The ranks disagree on {name}: rank 0 has {first}, and rank {rank} has {other}. Each rank "
            "resumes with its own.",
            "The ranks disagree on {name}: rank 0 has {first}, and {count:,} others differ, such as rank "
            "{rank} with {other}. Each rank resumes with its own.",
            len(found),
            name=name,
            first=describe_held(change.old),
            rank=rank,
            other=describe_held(change.new),
        )
        yield Disagreement(name, reason)


def _with_working_copy(save: Save) -> Iterator[Disagreement]:
    """The model file's weights are the masters, rounded. That shows a file from another run, too."""
    stale: dict[int, str] = {}
    for at, flat in enumerate(save.flats):
        width = save.shares[0].masters[at].numel
        compared = set()
        for parameter in flat.parameters:
            copy = save.saved["module"].get(parameter.name)
            if not isinstance(copy, StoredTensor) or copy.shape != parameter.shape or not copy.contiguous:
                continue
            start, stop = parameter.start, parameter.start + parameter.numel
            while start < stop:
                rank, offset = divmod(start, width)
                count = min(_COMPARED_ELEMENTS, stop - start, width - offset)
                if rank not in compared and not _is_rounding(
                    _values(copy, start - parameter.start, count),
                    _values(save.shares[rank].masters[at], offset, count),
                ):
                    stale.setdefault(rank, parameter.name)
                compared.add(rank)
                start += width - offset
    if stale:
        name = next(iter(stale.values()))
        reason = tr(
            "The master weights in {files} are not those in {model_file}, as in {name}. The files are from "
            "different saves, or the weights were changed after the last step.",
            files=text.some([save.shares[rank].file.path.name for rank in sorted(stale)], 2),
            model_file=save.model_files[0].path.name,
            name=name,
        )
        yield Disagreement(join("model", name), reason)


def _values(tensor: StoredTensor, start: int, count: int) -> tuple[float, ...]:
    """Without numpy, which takes longer to import than a listing does."""
    data = bytes_of(tensor).read(start * tensor.dtype.size, count * tensor.dtype.size)
    if tensor.dtype.name == "bfloat16":
        return struct.unpack(
            f"<{count}f", b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))
        )
    code = _STRUCT_CODES.get(tensor.dtype.name)
    return struct.unpack(f"<{count}{code}", data) if code else ()


def _is_rounding(copy: tuple[float, ...], master: tuple[float, ...]) -> bool:
    return all(
        math.isclose(ours, theirs, rel_tol=_RELATIVE_ROUNDING, abs_tol=_ABSOLUTE_ROUNDING)
        for ours, theirs in zip(copy, master, strict=False)
        if math.isfinite(ours + theirs)
    )
