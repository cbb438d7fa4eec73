"""One file of an output: its name, its format, and what it will hold."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.core.speed import paused_gc
from explorer.formats.paddle.pickled import bfloat16_doubts
from explorer.formats.spec import Target
from explorer.output.planning.inputs import FileSet
from explorer.output.targets import COPY
from explorer.training.weights.name_table import has_name_table, set_name_table


@dataclass(frozen=True, eq=False)
class OutputFile:
    path: Path
    target: Target
    root: Any
    metadata: dict[str, str] = field(default_factory=dict)
    keep_devices: bool = False
    # For a saved edit: the file that this is a copy or a new version of.
    original: Path | None = None
    # For a by-product, such as a report or a recipe: the inputs that it must not replace.
    made_from: FileSet | None = None

    @property
    def is_by_product(self) -> bool:
        return self.made_from is not None

    @cached_property
    def index(self) -> tree.Index:
        with paused_gc():
            return tree.index(None if self.target.holds == "other" else self.root)

    @cached_property
    def size(self) -> int:
        """An estimate, exact but for the index."""
        if self.target is COPY:
            return int(self.root.size)
        bare = {storage for _, storage in self.index.storages}
        tensors = [tensor for _, tensor in self.index.tensors]
        return self.target.size_of(tensors) + sum(storage.nbytes for storage in bare)


def with_every_dtype_held(file: OutputFile, source: Checkpoint) -> OutputFile:
    """Refuses a file whose format cannot hold the dtype of one of its tensors."""
    unheld = [(path, tensor) for path, tensor in file.index.tensors if not file.target.can_hold(tensor)]
    stays_in_paddle = file.target.framework == source.format.framework == "paddle"
    if unheld and stays_in_paddle and (keeping_arrays := _keeping_arrays(file)):
        file = keeping_arrays
        unheld = [(path, tensor) for path, tensor in unheld if tensor.traits.origin is None]
    if not unheld:
        return file
    unnamed = tr("the tensor")
    names = [f"{path or unnamed} ({tensor.dtype.name})" for path, tensor in unheld]
    problem = tr("{format} cannot hold {tensors}.", format=file.target.title, tensors=text.some(names))
    if all(tensor.dtype.kind == "float" for _, tensor in unheld):
        raise ChoiceNeeded(problem, "dtype", [Remedy("dtype", "float32")])
    advice = tr("Leave it out with {drop}, or choose another format.", drop=Remedy("drop"))
    raise Refused(sentences(problem, advice, *bfloat16_doubts(source)))


def _keeping_arrays(file: OutputFile) -> OutputFile | None:
    """Paddle makes tensors of all bare arrays, unless the file has a named tensor or a name table."""
    if any(tensor.traits.paddle_name is not None for _, tensor in file.index.tensors):
        return file
    if not isinstance(file.root, dict):
        return None
    if has_name_table(file.root):
        return file
    root = dict(file.root)
    set_name_table(root, {})
    return replace(file, root=root)
