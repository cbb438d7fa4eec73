"""What is on the disk where a plan writes: the files that it would replace, and the inputs among them."""

import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.formats.folders.splitting import index_path
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX, WEIGHTS_SUFFIX
from explorer.output.planning.inputs import FileSet, files_of
from explorer.output.planning.plan import Plan
from explorer.output.write import stale

# Leave to replace whatever is in the way, or only the files that the user was asked about.
Force = bool | Collection[Path]


class Destination:
    """As the disk is when this is made."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.outputs = [file for file in plan.files if not file.is_by_product]
        written = [*(file.path for file in plan.files), *plan.links]
        self.replaced = [path for path in written if os.path.lexists(path)]
        old = self._old_files(set(written))
        can_stay = self._is_source_that_can_stay(old)
        # Old files that must go with what is replaced.
        self.removed = [] if can_stay else old
        # Old files that stay because they are the source.
        self.kept = old if can_stay else []

    @cached_property
    def touched(self) -> FileSet:
        return FileSet([*self.replaced, *self.removed])

    # The inputs

    @property
    def source(self) -> Checkpoint | None:
        """With all its parts, though a save may write only one."""
        return self.plan.edited.checkpoint if self.plan.edited else self.plan.source

    @property
    def source_parts(self) -> list[Checkpoint]:
        return self.source.parts_or_whole if self.source else []

    @cached_property
    def other_inputs(self) -> FileSet:
        return files_of(self.source.attached if self.source else ()).union(self.plan.protected)

    @cached_property
    def _files_of_parts(self) -> list[tuple[Checkpoint, FileSet]]:
        return [(part, FileSet(file.path for file in part.files)) for part in self.source_parts]

    def part_with(self, path: Path) -> Checkpoint | None:
        """The part of the source that this file belongs to."""
        return next((part for part, files in self._files_of_parts if path in files), None)

    def source_half(self, suffix: str) -> Path | None:
        for part in self.source_parts:
            if isinstance(part.path, Path) and part.path.suffix.lower() == suffix:
                return part.path
        return None

    @cached_property
    def in_place(self) -> bool:
        """Whether an export's source was also named as its output."""
        plan = self.plan
        names = [file.path for file in self.outputs]
        if plan.folder:
            names.append(plan.folder)
        if plan.sharded_as:
            names += [plan.sharded_as, index_path(plan.sharded_as)]
        return plan.source is not None and plan.edited is None and plan.source.path in FileSet(names)

    def writes_same_tensors_as(self, part: Checkpoint) -> bool:
        written = {path: tensor.identity for file in self.outputs for path, tensor in file.index.tensors}
        return written == {path: tensor.identity for path, tensor in part.tensors}

    # The old files

    @cached_property
    def weights_names(self) -> list[Path]:
        """The outputs' names under which a loader also looks for shards."""
        if self.plan.sharded_as:
            return [self.plan.sharded_as]
        if self.plan.folder:
            return []
        return [file.path for file in self.outputs if file.target.name_in_folder]

    def _old_files(self, written: set[Path]) -> list[Path]:
        found = [path for path in self.plan.superseded if os.path.lexists(path)]
        found += [path for name in self.weights_names for path in stale.other_forms(name)]
        for file in self.outputs:
            if file.target.framework == "paddle" or self.plan.folder:
                halves = stale.foreign_halves(file.path, self.source_half(WEIGHTS_SUFFIX), OPTIMIZER_SUFFIX)
                found += [path for path in halves if not self._is_input(path)]
        # Where the disk ignores case, an old file may be listed under another spelling of an output's name.
        replaced, spellings = FileSet(self.replaced), {caseless(path) for path in self.replaced}
        return [
            path
            for path in dict.fromkeys(found)
            if path not in written and not (path in replaced and caseless(path) in spellings)
        ]

    def _is_input(self, path: Path) -> bool:
        return self.part_with(path) is not None or path in self.other_inputs

    def _is_source_that_can_stay(self, old: list[Path]) -> bool:
        """A source that loaders prefer to the output does no harm while the two hold the same tensors."""
        part = self.part_with(old[0]) if old else None
        return (
            part is not None
            and not self.in_place
            and all(self.part_with(path) is part for path in old)
            and not any(self.part_with(path) for path in self.replaced)
            and self.writes_same_tensors_as(part)
        )


def caseless(path: Path) -> str:
    return str(Path(os.path.realpath(path.parent), path.name)).casefold()
