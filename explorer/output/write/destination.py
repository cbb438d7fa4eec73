"""Settles what an output would replace, and refuses what it must not."""

import os
import shutil
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused, Unreadable, WriteFailed
from explorer.formats.detect import head_of, reader_for
from explorer.formats.folders.layouts import TRAINER_PARTS
from explorer.formats.folders.shards import index_path
from explorer.output.planning.inputs import FileSet, files_of
from explorer.output.planning.plan import OutputFile, Plan
from explorer.output.targets import PADDLE, SAFETENSORS, TORCH
from explorer.output.write import stale
from explorer.storage.locations import is_file, open_source

# Leave to replace whatever is in the way, or only the files that the user was asked about.
Force = bool | Collection[Path]


def may_replace(force: Force, path: Path) -> bool:
    return path in force if isinstance(force, Collection) else bool(force)


def require_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise Refused(f"{path} exists already. Choose another name, or replace it with --force.")


class Destination:
    """What is on the disk now where a plan writes."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._outputs = [file for file in plan.files if not file.is_by_product]
        self.written = [*(file.path for file in plan.files), *plan.links]
        self.replaced = [path for path in self.written if os.path.lexists(path)]
        # Old files that must go with what is replaced, and those that stay because they are the source.
        self.removed, self._kept = self._old_files(), list[Path]()
        if self._source_can_stay():
            self.removed, self._kept = [], self.removed

    # The inputs

    @cached_property
    def _whole(self) -> Checkpoint | None:
        return self._plan.edited.checkpoint if self._plan.edited else self._plan.source

    @cached_property
    def _parts(self) -> list[tuple[Checkpoint, FileSet]]:
        parts = self._whole.parts_or_whole if self._whole else []
        return [(part, FileSet(file.path for file in part.files)) for part in parts]

    @cached_property
    def _other_inputs(self) -> FileSet:
        others = files_of(self._whole.attached if self._whole else ())
        others.update(self._plan.protected)
        return others

    def _part_with(self, path: Path) -> Checkpoint | None:
        return next((part for part, files in self._parts if path in files), None)

    @cached_property
    def _in_place(self) -> bool:
        """Whether an export's source was also named as its output."""
        plan = self._plan
        names = [file.path for file in self._outputs]
        if plan.folder:
            names.append(plan.folder)
        if whole := plan.sharded_as:
            names += [whole, index_path(whole)]
        return plan.source is not None and plan.edited is None and plan.source.path in FileSet(names)

    def _holds_the_same_as(self, part: Checkpoint) -> bool:
        written = {path: tensor.identity for file in self._outputs for path, tensor in file.index.tensors}
        return written == {path: tensor.identity for path, tensor in part.tensors}

    # The old files

    @cached_property
    def _weights_names(self) -> list[Path]:
        if self._plan.sharded_as:
            return [self._plan.sharded_as]
        if self._plan.folder:
            return []
        return [file.path for file in self._outputs if file.target in (TORCH, SAFETENSORS)]

    def _old_files(self) -> list[Path]:
        found = [path for path in self._plan.superseded if os.path.lexists(path)]
        found += [path for name in self._weights_names for path in stale.other_forms(name)]
        for file in self._outputs:
            if file.target is PADDLE or self._plan.folder:
                found += [
                    path
                    for path in stale.foreign_halves(file.path, self._source_half(".pdparams"), ".pdopt")
                    if not self._part_with(path) and path not in self._other_inputs
                ]
        written = set(self.written)
        # Where the disk ignores case, an old file may be listed under another spelling of an output's name.
        replaced, spellings = FileSet(self.replaced), {_caseless(path) for path in self.replaced}
        return [
            path
            for path in dict.fromkeys(found)
            if path not in written and not (path in replaced and _caseless(path) in spellings)
        ]

    def _source_half(self, suffix: str) -> Path | None:
        paths = (part.path for part, _ in self._parts)
        return next(
            (path for path in paths if isinstance(path, Path) and path.suffix.lower() == suffix), None
        )

    def _source_can_stay(self) -> bool:
        """A source that loaders prefer to the output does no harm while the two hold the same tensors."""
        part = self._part_with(self.removed[0]) if self.removed else None
        return (
            part is not None
            and not self._in_place
            and all(self._part_with(path) is part for path in self.removed)
            and not any(self._part_with(path) for path in self.replaced)
            and self._holds_the_same_as(part)
        )

    # The checks

    def check(self, force: Force) -> None:
        self._check_place()
        self.check_inputs()
        self._check_leave(force)
        self._check_source_is_current()

    def check_inputs(self) -> None:
        """No leave to replace covers these."""
        for file in self._plan.files:
            if file.is_by_product:
                self._check_by_product(file)
        originals = {file.path: file.original for file in self._outputs}
        # A link that replaces a link loses nothing, though both may lead to an input.
        links = [path for path in self._plan.links if not path.is_symlink()]
        for path in (*originals, *links, *self.removed):
            original = originals.get(path)
            if original and path in FileSet([original]):
                continue
            if other := self._other_inputs.find(path):
                raise self._needed(path, other)
            if (part := self._part_with(path)) and not self._may_replace(part):
                raise self._needed(path, path)

    def _may_replace(self, part: Checkpoint) -> bool:
        """A part goes whole or not at all. Unless the export is in place, it must lose nothing by that."""
        if self._plan.edited or not all(file.path in self._touched for file in part.files):
            return False
        replaces_it = any(self._part_with(path) is part for path in self.replaced)
        return self._in_place or (replaces_it and self._holds_the_same_as(part))

    @cached_property
    def _touched(self) -> FileSet:
        return FileSet([*self.replaced, *self.removed])

    def _needed(self, path: Path, known_as: Path) -> Refused:
        if path in self.removed:
            return Refused(
                f"{path} would be loaded in place of the new output, or with it, but this run needs that "
                "file. Write the output to another folder, or under another name."
            )
        also = "" if path.absolute() == known_as.absolute() else f" (it is {known_as})"
        return Refused(
            f"{path} is a file that this run needs{also}, so it is not replaced, even with --force. Choose "
            "another name."
        )

    def _check_by_product(self, file: OutputFile) -> None:
        assert file.made_from is not None
        for inputs in (file.made_from, files_of([self._whole] if self._whole else []), self._other_inputs):
            if known_as := inputs.find(file.path):
                raise self._needed(file.path, known_as)
        others = [*(one.path for one in self._plan.files if one is not file), *self.removed]
        if self._plan.folder:
            others.append(self._plan.folder)
        # Case is ignored, as a file that is not there yet cannot show whether its disk does so.
        if file.path in FileSet(others) or _caseless(file.path) in map(_caseless, others):
            raise Refused(f"{file.path} is also a name of the output. Give each a name of its own.")
        if _is_checkpoint(file.path):
            raise Refused(
                f"{file.path} is a checkpoint, which a report, a recipe or a picture never replaces. Choose "
                "another name."
            )

    def _check_place(self) -> None:
        plan = self._plan
        first = plan.folder or plan.files[0].path
        if not first.parent.is_dir():
            raise Refused(f"The folder {first.parent} does not exist. Create it, or choose another place.")
        for folder in (*filter(None, [plan.folder]), *plan.folders):
            if os.path.lexists(folder) and not folder.is_dir():
                raise Refused(f"{folder} is a file, but this output is a folder. Choose another name.")
            if folder != plan.folder and folder.is_symlink():
                raise Refused(
                    f"{folder} is a link, and nothing is written through one. Choose another place."
                )
        for path in self.replaced:
            if path.exists() and not path.is_file() and not (path in plan.links and path.is_symlink()):
                kind = "a folder" if path.is_dir() else "not a regular file"
                raise Refused(f"{path} is {kind}. Name the file to write.")

    def check_space(self) -> None:
        plan = self._plan
        first = plan.folder or plan.files[0].path
        free = shutil.disk_usage(first if first.is_dir() else first.parent).free
        if 0 < free < plan.size:
            raise WriteFailed(
                f"{first.name} needs {text.size(plan.size)}, but its disk has only {text.size(free)} of "
                "space left."
            )

    def _check_leave(self, force: Force) -> None:
        old = text.some([str(path) for path in self.removed if not may_replace(force, path)], 8)
        for path in self.replaced:
            if may_replace(force, path):
                continue
            if old:
                raise Refused(
                    f"{path} exists already. Choose another name, or replace it with --force, which also "
                    f"removes {old}."
                )
            require_absent(path)
        if old:
            raise Refused(
                f"Old files would be loaded in place of the new output, or with it: {old}. Choose another "
                "name or folder, or remove them with --force."
            )

    def _check_source_is_current(self) -> None:
        """An output made from an older version of a file must not replace the newer one."""
        for part, _ in self._parts:
            for file in part.files:
                if file.path in self._touched and file.change():
                    raise Refused(
                        f"{file.path.name} has changed since it was opened, and replacing it would lose "
                        "that change. Open it again, or choose another name."
                    )

    # What the user is told

    def with_remarks(self) -> Plan:
        plan = self._plan
        return replace(plan, warnings=plan.warnings + self._warnings(), notes=plan.notes + self._notes())

    def _warnings(self) -> list[str]:
        said = []
        if self.removed:
            names = text.some([str(path) for path in self.removed], 8)
            said.append(f"The output also takes the place of these old files, which go: {names}.")
        if self._kept:
            names = text.some([path.name for path in self._kept])
            said.append(f"The source stays beside the output, with the same tensors: {names}.")
        if self._in_place and self._whole and not self._holds_the_same_as(self._whole):
            said.append("The output replaces its own source, so what it leaves out or rounds is gone.")
        if others := text.some([path.name for path in self._other_parts()], 8):
            said.append(f"These files stay beside the output, and were not saved with it: {others}.")
        return said

    def _other_parts(self) -> list[Path]:
        """They would be loaded with the output, but may be the only copy of a run's state or weights."""
        beside = [
            path.with_name(name)
            for path in self._weights_names
            if path.name in TRAINER_PARTS and path.parent not in self._source_folders
            for name in TRAINER_PARTS
        ]
        for file in self._outputs:
            if file.target is PADDLE:
                beside += stale.foreign_halves(file.path, self._source_half(".pdopt"), ".pdparams")
        return [path for path in beside if is_file(path) and path not in self._touched]

    @cached_property
    def _source_folders(self) -> FileSet:
        return FileSet(part.path.parent for part, _ in self._parts)

    def _notes(self) -> list[str]:
        files = [file.path for file in self._plan.files if is_file(file.path)]
        if linked := [str(path) for path in files if path.is_symlink() or path.stat().st_nlink > 1]:
            return [
                f"These are links, and only the links are replaced, not what they share: {text.some(linked)}."
            ]
        return []


def _caseless(path: Path) -> str:
    return str(Path(os.path.realpath(path.parent), path.name)).casefold()


def _is_checkpoint(path: Path) -> bool:
    try:
        return reader_for(head_of(open_source(path))) is not None
    except Unreadable:
        return False
