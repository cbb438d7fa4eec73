"""An opened checkpoint."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from itertools import islice
from typing import Any, NamedTuple, Self, TypeVar

from explorer.core import text, tree
from explorer.core.account import Disagreement, SideData, Unread, named_under
from explorer.core.dequantized import Dequantized
from explorer.core.errors import CheckpointError
from explorer.core.files import File, FileChange
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location
from explorer.core.source import ByteSource
from explorer.core.speed import paused_gc
from explorer.core.tensor import Encoded, StoredTensor, Tensor

T = TypeVar("T")

_KEYS_SUGGESTED = 8


class Format(NamedTuple):
    name: str
    title: str
    framework: str | None
    # For shards and compressed files: the format of what they hold.
    inner: Format | None = None


# Takes an edited root of a tree that was gathered from several files, and gives the files that must change to
# hold it: each as a checkpoint to write in its own format, or as its bytes. It refuses what they cannot hold.
Scatter = Callable[[Any], Mapping[Location, "Checkpoint | ByteSource"]]


class NoSuchNode(CheckpointError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True, eq=False, repr=False)
class Checkpoint:
    """A tree of plain values and lazy tensors. It is never changed: an edit makes a new one.

    One made of several files has them as `parts`, and a root that maps their names to their roots.
    """

    path: Location
    format: Format
    root: Any
    files: tuple[File, ...]
    metadata: dict[str, str] = field(default_factory=dict)
    parts: dict[str, Checkpoint] = field(default_factory=dict)
    attached: tuple[Checkpoint, ...] = ()
    # Every class and function that its pickles name, whether or not the result is in the tree.
    names: frozenset[str] = frozenset()
    # Set when it was salvaged from a file that ends early: the paths of the tensors that are not in the tree.
    cut_short: bool = False
    lost: tuple[str, ...] = ()
    # The folder that was named, if one was.
    folder: Location | None = None
    # With the tree, these two account for every file and part.
    side_data: tuple[SideData, ...] = ()
    unread: tuple[Unread, ...] = ()
    # Other checkpoints of its run that lie inside its folder. They are no part of it.
    other_saves: tuple[Location, ...] = ()
    # For a tree that is gathered from the files of several ranks.
    scatter: Scatter | None = None
    disagreements: tuple[Disagreement, ...] = ()
    # Set if only the first rank's file was read. It reads the others, as the first use of a tensor does.
    gather: Callable[[], Checkpoint] | None = None
    # Files that repeat values of the tree, as 16-bit weights do their masters. Their checksums are checked.
    duplicates: tuple[SideData, ...] = ()
    # What the reader could not settle.
    notes: tuple[str, ...] = ()
    # From a saved program: the class of each layer, and the model's own name for each internal one.
    classes: dict[str, str] = field(default_factory=dict)
    model_names: dict[str, str] = field(default_factory=dict)
    # Other halves that were found by their names. They close with it.
    opened_since: list[Checkpoint] = field(default_factory=list)
    _derived: dict[object, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        file: File,
        format: Format,
        root: Any,
        metadata: dict[str, str] | None = None,
        names: Iterable[str] = (),
    ) -> Self:
        return cls(file.path, format, root, (file,), metadata or {}, names=frozenset(names))

    @classmethod
    def joining(cls, path: Location, format: Format, parts: dict[str, Checkpoint]) -> Self:
        files = tuple(file for part in parts.values() for file in part.files)
        names = frozenset().union(*(part.names for part in parts.values()))
        return cls(
            path,
            format,
            {name: part.root for name, part in parts.items()},
            files,
            parts=parts,
            names=names,
            cut_short=any(part.cut_short for part in parts.values()),
            lost=tuple(tree.join(name, lost) for name, part in parts.items() for lost in part.lost),
            side_data=tuple(one for name, part in parts.items() for one in named_under(name, part.side_data)),
            unread=tuple(one for name, part in parts.items() for one in named_under(name, part.unread)),
            disagreements=tuple(
                one for name, part in parts.items() for one in named_under(name, part.disagreements)
            ),
            notes=tuple(dict.fromkeys(note for part in parts.values() for note in part.notes)),
        )

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def parts_or_whole(self) -> list[Checkpoint]:
        return list(self.parts.values()) or [self]

    @property
    def is_gathered(self) -> bool:
        """Whether it, or one of its parts, is one tree out of several files."""
        return any(one.scatter for one in (self, *self.parts.values()))

    @property
    def file_keys(self) -> list[str]:
        """The top-level keys under which a whole file lies. A gathered tree has others beside them."""
        if self.parts or not self.scatter or not isinstance(self.root, dict):
            return list(self.parts)
        return [file.path.name for file in self.files if file.path.name in self.root]

    @property
    def beside_tree(self) -> list[SideData | Unread]:
        """What writing the tree would leave behind."""
        others: list[SideData | Unread] = [*self.side_data, *self.unread]
        return [one for one in others if not one.carried]

    @property
    def broken(self) -> list[Unread]:
        """The files and parts that a resume needs, and that could not be read."""
        return [one for one in self.unread if one.needed and not one.carried]

    @cached_property
    def index(self) -> tree.Index:
        with paused_gc():
            return tree.index(self.root)

    @property
    def tensors(self) -> list[tuple[str, Tensor]]:
        """Every tensor with its path, in file order. A shared tensor is listed under each key."""
        return self.index.tensors

    def metadata_at(self, path: str) -> dict[str, str]:
        """That of the file which holds this node."""
        return next((part for name, part in self.parts.items() if tree.is_within(path, name)), self).metadata

    def with_root(self, root: Any) -> Checkpoint:
        parts = {name: part.with_root(root[name]) for name, part in self.parts.items() if name in root}
        return replace(self, root=root, parts=parts)

    def with_ranks_compared(self) -> Checkpoint:
        """With `disagreements` and `unread` complete. Raises Unreadable if the ranks make no whole."""
        wholes = {name: one.gather() for name, one in {"": self, **self.parts}.items() if one.gather}
        if not wholes:
            return self
        unread = [one for name, whole in wholes.items() for one in named_under(name, whole.unread)]
        differing = [one for name, whole in wholes.items() for one in named_under(name, whole.disagreements)]
        return replace(
            self,
            unread=tuple(dict.fromkeys((*self.unread, *unread))),
            disagreements=tuple(dict.fromkeys((*self.disagreements, *differing))),
        )

    def _find(self, path: str) -> tree.Place | None:
        return tree.locate(self.root, path) or tree.locate(self.root, path.strip("/"))

    def locate(self, path: str) -> tree.Place:
        place = self._find(path)
        if place is None:
            problem = tr("{name} has nothing at {path}.", name=self.name, path=path)
            top = [name for name, _ in islice(tree.named_children(self.root), _KEYS_SUGGESTED)]
            hint = tr("Paths start with keys such as {keys}.", keys=text.listed(top)) if top else ""
            raise NoSuchNode(sentences(problem, hint))
        return place

    def __getitem__(self, path: str) -> Any:
        return self.locate(path).value

    def __contains__(self, path: str) -> bool:
        return self._find(path) is not None

    def __iter__(self) -> Iterator[str]:
        return (path for path, _ in self.tensors)

    def changed_files(self) -> list[tuple[Location, FileChange]]:
        """The files that are no longer as they were opened. It takes a stat each, or a request for a URL."""
        own = [(file.path, change) for file in self.files if (change := file.change())]
        return own + [changed for other in self.attached for changed in other.changed_files()]

    def close(self) -> None:
        for file in self.files:
            file.close()
        for other in (*self.attached, *self.opened_since):
            other.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Checkpoint {self.name}: {self.format.name}, {len(self.tensors)} tensors>"


def per_checkpoint(compute: Callable[[Checkpoint], T]) -> Callable[[Checkpoint], T]:
    """Compute once for each checkpoint, and keep the result for as long as it lives."""

    @wraps(compute)
    def cached(checkpoint: Checkpoint) -> T:
        if compute not in checkpoint._derived:
            with paused_gc():
                # If two threads compute at once, both must go on with the same objects.
                checkpoint._derived.setdefault(compute, compute(checkpoint))
        result: T = checkpoint._derived[compute]
        return result

    return cached


def stored_bytes(tensors: list[Tensor]) -> int:
    """The room that tensors take in a torch file: shared bytes count once, and a view brings its storage."""
    sizes: dict[object, int] = {}
    for tensor in tensors:
        if isinstance(tensor, StoredTensor):
            sizes[tensor.storage] = tensor.storage.nbytes
        elif isinstance(tensor, Dequantized):
            # Its scales may be among the tensors too.
            for part in tensor.parts:
                held = part.storage if isinstance(part, StoredTensor) else part
                sizes[held] = held.nbytes
        elif isinstance(tensor, Encoded):
            sizes[tensor.identity] = stored_bytes(list(tensor.parts))
        else:
            sizes[tensor.identity] = tensor.nbytes
    return sum(sizes.values())
