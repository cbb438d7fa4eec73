"""Writes the edits of a gathered tree back to the files of Paddle's ranks, piece by piece."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import differs
from explorer.core.derived import origins
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.tensor import Tensor
from explorer.formats.folders.paddle.distributed_index import Change, Entry, KeyPath, Piece, changed_metadata
from explorer.formats.folders.paddle.distributed_tensors import piece_of
from explorer.formats.paddle.specs import MASTER_ENDING, MASTER_WEIGHTS, NAME_TABLE


@dataclass(frozen=True)
class RankFiles:
    index: Checkpoint
    # By their names.
    ranks: dict[str, Checkpoint]
    # These three are by flat key. A path is the tensor's in the tree, which may not be the saved one.
    entries: dict[str, Entry]
    tensors: dict[str, Tensor]
    paths: dict[str, KeyPath]

    def scatter(self, root: Any) -> dict[Location, Checkpoint]:
        found = self._by_former_key(root)
        kept = {key: self._change(key, path, tensor) for key, (path, tensor) in found.items()}
        if len({change.key for change in kept.values()}) < len(kept):
            raise Refused(tr("Two tensors would have the same key in {index}.", index=self.index.name))
        roots = {name: self._share(name, found, kept) for name in self.ranks}
        files = [(self.ranks[name], share) for name, share in roots.items()]
        same = {key: Change(key, self.entries[key].path, one.dtype.name) for key, one in self.tensors.items()}
        edited = {old.path: replace(old, root=new) for old, new in files if differs(old.root, new)}
        if kept != same or len(kept) < len(self.entries):
            edited[self.index.path] = replace(self.index, root=changed_metadata(self.index.root, kept))
        return edited

    @cached_property
    def _pieces(self) -> dict[tuple[str, str], Piece]:
        """By flat key and file."""
        return {
            (key, name): piece
            for key, entry in self.entries.items()
            for piece in reversed(entry.pieces)
            for name in piece.files
        }

    def _by_former_key(self, root: Any) -> dict[str, tuple[KeyPath, Tensor]]:
        """Each tensor of the edited tree with its path, by the key of the one in whose place it is."""
        by_path = {path: key for key, path in self.paths.items()}
        by_source = {id(origins(tensor)[0][0]): key for key, tensor in self.tensors.items()}
        found: dict[str, tuple[KeyPath, Tensor]] = {}
        for path, value in _leaves(root):
            key = (
                by_source.get(id(origins(value)[0][0]), by_path.get(path))
                if isinstance(value, Tensor)
                else None
            )
            if key is None or key in found or value.shape != self.entries[key].shape:
                raise Refused(
                    tr(
                        "{index} does not say how the ranks would share {path}, so their files cannot hold "
                        "it. Export the checkpoint to one file, and edit that.",
                        index=self.index.name,
                        path="/".join(path),
                    )
                )
            found[key] = path, value
        return found

    def _change(self, key: str, path: KeyPath, tensor: Tensor) -> Change:
        saved = self.entries[key].path
        if path == self.paths[key]:
            return Change(key, saved, tensor.dtype.name)
        if saved != self.paths[key] and path[-2:-1] == (MASTER_WEIGHTS,):
            path = (*path[:-2], path[-1] + MASTER_ENDING)
        return Change(".".join(path), path, tensor.dtype.name)

    def _share(
        self, name: str, found: dict[str, tuple[KeyPath, Tensor]], kept: dict[str, Change]
    ) -> dict[str, Any]:
        """The new root of one rank's file."""
        saved, share = self.ranks[name].root, {}
        for key, value in saved.items():
            if key in kept:
                tensor = found[key][1]
                piece = self._pieces.get((key, name))
                is_new = piece is not None and tensor is not self.tensors[key]
                share[kept[key].key] = piece_of(tensor, piece) if piece and is_new else value
            elif key not in self.entries:
                share[key] = value
        if isinstance(table := saved.get(NAME_TABLE), dict):
            moved = {
                kept[key].key if key in kept else key: internal
                for key, internal in table.items()
                if key in kept or key not in self.entries
            }
            share[NAME_TABLE] = moved
        return share


def _leaves(root: Any) -> Iterator[tuple[KeyPath, Any]]:
    pending: list[tuple[KeyPath, Any]] = [((), root)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            pending += [((*path, str(key)), child) for key, child in reversed(value.items())]
        else:
            yield path, value
