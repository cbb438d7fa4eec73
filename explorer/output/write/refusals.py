"""Refuses an output that has no proper place, or that would replace what it must not."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.cloning import SMALLEST_CLONE
from explorer.core.errors import Refused, Unreadable, WriteFailed
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.formats.registry import head_of, sniffed
from explorer.output.planning.inputs import FileSet, files_of
from explorer.output.planning.output_file import OutputFile
from explorer.output.planning.plan import Plan
from explorer.output.write.destination import Destination, Force, caseless
from explorer.output.write.sink import can_clone
from explorer.storage.local import FileSource
from explorer.storage.locations import open_source

FILES_NAMED = 8
_FORCE = Remedy("force", True)


def require_writable(destination: Destination, force: Force) -> None:
    _require_place(destination)
    require_inputs_spared(destination)
    _require_leave(destination, force)
    _require_current_source(destination)


def require_space(plan: Plan) -> None:
    first = plan.folder or plan.files[0].path
    folder = first if first.is_dir() else first.parent
    free, needed = shutil.disk_usage(folder).free, plan.size
    if 0 < free < needed:
        needed -= sum(_clonable_bytes(file, folder) for file in plan.files)
    if 0 < free < needed:
        raise WriteFailed(
            tr(
                "{file} needs {needed}, but its disk has only {free} of space left.",
                file=first.name,
                needed=text.size(needed),
                free=text.size(free),
            )
        )


def _clonable_bytes(file: OutputFile, folder: Path) -> int:
    """At most. A disk that fills up after all stops the writing as safely."""
    if isinstance(file.root, FileSource):
        return file.size if can_clone(file.root, folder) else 0
    if not (file.original and file.original.is_file() and can_clone(FileSource(file.original), folder)):
        return 0
    sizes = {tensor.identity: tensor.nbytes for _, tensor in file.index.tensors}
    return sum(size for size in sizes.values() if size >= SMALLEST_CLONE)


def require_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise Refused(
            tr(
                "{path} exists already. Choose another name, or replace it with {force}.",
                path=path,
                force=_FORCE,
            )
        )


def require_inputs_spared(destination: Destination) -> None:
    """No leave to replace covers these."""
    for file in destination.plan.files:
        if file.is_by_product:
            _check_by_product(destination, file)
    originals = {file.path: file.original for file in destination.outputs}
    # A link that replaces a link loses nothing, though both may lead to an input.
    links = [path for path in destination.plan.links if not path.is_symlink()]
    for path in (*originals, *links, *destination.removed):
        original = originals.get(path)
        if original and path in FileSet([original]):
            continue
        if known_as := destination.other_inputs.find(path):
            raise _needed(destination, path, known_as)
        part = destination.part_with(path)
        if part and not _may_replace_part(destination, part):
            raise _needed(destination, path, path)


def _may_replace_part(destination: Destination, part: Checkpoint) -> bool:
    """A part goes whole or not at all. Unless the export is in place, it must lose nothing by that."""
    if destination.plan.edited or not all(file.path in destination.touched for file in part.files):
        return False
    replaces_it = any(destination.part_with(path) is part for path in destination.replaced)
    return destination.in_place or (replaces_it and destination.writes_same_tensors_as(part))


def _needed(destination: Destination, path: Path, known_as: Path) -> Refused:
    if path in destination.removed:
        return Refused(
            tr(
                "{path} would be loaded in place of the new output, or with it, but this run needs that "
                "file. Write the output to another folder, or under another name.",
                path=path,
            )
        )
    # The option is named though it would not help, so it has no value to offer.
    force = Remedy("force")
    if path.absolute() == known_as.absolute():
        return Refused(
            tr(
                "{path} is a file that this run needs, so it is not replaced, even with {force}. Choose "
                "another name.",
                path=path,
                force=force,
            )
        )
    return Refused(
        tr(
            "{path} is a file that this run needs (it is {known_as}), so it is not replaced, even with "
            "{force}. Choose another name.",
            path=path,
            known_as=known_as,
            force=force,
        )
    )


def _check_by_product(destination: Destination, file: OutputFile) -> None:
    assert file.made_from is not None
    plan, source = destination.plan, destination.source
    for inputs in (file.made_from, files_of([source] if source else []), destination.other_inputs):
        if known_as := inputs.find(file.path):
            raise _needed(destination, file.path, known_as)
    others = [*(one.path for one in plan.files if one is not file), *destination.removed]
    if plan.folder:
        others.append(plan.folder)
    # Case is ignored, as a file that is not there yet cannot show whether its disk does so.
    if file.path in FileSet(others) or caseless(file.path) in map(caseless, others):
        raise Refused(tr("{path} is also a name of the output. Give each a name of its own.", path=file.path))
    if _is_checkpoint(file.path):
        raise Refused(
            tr(
                "{path} is a checkpoint, which a report, a recipe or a picture never replaces. Choose "
                "another name.",
                path=file.path,
            )
        )


def _is_checkpoint(path: Path) -> bool:
    try:
        return sniffed(head_of(open_source(path))) is not None
    except Unreadable:
        return False


def _require_place(destination: Destination) -> None:
    plan = destination.plan
    parent = (plan.folder or plan.files[0].path).parent
    if not parent.is_dir():
        raise Refused(
            tr("The folder {path} does not exist. Create it, or choose another place.", path=parent)
        )
    for folder in filter(None, (plan.folder, *plan.folder_modes)):
        if os.path.lexists(folder) and not folder.is_dir():
            raise Refused(
                tr("{path} is a file, but this output is a folder. Choose another name.", path=folder)
            )
        if folder != plan.folder and folder.is_symlink():
            raise Refused(
                tr("{path} is a link, and nothing is written through one. Choose another place.", path=folder)
            )
    for path in destination.replaced:
        if path in plan.links and path.is_symlink():
            continue
        if path.is_dir():
            raise Refused(tr("{path} is a folder. Name the file to write.", path=path))
        if path.exists() and not path.is_file():
            raise Refused(tr("{path} is not a regular file. Name the file to write.", path=path))


def _require_leave(destination: Destination, force: Force) -> None:
    def lacking_leave(paths: list[Path]) -> list[Path]:
        if isinstance(force, Collection):
            return [path for path in paths if path not in force]
        return [] if force else paths

    replaced = lacking_leave(destination.replaced)
    old = text.some([str(path) for path in lacking_leave(destination.removed)], FILES_NAMED)
    if replaced and old:
        raise Refused(
            tr(
                "{path} exists already. Choose another name, or replace it with {force}, which also removes "
                "{files}.",
                path=replaced[0],
                force=_FORCE,
                files=old,
            )
        )
    if old:
        raise Refused(
            tr(
                "Old files would be loaded in place of the new output, or with it: {files}. Choose another "
                "name or folder, or remove them with {force}.",
                files=old,
                force=_FORCE,
            )
        )
    for path in replaced:
        require_absent(path)


def _require_current_source(destination: Destination) -> None:
    """An output made from an older version of a file must not replace the newer one."""
    for part in destination.source_parts:
        for file in part.files:
            if file.path in destination.touched and file.change():
                raise Refused(
                    tr(
                        "{file} has changed since it was opened, and replacing it would lose that change. "
                        "Open it again, or choose another name.",
                        file=file.path.name,
                    )
                )
