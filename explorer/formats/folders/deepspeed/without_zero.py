"""At stage 0, a 16-bit run keeps its master weights in the model file, and does not name them.

Each weight is the rounding of its master, and that tells which is whose.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

from explorer.core.dtypes import DType
from explorer.core.objects import section
from explorer.core.tensor import StoredTensor
from explorer.formats.folders.deepspeed.flats import SplitEach, bytes_of
from explorer.formats.folders.deepspeed.save import Save
from explorer.formats.folders.deepspeed.shares import Share, share_in

WRAPPED = "optimizer", "optimizer_state_dict"
_COMPARED_ELEMENTS = 64


class _Run(NamedTuple):
    """Weights that lie back to back and may have one master, and all their elements."""

    weights: dict[str, StoredTensor]
    flat: StoredTensor


def is_wrapped(save: Save) -> bool:
    return WRAPPED[1] in section(save.saved, WRAPPED[0])


def name_masters(save: Save) -> None:
    """Gives the save its one share and its flats, if the values settle whose each master is."""
    wrapper = section(save.saved, WRAPPED[0])
    weights: dict[Hashable, tuple[str, StoredTensor]] = {}
    for name, value in save.saved["module"].items():
        if isinstance(value, StoredTensor) and value.contiguous and value.dtype.trainable:
            weights.setdefault(value.identity, (name, value))
    if "fp32_groups_flat" in wrapper:
        masters, runs = wrapper["fp32_groups_flat"], _by_storage(list(weights.values()))
    else:
        masters = [master for group in wrapper.get("fp32_groups", ()) for master in group]
        runs = [_Run({name: weight}, weight) for name, weight in weights.values()]
    if not masters or not all(isinstance(one, StoredTensor) and one.contiguous for one in masters):
        return
    share = share_in(save.model_files[0], WRAPPED, masters)
    if (positions := _matched(share, runs)) is not None:
        save.shares = [share]
        shapes = ({name: one.shape for name, one in runs[at].weights.items()} for at in positions)
        save.flats = [SplitEach(own, 1) for own in shapes]


def _by_storage(weights: list[tuple[str, StoredTensor]]) -> list[_Run]:
    """A fused optimizer's group of weights are views of one storage."""
    sharing: dict[Any, dict[str, StoredTensor]] = defaultdict(dict)
    for name, weight in sorted(weights, key=lambda item: item[1].offset):
        sharing[weight.storage][name] = weight
    runs = []
    for storage, views in sharing.items():
        if sum(one.nbytes for one in views.values()) == storage.nbytes:
            dtype = next(iter(views.values())).dtype
            runs.append(
                _Run(views, StoredTensor.over(storage.source, dtype, (storage.nbytes // dtype.size,)))
            )
    return runs


def _look(tensor: StoredTensor, dtype: DType) -> Hashable:
    import numpy as np

    count = min(tensor.numel, _COMPARED_ELEMENTS)
    start = np.frombuffer(bytes_of(tensor).read(0, count * tensor.dtype.size), tensor.dtype.numpy())
    with np.errstate(all="ignore"):
        return tensor.shape, dtype.name, start.astype(dtype.numpy()).tobytes()


def _matched(share: Share, runs: list[_Run]) -> list[int] | None:
    """For each master, the position of its run."""
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for at, run in enumerate(runs):
        alike[_look(run.flat, run.flat.dtype)].append(at)
    dtypes = sorted({run.flat.dtype for run in runs}, key=lambda dtype: (dtype.size, dtype.name))
    looks = [
        next((look for dtype in dtypes if (look := _look(master, dtype)) in alike), None)
        for master in share.masters
    ]
    positions: list[int] = []
    for group in share.groups:
        own = [looks[at] for at in group["params"]]
        # Weights that look alike, as norms that are still 1 do, go by the model's order. That takes a group
        # which has all of them, and whose other weights keep that order too.
        if any(look is None or own.count(look) != len(alike[look]) for look in own):
            return None
        found = [alike[look][own[:at].count(look)] for at, look in enumerate(own)]
        if len(set(own)) < len(own) and found != sorted(found):
            return None
        positions += found
    return positions if len(set(positions)) == len(positions) else None
