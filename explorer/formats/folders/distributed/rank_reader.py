"""Opens the files that ranks saved with torch.save as one checkpoint, and writes its edits back."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import prod
from typing import Any

from explorer.core import progress, text
from explorer.core.account import Disagreement, Unread, named_under
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.messages import tr, tr_count
from explorer.core.paths import Location
from explorer.core.speed import paused_gc
from explorer.formats.detect import open_file
from explorer.formats.failures import Damaged, Unsupported, cut_short, parsing
from explorer.formats.folders.distributed.agreement import other_copies, require_one_rate
from explorer.formats.folders.distributed.gathering import Gathering
from explorer.formats.folders.distributed.loading_by_name import loadable_by_name
from explorer.formats.folders.distributed.rank_names import RankFiles
from explorer.formats.folders.distributed.sharded_tensors import Unjoinable, sharded_tensors, share_of
from explorer.formats.folders.distributed.specs import TORCH_RANKS
from explorer.formats.folders.distributed.spreading import Spreading
from explorer.formats.spec import FormatSpec
from explorer.storage.local import MANY_FILES

# A rank saves several files, and a comparison opens two checkpoints.
_MANY_RANKS = MANY_FILES // 4
# What only the wrappers of the pieces name.
_OWN_NAMES = ("torch.distributed.", "torch._utils._rebuild_wrapper_subclass")


def read_ranks(files: RankFiles) -> Checkpoint:
    with paused_gc():
        _require_all(files, files.stated_count or max(files.present) + 1)
        first = _open_rank(files, 0)
        with parsing(first.files[0]):
            mesh_size = _mesh_size(first)
        _require_all(files, mesh_size)
        ranks = [first, *(_open_rank(files, rank) for rank in range(1, len(files.present)))]
        with parsing(first.files[0]):
            gathered = Gathering(
                [one.name for one in ranks], [one.root for one in ranks], mesh_size == len(ranks)
            )
    unread = [entry for one in ranks for entry in named_under(one.name, one.unread)]
    if gathered.other_copies:
        unread.append(other_copies(gathered.other_copies, tr("For another's, open its own file.")))
    return Checkpoint(
        files.folder / files.key,
        TORCH_RANKS.identity._replace(title=_title(len(ranks))),
        gathered.root,
        tuple(file for one in ranks for file in one.files),
        names=frozenset(name for one in ranks for name in one.names if not name.startswith(_OWN_NAMES)),
        unread=tuple(unread),
        scatter=_RankWriter(ranks, gathered),
        disagreements=tuple(gathered.disagreements),
    )


def _title(count: int) -> str:
    return tr_count("PyTorch, {count:,} rank", "PyTorch, {count:,} ranks", count)


def _require_all(files: RankFiles, count: int) -> None:
    if missing := [files.name_of(rank) for rank in range(count) if rank not in files.present]:
        raise Damaged(
            tr_count(
                "{folder} lacks the file of {count:,} rank: {names}. Gather every rank's files in one "
                "folder.",
                "{folder} lacks the files of {count:,} ranks: {names}. Gather every rank's files in one "
                "folder.",
                len(missing),
                folder=files.folder,
                names=text.some(missing, 20),
            )
        )
    if files.stated_count and max(files.present) >= files.stated_count:
        name = files.name_of(max(files.present))
        raise Damaged(tr("{file} is named for a rank that its save cannot have had.", file=name))


def _open_rank(files: RankFiles, rank: int) -> Checkpoint:
    progress.check()
    # The other ranks' trees are walked along with the first's. Indexing each would double the time.
    opened = open_file(files.folder / files.name_of(rank), indexed=rank == 0)
    if opened.cut_short:
        raise cut_short(opened.files[0])
    if len(files.present) > _MANY_RANKS:
        opened.files[0].release()
    return opened


def _mesh_size(rank: Checkpoint) -> int:
    """The most ranks that share one of its tensors."""
    try:
        return max((prod(share_of(one).mesh) for one in sharded_tensors(rank)), default=0)
    except Unjoinable:  # gathering names the tensor
        return 0


class _RankWriter:
    def __init__(self, ranks: list[Checkpoint], gathered: Gathering) -> None:
        self._ranks, self._root, self._saved_as = ranks, gathered.root, gathered.saved_as
        self._disagreements: list[Disagreement] = gathered.disagreements

    def __call__(self, root: Any) -> dict[Location, Checkpoint]:
        saved = [one.root for one in self._ranks]
        spreading = Spreading(self._saved_as, len(saved))
        roots = spreading.spread("", self._root, loadable_by_name(self._root, root), saved)
        require_one_rate(one for one in self._disagreements if one.name not in spreading.replaced)
        if roots is saved:
            return {}
        return {one.path: one.with_root(own) for one, own in zip(self._ranks, roots, strict=True)}


def joined_parts(
    folder: Location, spec: FormatSpec, openers: Mapping[str, Callable[[], Checkpoint]]
) -> Checkpoint:
    """The first part is the weights. A later one that cannot be put together is unread, but no damage."""
    parts: dict[str, Checkpoint] = {}
    unread: list[Unread] = []
    for name, open_part in openers.items():
        try:
            parts[name] = open_part()
        except SourceChanged:
            raise
        except Unreadable as error:
            is_damage = not isinstance(error, Unsupported)
            if not parts and (len(unread) + 1 == len(openers) or not is_damage):
                raise
            unread.append(Unread(name, str(error), needed=is_damage))
    whole = Checkpoint.joining(folder, spec.identity, parts)
    if spec is TORCH_RANKS:
        whole = replace(whole, format=next(iter(parts.values())).format)
    return replace(whole, unread=(*whole.unread, *unread))
