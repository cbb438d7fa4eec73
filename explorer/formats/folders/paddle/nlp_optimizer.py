"""Joins the files of PaddleNLP's optimizer into the one dict that a .pdopt would hold."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused, Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.objects import fields_of
from explorer.core.paths import Location
from explorer.core.source import ByteSource
from explorer.core.tensor import Tensor
from explorer.formats.detect import open_file
from explorer.formats.failures import Damaged, Unsupported, ranks_missing
from explorer.formats.folders.paddle import nlp_files
from explorer.formats.folders.spread import disagreements_of, joined_name_tables, scatter_over
from explorer.formats.paddle.specs import MASTER_WEIGHTS, PADDLE_SCHEDULER
from explorer.storage.local import MANY_FILES

SAVE_UNIFIED = tr(
    "Resume the run with unified_checkpoint=True: its next checkpoint has whole tensors, and opens."
)
# Sharding at stage 3 names each parameter's flat slice so.
_SLICE = "slice@"


def with_masters(optimizer: Checkpoint, masters: Checkpoint, ending: str = "") -> Checkpoint:
    """`ending` follows the weight's name in each key of `masters`."""
    weights = {key.removesuffix(ending): tensor for key, tensor in masters.root.items()}
    to_state, to_masters = optimizer.scatter, masters.scatter
    assert to_state is not None
    assert to_masters is not None

    def scatter(root: Any) -> dict[Location, Checkpoint | ByteSource]:
        state = dict(root)
        edited = state.pop(MASTER_WEIGHTS, None)
        if edited is None:
            raise Refused(
                tr(
                    "A resume needs the master weights in {file}. Export to leave them out.",
                    file=masters.name,
                )
            )
        return {**to_state(state), **to_masters({key + ending: tensor for key, tensor in edited.items()})}

    return replace(
        _together([optimizer, masters], optimizer.root | {MASTER_WEIGHTS: weights}), scatter=scatter
    )


def open_shares(paths: list[Location]) -> list[Checkpoint]:
    """The file of each sharding rank. All must be there, as each has parameters that no other has."""
    first = paths[0]
    if ".shard" in first.name:
        holds, _, suffix = first.name.split(".")
        present = {path.name for path in paths}
        count = max(len(paths), _sharding_degree(first.parent))
        wanted = (f"{holds}.shard{rank:02}.{suffix}" for rank in range(count))
        if missing := next((name for name in wanted if name not in present), None):
            raise ranks_missing(
                tr(
                    "{folder} lacks {file}.",
                    folder=first.parent.name,
                    file=missing,
                )
            )
    shares = []
    for path in paths:
        shares.append(open_file(path))
        if len(paths) > MANY_FILES:
            shares[-1].files[0].release()
        if not isinstance(shares[-1].root, dict):
            raise Damaged(tr("{file} holds no optimizer's state.", file=path.name))
    return shares


def _sharding_degree(folder: Location) -> int:
    try:
        with open_file(folder / nlp_files.ARGUMENTS) as arguments:
            degree = (fields_of(arguments.root) or {}).get("sharding_parallel_degree")
    except Unreadable:
        return 0
    return degree if type(degree) is int else 0


def joined_shares(shares: list[Checkpoint]) -> Checkpoint:
    root = _union(shares, [share.root for share in shares])
    if MASTER_WEIGHTS in root:
        root[MASTER_WEIGHTS] = _union(
            shares, [fields_of(one.root.get(MASTER_WEIGHTS)) or {} for one in shares]
        )
    root |= joined_name_tables(shares)
    return replace(
        _together(shares, root),
        scatter=scatter_over(shares, root, None),
        disagreements=tuple(disagreements_of(shares, PADDLE_SCHEDULER)),
    )


def _union(shares: list[Checkpoint], dicts: list[dict[Any, Any]]) -> dict[Any, Any]:
    union: dict[Any, Any] = {}
    for fields in dicts:
        for key, value in fields.items():
            if isinstance(value, Tensor) and (key in union or str(key).startswith(_SLICE)):
                problem = tr(
                    "{files} hold flat slices of the optimizer's state, as sharding saves it at stage 3 or "
                    "with split_param. They do not say where each slice belongs.",
                    files=text.some([share.name for share in shares], 2),
                )
                raise Unsupported(sentences(problem, SAVE_UNIFIED))
            union.setdefault(key, value)
    return union


def _together(opened: Sequence[Checkpoint], root: dict[Any, Any]) -> Checkpoint:
    return replace(
        opened[0],
        root=root,
        files=tuple(file for one in opened for file in one.files),
        names=frozenset().union(*(one.names for one in opened)),
        cut_short=any(one.cut_short for one in opened),
        lost=tuple(key for one in opened for key in one.lost),
        unread=tuple(unread for one in opened for unread in one.unread),
        notes=tuple(note for one in opened for note in one.notes),
    )
