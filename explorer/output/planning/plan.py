"""What an output will be, settled before anything is written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from explorer.convert.weights.evidence import Decision
from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint, stored_bytes
from explorer.core.derived import origins
from explorer.core.errors import Refused
from explorer.core.remedies import shell_line
from explorer.core.source import MemorySource
from explorer.core.speed import paused_gc
from explorer.core.tensor import Tensor
from explorer.edits.apply import Edited
from explorer.output.planning.inputs import FileSet, Input, files_of
from explorer.output.planning.rows import LEFT_OUT, Row
from explorer.output.targets import COPY, TORCH, Target

# How many lost tensors a warning names. The source checkpoint lists them all.
LOST_NAMED = 12
_INDEX_BYTES = {"torch": 320, "npz": 300}


@dataclass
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
        tensors = [tensor for _, tensor in self.index.tensors]
        values = stored_bytes(tensors) if self.target is TORCH else sum(tensor.nbytes for tensor in tensors)
        bare = {storage: storage.nbytes for _, storage in self.index.storages}
        return values + sum(bare.values()) + _INDEX_BYTES.get(self.target.name, 100) * len(tensors)


@dataclass
class Plan:
    source: Checkpoint | None
    files: list[OutputFile]
    # When the files make up a new folder, it appears whole or not at all.
    folder: Path | None = None
    notes: list[str] = field(default_factory=list)
    # What will not be as the user probably expects: values left out, mismatches with the template.
    warnings: list[str] = field(default_factory=list)
    code: str = ""
    # By id() of a target tensor: its layer's name and what that was decided to be.
    decisions: dict[int, tuple[str, Decision]] = field(default_factory=dict)
    # By id() of a source tensor: why it is left out, where `omission` does not say it.
    omissions: dict[int, str] = field(default_factory=dict)
    omission: str = "dropped"
    # For a copy of a folder: where each of its links leads, the mode of each folder, and the files of
    # another run that are in the way.
    links: dict[Path, Path] = field(default_factory=dict)
    folders: dict[Path, int] = field(default_factory=dict)
    superseded: list[Path] = field(default_factory=list)
    # For shards: the name that they have as a whole.
    sharded_as: Path | None = None
    # What the run needs besides the source, such as a template or the other files of a batch.
    protected: FileSet = field(default_factory=FileSet)
    converts: bool = False
    edited: Edited | None = None

    def protecting(self, files: FileSet) -> Plan:
        """The same plan, which must not replace these either."""
        return replace(self, protected=self.protected.union(files))

    def with_by_product(self, other: Plan) -> Plan:
        """The same plan, which writes a recipe or the like too."""
        return replace(self, files=[*self.files, *other.files])

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def lost(self) -> tuple[str, ...]:
        return self.source.lost if self.source else ()

    @property
    def tensor_count(self) -> int:
        return sum(len(file.index.tensors) for file in self.files)

    @cached_property
    def questions(self) -> dict[str, Decision]:
        return {name: decision for name, decision in self.decisions.values() if decision.certainty == "open"}

    def require_answers(self) -> None:
        if not self.questions:
            return
        lines = [f"{text.counted(len(self.questions), 'layer')} cannot be converted without your decision:"]
        for name, decision in list(self.questions.items())[:20]:
            answers = " or ".join(
                shell_line(["--layer", f"{name or 'weight'}={kind}"]) for kind in decision.choices
            )
            lines.append(f"  {name + '.' * bool(name)}weight: {decision.reason}. Choose {answers}")
        lines += [f"  and {len(self.questions) - 20:,} more"] * (len(self.questions) > 20)
        lines.append(
            "A glob covers many, and --like FILE takes the answers from a checkpoint of the target model."
        )
        raise Refused("\n".join(lines))

    @cached_property
    def rows(self) -> list[Row]:
        """A row for each tensor written and each left out. Those that need a decision come first."""
        with paused_gc():
            return sorted(self._rows(), key=lambda row: not row.choices)

    def _rows(self) -> Iterator[Row]:
        if self.source is None:
            return
        paths: dict[int, list[str]] = defaultdict(list)
        for path, tensor in self.source.tensors:
            paths[id(tensor)].append(path)
        used: set[int] = set()
        for file in self.files:
            for path, tensor in file.index.tensors:
                inputs, steps = origins(tensor)
                used.update(map(id, inputs))
                known = [paths[id(one)] for one in inputs if id(one) in paths]
                source = " + ".join(path if path in own else own[0] for own in known)
                steps = [*_plain_steps(source, path, inputs, file), *steps]
                yield self._row(source, path, tensor, steps)._replace(file=file.path.name)
        for path, tensor in self.source.tensors:
            if id(tensor) not in used:
                yield Row(
                    path,
                    "",
                    tensor.shape,
                    tensor.dtype.name,
                    LEFT_OUT,
                    self.omissions.get(id(tensor), self.omission),
                )

    def _row(self, source: str, target: str, tensor: Tensor, steps: list[str]) -> Row:
        row = Row(source, target, tensor.shape, tensor.dtype.name, ", ".join(steps) or "copy", "")
        if id(tensor) not in self.decisions:
            return row
        layer, decision = self.decisions[id(tensor)]
        if decision.certainty == "open":
            return row._replace(
                action="decide", reason=decision.reason, layer=layer, choices=decision.choices
            )
        guessed = ", inferred" * (decision.certainty == "inferred")
        reason = f"{decision.kind}{guessed}: {decision.reason}" if decision.reason else ""
        return row._replace(reason=reason, layer=layer)


def _plain_steps(source: str, target: str, inputs: list[Tensor], file: OutputFile) -> list[str]:
    if not source:
        return ["add"]
    renamed = target and "+" not in source and source.rpartition("/")[2] != target.rpartition("/")[2]
    moved = inputs[0].device != "cpu" and not file.keep_devices
    return ["rename"] * bool(renamed) + ["to CPU"] * moved


def plan_bytes(content: bytes, path: Path, inputs: Iterable[Input] = ()) -> Plan:
    """A report or a picture is saved as safely as a checkpoint, and never over one of its `inputs`."""
    return Plan(None, [OutputFile(path, COPY, MemorySource(content), made_from=files_of(inputs))])
