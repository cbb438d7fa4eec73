"""Whether ranks saved the same, and what follows where they did not."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from explorer.core import progress, text
from explorer.core.account import Disagreement, Unread
from explorer.core.compare import ABSENT, changes
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.tensor import StoredTensor, Tensor
from explorer.core.tree import SCALARS
from explorer.formats.pickles.arrays import as_array
from explorer.formats.values import describe, number

# Keys under which every rank is meant to keep something of its own.
_OWN_STATE = re.compile(r"(^|[_./])(rng|random|seed|sampler|(data)?loader|rank)s?([_./]|$)", re.IGNORECASE)
# FSDP leaves each rank its own batch statistics.
_STATISTICS = ("running_mean", "running_var")
_RATES = re.compile("param_groups|last_epoch|base_lrs|_last_lr")
_COMPARED_AT_ONCE = 1 << 20


def is_own_state(key: Any) -> bool:
    return type(key) is str and _OWN_STATE.search(key) is not None


def may_differ(path: str) -> bool:
    return path.endswith(_STATISTICS) or is_own_state(path)


def are_same(first: Any, other: Any) -> bool:
    if type(first) in SCALARS and type(first) is type(other) and first == other:
        return True
    if isinstance(first, Tensor) and isinstance(other, Tensor):
        return _have_same_values(first, other)
    return next(changes(first, other, _judge), None) is None


def _judge(first: Any, other: Any) -> bool | None:
    a, b = (one if isinstance(one, Tensor) else as_array(one) for one in (first, other))
    return _have_same_values(a, b) if a and b else None


def _have_same_values(a: Tensor, b: Tensor) -> bool:
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    if (first := _checksum(a)) and (other := _checksum(b)):
        return first == other
    for ours, theirs in zip(a.blocks(_COMPARED_AT_ONCE), b.blocks(_COMPARED_AT_ONCE), strict=True):
        progress.check()
        if ours.tobytes() != theirs.tobytes():
            return False
    return True


def _checksum(tensor: Tensor) -> int | None:
    """The one that torch stored, if it is of just these values. It spares reading every copy."""
    if isinstance(tensor, StoredTensor) and tensor.contiguous and tensor.nbytes == tensor.storage.nbytes:
        return tensor.storage.source.crc
    return None


def disagreement(path: str, first: tuple[int, Any], differing: Mapping[int, Any]) -> Disagreement:
    """`first` is the rank whose value the tree has, with that value. `differing` has the others, by rank."""
    (rank, value), other = first, next(iter(differing))
    problem = tr_count(
        "{path} is not the same on rank {ranks} as on rank {first}.",
        "{path} is not the same on ranks {ranks} as on rank {first}.",
        len(differing),
        path=path,
        ranks=text.some([str(one) for one in differing]),
        first=rank,
    )
    ours, theirs = _shown(value), _shown(differing[other])
    values = tr(
        "Rank {first} has {ours}, and rank {other} has {theirs}.",
        first=rank,
        ours=ours,
        other=other,
        theirs=theirs,
    )
    return Disagreement(path, sentences(problem, values if ours != theirs else None))


def _shown(value: Any) -> str:
    if value is ABSENT:
        return tr("nothing")
    return describe(value if (held := number(value)) is None else held)


def other_copies(paths: list[str], advice: str) -> Unread:
    return Unread(
        tr("the other ranks' copies of {names}", names=text.some(paths)),
        sentences(tr("The first rank's copy is read."), advice),
    )


def require_one_rate(unchanged: Iterable[Disagreement]) -> None:
    """An edit gives all ranks its new values, but leaves each rank the rest of its own."""
    for one in unchanged:
        if _RATES.search(one.name):
            advice = tr("The ranks would still train apart after this edit. Set that value too.")
            raise Refused(sentences(one.reason, advice))
