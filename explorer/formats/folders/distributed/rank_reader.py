"""Opens the files that ranks saved with torch.save as one checkpoint, and writes its edits back."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from math import prod
from threading import Lock
from typing import Any

from explorer.core import progress, text
from explorer.core.account import named_under
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CutShort, Unreadable
from explorer.core.files import File
from explorer.core.messages import tr, tr_count
from explorer.core.objects import Record
from explorer.core.paths import Location
from explorer.core.source import ByteSource
from explorer.core.speed import paused_gc
from explorer.core.tensor import Tensor
from explorer.core.tree import clone
from explorer.formats.detect import open_file, read_file
from explorer.formats.failures import Damaged, Unsupported, cut_short, parsing, ranks_missing
from explorer.formats.folders.distributed.agreement import other_copies
from explorer.formats.folders.distributed.gathering import Gathering, Preview
from explorer.formats.folders.distributed.rank_names import RankFiles
from explorer.formats.folders.distributed.sharded_tensors import Unjoinable, sharded_tensors, share_of
from explorer.formats.folders.distributed.specs import TORCH_RANKS
from explorer.formats.folders.distributed.spreading import RankWriter
from explorer.formats.folders.pieces import MANY_PIECES, Deferred
from explorer.formats.zip import archive
from explorer.storage.local import MANY_FILES
from explorer.storage.locations import open_source

# A rank saves several files, and a comparison opens two checkpoints.
_MANY_RANKS = MANY_FILES // 4
# What only the wrappers of the pieces name.
_OWN_NAMES = ("torch.distributed.", "torch._utils._rebuild_wrapper_subclass")


def read_ranks(files: RankFiles) -> Checkpoint:
    with paused_gc():
        _require_all(files, files.stated_count or max(files.present) + 1)
        first = open_file(files.folder / files.name_of(0))
        if first.cut_short:
            raise cut_short(first.files[0])
        with parsing(first.files[0]):
            mesh_sizes = _mesh_sizes(first)
        mesh_size, count = max(mesh_sizes, default=0), len(files.present)
        _require_all(files, mesh_size)
        ranks = _Ranks(files, first, is_one_mesh=mesh_size == count)
        is_large = mesh_size == count and count * len(mesh_sizes) > MANY_PIECES
        return (is_large and _previewed(ranks)) or ranks.whole()


class _Ranks:
    """The files of all ranks. Those after the first are parsed when the whole is first asked for."""

    def __init__(self, files: RankFiles, first: Checkpoint, is_one_mesh: bool) -> None:
        self.first, self._is_one_mesh = first, is_one_mesh
        self._path = files.folder / files.key
        self.files = [first.files[0]]
        for rank in range(len(files.present)):
            progress.check()
            if rank:
                self.files.append(open_source(files.folder / files.name_of(rank)))
            if len(files.present) > _MANY_RANKS:
                self.files[rank].release()
        self._lock = Lock()
        self._outcome: Checkpoint | Unreadable | None = None
        self._wholes: dict[int, Tensor] = {}

    def whole(self) -> Checkpoint:
        with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = self._gathered()
                except (Damaged, Unsupported, CutShort) as error:
                    # Every tensor would find it anew. A copy has no traceback, which would make a cycle.
                    self._outcome = copy(error)
                    raise
        if isinstance(self._outcome, Unreadable):
            raise copy(self._outcome)
        return self._outcome

    def whole_of(self, sharded: Record) -> Tensor:
        self.whole()
        return self._wholes[id(sharded)]

    def holding(self, root: Any, ranks: list[Checkpoint]) -> Checkpoint:
        return Checkpoint(
            self._path,
            TORCH_RANKS.identity._replace(title=_title(len(self.files))),
            root,
            tuple(self.files),
            names=frozenset(name for one in ranks for name in one.names if not name.startswith(_OWN_NAMES)),
            unread=tuple(entry for one in ranks for entry in named_under(one.name, one.unread)),
        )

    def _gathered(self) -> Checkpoint:
        with paused_gc():
            ranks = [self.first, *map(_read_rank, self.files[1:])]
            with parsing(self.files[0]):
                gathered = Gathering(
                    [one.name for one in ranks], [one.root for one in ranks], self._is_one_mesh
                )
        self._wholes = gathered.wholes
        whole = self.holding(gathered.root, ranks)
        if gathered.other_copies:
            copies = other_copies(gathered.other_copies, tr("For another's, open its own file."))
            whole = replace(whole, unread=(*whole.unread, copies))
        return replace(
            whole, scatter=RankWriter(ranks, gathered), disagreements=tuple(gathered.disagreements)
        )


def _previewed(ranks: _Ranks) -> Checkpoint | None:
    """None unless the first rank shows the whole tree, and every other file at least has its end."""
    with parsing(ranks.files[0]):
        preview = Preview(ranks.first.name, ranks.first.root, ranks.whole_of)
    if not preview.is_settled or not all(map(_has_its_end, ranks.files[1:])):
        return None
    note = tr("It is listed from the first rank's files. Checking it compares the other ranks with those.")
    return replace(
        ranks.holding(preview.root, [ranks.first]),
        scatter=partial(_scatter_previewed, ranks),
        gather=ranks.whole,
        notes=(note,),
    )


def _scatter_previewed(ranks: _Ranks, root: Any) -> Mapping[Location, Checkpoint | ByteSource]:
    scatter = ranks.whole().scatter
    assert scatter is not None
    return scatter(clone(root, lambda value: value.parts[0] if type(value) is Deferred else None))


def _has_its_end(file: File) -> bool:
    progress.check()
    try:
        with parsing(file):
            archive.list_archive(file, limit=0)
    except (Damaged, Unsupported, CutShort):  # reading it all will say what is wrong
        return False
    return True


def _read_rank(file: File) -> Checkpoint:
    progress.check()
    # Its tree is walked along with the first rank's. Indexing each would double the time.
    rank = read_file(file, indexed=False)
    if rank.cut_short:
        raise cut_short(file)
    return rank


def _title(count: int) -> str:
    return tr_count("PyTorch, {count:,} rank", "PyTorch, {count:,} ranks", count)


def _require_all(files: RankFiles, count: int) -> None:
    if missing := [files.name_of(rank) for rank in range(count) if rank not in files.present]:
        raise ranks_missing(
            tr_count(
                "{folder} lacks the file of {count:,} rank: {names}.",
                "{folder} lacks the files of {count:,} ranks: {names}.",
                len(missing),
                folder=files.folder,
                names=text.some(missing, 20),
            )
        )
    if files.stated_count and max(files.present) >= files.stated_count:
        name = files.name_of(max(files.present))
        raise Damaged(tr("{file} is named for a rank that its save cannot have had.", file=name))


def _mesh_sizes(rank: Checkpoint) -> list[int]:
    """How many ranks share each of its sharded tensors."""
    try:
        return [prod(share_of(one).mesh) for one in sharded_tensors(rank)]
    except Unjoinable:  # gathering names the tensor
        return []
