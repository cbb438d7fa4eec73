"""Opens a folder of paddle.distributed.save_state_dict as the dict that one process would have saved."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from explorer.core import text
from explorer.core.account import Unread, named_under
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import Packed
from explorer.core.dtypes import DTYPES
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.messages import tr
from explorer.core.paths import Location, inside
from explorer.core.tensor import StoredTensor, Tensor, Traits
from explorer.formats.detect import open_file
from explorer.formats.failures import Damaged, cut_short, parsing, ranks_missing
from explorer.formats.folders.paddle.distributed_edits import RankFiles
from explorer.formats.folders.paddle.distributed_index import Entry, KeyPath, entries_of
from explorer.formats.folders.paddle.distributed_tensors import start_alike, whole_tensor
from explorer.formats.folders.paddle.specs import INDEX_NAME, PADDLE_DISTRIBUTED, RANK_NAME
from explorer.formats.folders.spread import joined_name_tables
from explorer.formats.paddle.specs import MASTER_ENDING, MASTER_WEIGHTS, NAME_TABLE
from explorer.storage.local import MANY_FILES
from explorer.storage.locations import has_file, listing


def save_number(path: Location) -> int | None:
    """The unique_id of the save that this file belongs to."""
    match = re.fullmatch(INDEX_NAME, path.name) or re.fullmatch(RANK_NAME, path.name)
    return int(match["save"]) if match else None


def read_distributed(folder: Location, number: int | None = None) -> Checkpoint:
    """Without a number it is the newest save, which is the one that load_state_dict takes."""
    numbers = {path: found for path in listing(folder) if (found := save_number(path)) is not None}
    number = max(numbers.values(), default=0) if number is None else number
    others = [path for path, found in numbers.items() if found != number]
    index = _open_index(folder / f"{number}.metadata")
    with parsing(index.files[0]):
        entries = entries_of(index.root)
    ranks, broken = _open_ranks(index, entries)
    with parsing(index.files[0]):
        tensors = _with_names(dict(_whole_tensors(entries, ranks)), ranks)
        paths = _paths_in_tree(entries)
        root = _nested({paths[key]: tensor for key, tensor in tensors.items()})
    opened = [index, *ranks.values()]
    whole = Checkpoint(
        folder,
        PADDLE_DISTRIBUTED.identity,
        root,
        tuple(file for one in opened for file in one.files),
        names=frozenset(
            name for one in opened for name in one.names if not name.startswith("paddle.distributed.")
        ),
        unread=(*broken, *_unlisted(index, entries, ranks)),
        other_saves=tuple(others),
        scatter=RankFiles(index, ranks, entries, tensors, paths).scatter,
        notes=tuple(_note_on_others(index, others)),
    )
    with parsing(index.files[0]):
        whole.index  # noqa: B018 - a tree past the limits is refused here, not on first use
    return whole


def _open_index(path: Location) -> Checkpoint:
    if not has_file(path):
        raise Damaged(
            tr(
                "{folder} lacks {index}, which says how the ranks' pieces fit together. Gather the files of "
                "every machine in one folder.",
                folder=path.parent,
                index=path.name,
            )
        )
    return open_file(path, indexed=False)


def _note_on_others(index: Checkpoint, others: list[Location]) -> Iterator[str]:
    if indexes := [path.name for path in others if re.fullmatch(INDEX_NAME, path.name)]:
        yield tr(
            "This is the save that {index} lists. Open {others} for another of the folder's saves.",
            index=index.name,
            others=text.some(indexes),
        )


def _open_ranks(index: Checkpoint, entries: dict[str, Entry]) -> tuple[dict[str, Checkpoint], list[Unread]]:
    """The files that hold what the index says, by their names, and what is wrong with the others."""
    expected: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
    for key, entry in entries.items():
        for piece in entry.pieces:
            for name in piece.files:
                expected[name][key] = piece.saved_shape
    ranks, broken = {}, []
    for name in sorted(expected, key=lambda name: (len(name), name)):
        path = inside(index.path.parent, name, index.name)
        try:
            ranks[name] = _open_rank(
                path, index, {key: (entries[key], one) for key, one in expected[name].items()}
            )
        except SourceChanged:
            raise
        except Unreadable as error:
            broken.append(Unread(name, str(error), needed=True, content=path if has_file(path) else None))
            continue
        if len(expected) > MANY_FILES:
            ranks[name].files[0].release()
    return ranks, broken


def _open_rank(
    path: Location, index: Checkpoint, expected: dict[str, tuple[Entry, tuple[int, ...]]]
) -> Checkpoint:
    if not has_file(path):
        raise ranks_missing(
            tr(
                "{index} lists {file}, which its folder lacks.",
                index=index.name,
                file=path.name,
            )
        )
    rank = open_file(path)
    saved = rank.root if isinstance(rank.root, dict) else {}
    for key, (entry, shape) in expected.items():
        if not _is_as_listed(saved.get(key), shape, entry.dtype):
            rank.close()
            if rank.cut_short:
                raise cut_short(rank.files[0])
            raise Damaged(
                tr(
                    "{file} does not hold {key} as {index} describes it, so the two are from different "
                    "saves.",
                    file=path.name,
                    key=key,
                    index=index.name,
                )
            )
    return rank


def _is_as_listed(tensor: Any, shape: tuple[int, ...], dtype: str | None) -> bool:
    if not isinstance(tensor, StoredTensor) or tensor.shape != shape:
        return False
    # NumPy has no float8, so Paddle saves its bytes as int8.
    if tensor.dtype.name == "int8" and dtype in DTYPES and DTYPES[dtype].size == 1:
        tensor.dtype = tensor.storage.dtype = DTYPES[dtype]
    return dtype not in DTYPES or tensor.dtype is DTYPES[dtype]


def _unlisted(index: Checkpoint, entries: dict[str, Entry], ranks: dict[str, Checkpoint]) -> Iterator[Unread]:
    for name, rank in ranks.items():
        yield from named_under(name, rank.unread)
        if keys := [str(key) for key in rank.root if key not in entries and key != NAME_TABLE]:
            reason = tr(
                "{index} does not list {keys}, so they are not loaded.",
                index=index.name,
                keys=text.some(keys),
            )
            yield Unread(tr("a part of {file}", file=name), reason)


def _whole_tensors(entries: dict[str, Entry], ranks: dict[str, Checkpoint]) -> Iterator[tuple[str, Tensor]]:
    """Those of which some file that was read has each piece."""
    for key, entry in entries.items():
        pieces = [one._replace(files=[name for name in one.files if name in ranks]) for one in entry.pieces]
        if all(piece.files for piece in pieces):
            saved = {name: ranks[name].root[key] for piece in pieces for name in piece.files}
            yield key, whole_tensor(key, entry._replace(pieces=pieces), saved)


def _with_names(tensors: dict[str, Tensor], ranks: dict[str, Checkpoint]) -> dict[str, Tensor]:
    """Gives each its internal name, by which an optimizer's state finds it."""
    keys_by_name: dict[str, dict[str, None]] = defaultdict(dict)
    for key, name in joined_name_tables(list(ranks.values())).get(NAME_TABLE, {}).items():
        if key in tensors and type(name) is str:
            keys_by_name[name][key] = None
    # Tied weights share a name. So do unrelated ones, where each stage of a pipeline numbered its own layers.
    names = {
        key: name
        for name, keys in keys_by_name.items()
        if len(keys) == 1 or start_alike([tensors[key] for key in keys])
        for key in keys
    }
    return {key: _with_traits(tensor, Traits(paddle_name=names.get(key))) for key, tensor in tensors.items()}


def _with_traits(tensor: Tensor, traits: Traits) -> Tensor:
    return tensor.with_traits(traits) if isinstance(tensor, StoredTensor) else Packed(tensor, traits=traits)


def _paths_in_tree(entries: dict[str, Entry]) -> dict[str, KeyPath]:
    """An optimizer's sharded_state_dict has each master weight as NAME.w_0, beside NAME.moment1_0."""
    paths = {key: entry.path for key, entry in entries.items()}
    saved = set(paths.values())
    for key, (*holder, last) in list(paths.items()):
        weight = last.removesuffix(MASTER_ENDING)
        if weight != last and (*holder, f"{weight}.moment1_0") in saved:
            paths[key] = (*holder, MASTER_WEIGHTS, weight)
    return paths


def _nested(tensors: dict[KeyPath, Tensor]) -> dict[str, Any]:
    root: dict[str, Any] = {}
    for (*steps, last), tensor in tensors.items():
        holder = root
        for step in steps:
            holder = holder.setdefault(step, {})
        if holder.setdefault(last, tensor) is not tensor:
            raise ValueError(tr("it puts two things at {path}", path="/".join([*steps, last])))
    return root
