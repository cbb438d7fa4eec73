"""Carries the edits of a gathered tree into the tree of every rank."""

from typing import Any

from explorer.core import progress, tree
from explorer.core.account import Disagreement
from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import ABSENT, differs
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.objects import Ordered
from explorer.core.paths import Location
from explorer.core.tensor import Tensor
from explorer.formats.folders.distributed.agreement import is_own_state, require_one_rate
from explorer.formats.folders.distributed.gathering import Gathering
from explorer.formats.folders.distributed.loading_by_name import loadable_by_name
from explorer.formats.folders.distributed.sharded_tensors import is_sharded, with_values


class RankWriter:
    """The `scatter` of a checkpoint that is saved as a file for each rank."""

    def __init__(self, ranks: list[Checkpoint], gathered: Gathering) -> None:
        self._ranks, self._root, self._saved_as = ranks, gathered.root, gathered.saved_as
        self._disagreements: list[Disagreement] = gathered.disagreements

    def __call__(self, root: Any) -> dict[Location, Checkpoint]:
        saved = [one.root for one in self._ranks]
        spreading = _Spreading(self._saved_as, len(saved))
        roots = spreading.spread("", self._root, loadable_by_name(self._root, root), saved)
        require_one_rate(one for one in self._disagreements if one.name not in spreading.replaced)
        if roots is saved:
            return {}
        return {one.path: one.with_root(own) for one, own in zip(self._ranks, roots, strict=True)}


class _Spreading:
    """Each list of values has one for each rank. What no edit has changed stays each rank's own."""

    def __init__(self, saved_as: dict[int, list[Any]], rank_count: int) -> None:
        self._saved_as, self._rank_count = saved_as, rank_count
        # The paths at which all ranks were given one value.
        self.replaced: set[str] = set()

    def spread(self, path: str, old: Any, new: Any, saved: list[Any]) -> list[Any]:
        """Gives `saved` itself if nothing has changed."""
        if not differs(old, new):
            return saved
        progress.check()
        if all(isinstance(one, dict) for one in (old, new, *saved)):
            return self._entries(path, old, new, saved)
        are_lists = all(type(one) is list and len(one) == len(old) for one in (old, new, *saved))
        if id(old) in self._saved_as and type(old) is list and is_own_state(path):
            if type(new) is not list or len(new) != len(old):
                raise Refused(tr("{path} must keep one item for each rank.", path=path))
            return new
        if are_lists and not tree.SCALARS.issuperset(map(type, old)):
            columns = [
                self.spread(tree.join(path, at), old[at], new[at], [one[at] for one in saved])
                for at in range(len(new))
            ]
            return [list(items) for items in zip(*columns, strict=True)]
        self.replaced.add(path)
        return self._fresh(path, new, [old])

    def _entries(self, path: str, old: Any, new: Any, saved: list[Any]) -> list[Any]:
        columns = {}
        for position, (key, value) in enumerate(new.items()):
            below = tree.join(path, tree.key_text(key, position))
            if key in old:
                columns[key] = self.spread(below, old[key], value, [one.get(key, ABSENT) for one in saved])
            else:
                columns[key] = self._fresh(below, value, list(old.values()))
        made = self._dicts(new, columns)
        for entries, own in zip(made, saved, strict=True):
            entries.update({key: value for key, value in own.items() if key not in old})
        return made

    def _dicts(self, like: Any, columns: dict[Any, list[Any]]) -> list[Any]:
        made = []
        for rank in range(self._rank_count):
            made.append(
                type(like)({key: held[rank] for key, held in columns.items() if held[rank] is not ABSENT})
            )
            if type(like) is Ordered:
                made[-1].state = like.state
        return made

    def _fresh(self, path: str, value: Any, neighbours: list[Any]) -> list[Any]:
        """A value that is new at its path. A new tensor is cut up as a neighbour of its shape is."""
        if isinstance(value, Tensor):
            return self._saved_as.get(id(value)) or self._cut_up(path, value, neighbours)
        if isinstance(value, dict):
            columns = {key: self._fresh(tree.join(path, key), one, []) for key, one in value.items()}
            return self._dicts(value, columns)
        if type(value) is list and value:
            items = [self._fresh(tree.join(path, at), one, []) for at, one in enumerate(value)]
            return [list(of_rank) for of_rank in zip(*items, strict=True)]
        return [value] * self._rank_count

    def _cut_up(self, path: str, tensor: Tensor, neighbours: list[Any]) -> list[Any]:
        for like in neighbours:
            if isinstance(like, Tensor) and (like.shape, like.dtype) == (tensor.shape, tensor.dtype):
                saved = self._saved_as[id(like)]
                return [with_values(one, tensor) if is_sharded(one) else tensor for one in saved]
        if tensor.shape and self._rank_count > 1:
            raise Refused(
                tr(
                    "{path} has a new shape or type, and the ranks' files do not say how to cut that up. "
                    "Export the checkpoint instead.",
                    path=path,
                )
            )
        return [tensor] * self._rank_count
