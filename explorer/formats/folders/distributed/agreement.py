"""Whether ranks saved the same, and what follows where they did not."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from explorer.core import text
from explorer.core.account import Disagreement, Unread
from explorer.core.compare import ABSENT, differs
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.tensor import Tensor
from explorer.core.tree import SCALARS
from explorer.formats.folders.pieces import have_same_values
from explorer.formats.pickles.arrays import as_array
from explorer.formats.values import describe_held

# Keys under which every rank is meant to keep something of its own.
_OWN_STATE = re.compile(r"(^|[_./])(rng|random|seed|sampler|(data)?loader|rank)s?([_./]|$)", re.IGNORECASE)
# FSDP leaves each rank its own batch statistics.
_STATISTICS = ("running_mean", "running_var")
_RATES = re.compile("param_groups|last_epoch|base_lrs|_last_lr")


def is_own_state(key: Any) -> bool:
    return type(key) is str and _OWN_STATE.search(key) is not None


def may_differ(path: str) -> bool:
    return path.endswith(_STATISTICS) or is_own_state(path)


def are_same(first: Any, other: Any) -> bool:
    if type(first) in SCALARS and type(first) is type(other) and first == other:
        return True
    if isinstance(first, Tensor) and isinstance(other, Tensor):
        return have_same_values(first, other)
    return not differs(first, other, _judge)


def _judge(first: Any, other: Any) -> bool | None:
    a, b = (one if isinstance(one, Tensor) else as_array(one) for one in (first, other))
    return have_same_values(a, b) if a and b else None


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
    return tr("nothing") if value is ABSENT else describe_held(value)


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
