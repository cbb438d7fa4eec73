"""The spec that says all that the rest of the program needs to know of a file format.

A spec is cheap to import: it names its reader and its writer with `Lazy`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, Protocol

from explorer.core.checkpoint import Checkpoint, Format, stored_bytes
from explorer.core.files import File
from explorer.core.progress import Progress
from explorer.core.source import Buffer
from explorer.core.speed import Declaration
from explorer.core.tensor import Tensor
from explorer.formats.zip.archive import Listing


class Contents(Protocol):
    """What a writer is given."""

    @property
    def root(self) -> Any: ...

    @property
    def metadata(self) -> dict[str, str]: ...

    @property
    def keep_devices(self) -> bool: ...


Reader = Callable[[File], Checkpoint]
Write = Callable[[Buffer], None]
Writer = Callable[[Contents, Write], None]


class FormatSpec(Declaration):
    """A format that is read. A spec is a constant, and is compared by identity."""

    name: str
    title: str
    # Whose weight layout its files have, if the format settles that.
    framework: str | None = None
    # What an opened file is called, where that is not the name and title above.
    opens_as: Format | None = None

    # The usual one first. Reading never depends on them.
    suffixes: tuple[str, ...] = ()
    # Those that nothing but a checkpoint has, so that an unreadable file with one is damaged.
    sure_suffixes: tuple[str, ...] = ()
    # Those of files that hold less than a model or its training state, which a history leaves out.
    minor_suffixes: tuple[str, ...] = ()
    # If it keeps the optimizer in a file of its own: that file's suffix, by the suffix of the weights.
    state_suffixes: Mapping[str, str] = MappingProxyType({})
    # Whether its files are more often results or data sets. A history then wants a number in their names.
    is_general_purpose: bool = False

    # Whether a file starts as this format does, and its reader. Some formats are found by another's reader.
    sniff: Callable[[bytes], bool] | None = None
    read: Reader | None = None
    # The same for a format that is a zip archive, which is known by its records.
    sniff_zip: Callable[[Listing], bool] | None = None
    read_zip: Callable[[File, Listing], Checkpoint] | None = None
    # For a zip archive that has lost its end. It raises EOFError if nothing of this format is left.
    recover_zip: Reader | None = None

    # The trainer that its title names already.
    trainer: str | None = None
    # Whether a file says which device each tensor was on.
    records_devices: bool = False
    # Whether a file that does not say whose layout it has nearly always has torch's.
    is_usually_torch: bool = False
    # Where the tree has a frozen program's weights, which have lost their names.
    constants_path: str | None = None

    # The name of the format that edits are saved in, if that is another, and what to say of that.
    saved_as: str | None = None
    note_on_saving: str | None = None

    # Writes such a file anew where a pickle holds it as bytes, if `can_nest` accepts its changed root.
    write_nested: Writer | None = None
    can_nest: Callable[[Any], bool] = staticmethod(lambda root: True)
    # Whether a pickle may hold one for each tensor, so that the limit on nested files does not count them.
    nests_without_limit: bool = False

    @cached_property
    def identity(self) -> Format:
        """What its reader gives a checkpoint as its `format`."""
        return self.opens_as or Format(self.name, self.title, self.framework)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class Target(FormatSpec):
    """A format that can be written too. Its `name` is what the option `to` takes."""

    write: Writer

    # A whole tree, tensors by name, one tensor, or something that is no checkpoint.
    holds: Literal["tree", "names", "tensor", "other"] = "tree"
    can_hold: Callable[[Tensor], bool] = staticmethod(lambda tensor: True)
    # Whether tensors stay as torch has them: views of shared storages, with their devices and attributes,
    # and sparse, quantized or meta.
    holds_torch_tensors: bool = False
    # The metadata of any source, only that of a source in the same format, or none.
    holds_metadata: Literal["any", "own", "none"] = "none"
    # Names that no tensor can have.
    reserved_keys: tuple[str, ...] = ()
    # Suffixes under which the file would not load, each with the reason.
    barred_suffixes: Mapping[str, str] = MappingProxyType({})
    # What the weights are called in a folder of shards. A format without such a name is not sharded.
    name_in_folder: str | None = None
    # For a format that holds one tensor: what to tell the user of how this one is written.
    note_on: Callable[[Tensor], str | None] = staticmethod(lambda tensor: None)
    # About how much each tensor adds to the index.
    index_bytes: int = 100

    # An output is verified by opening it again. A format that cannot be opened compares the file with its
    # one tensor instead, and gives the cause if they differ.
    compare: Callable[[Tensor, Path, Progress], str | None] | None = None
    # Names the loader in resources/verify for the reopened output, or gives None if that would run the
    # file's code. Without one, no framework is asked to load the output.
    loader: Callable[[Checkpoint], str | None] | None = None
    # What that loader imports.
    loader_packages: tuple[str, ...] = ()

    def size_of(self, tensors: list[Tensor]) -> int:
        """An estimate, exact but for the index."""
        values = stored_bytes(tensors) if self.holds_torch_tensors else sum(one.nbytes for one in tensors)
        return values + self.index_bytes * len(tensors)
