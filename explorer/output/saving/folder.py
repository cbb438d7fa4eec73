"""Plans the saving of an edited checkpoint in several files: a copy of its folder, with the edits."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location, inside
from explorer.core.source import ByteSource
from explorer.edits.edited import Edited
from explorer.formats.folders.other_files import UNLISTED
from explorer.formats.folders.trainer_files import trainer_parts
from explorer.formats.quantized import as_stored
from explorer.output.planning.inputs import FileSet
from explorer.output.planning.output_file import OutputFile
from explorer.output.planning.plan import Plan
from explorer.output.saving.file import if_local, rewritten_file
from explorer.output.saving.inventory import FolderInventory, real
from explorer.output.saving.parts import changed_files, dropped_parts, require_none_dropped
from explorer.output.targets import COPY
from explorer.output.write import stale
from explorer.storage.local import MANY_FILES
from explorer.storage.locations import is_folder, is_unlisted, open_source


@dataclass(frozen=True)
class _FolderCopy:
    # The name that each file has inside the copy, by where it is read from.
    names: Mapping[Location, Path]
    # Where each link leads, and the mode of each folder, by their names inside the copy.
    links: Mapping[Path, Path] = field(default_factory=dict)
    folder_modes: Mapping[Path, int] = field(default_factory=dict)
    protected: FileSet = field(default_factory=FileSet)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def plan_folder(edited: Edited, out: Path) -> Plan:
    checkpoint = edited.checkpoint
    rewritten = changed_files(edited)
    folder = checkpoint.path if is_folder(checkpoint.path) else checkpoint.path.parent
    if isinstance(folder, Path) and _fills(checkpoint, folder):
        copy = _whole_folder(folder, out, rewritten, checkpoint.other_saves)
    else:
        copy = _own_files(checkpoint, folder)
    unlisted = {path: _name_within(folder, path) for path in rewritten if path not in copy.names}
    copy = replace(copy, names={**copy.names, **unlisted})

    in_place = isinstance(folder, Path) and real(folder) == real(out)
    if in_place:
        require_none_dropped(edited)
    copy = _without(dropped_parts(edited), copy, folder)
    _require_distinct_names(copy)

    files = list(_output_files(checkpoint, copy.names, rewritten, out))
    arriving = {out / name for name in (*copy.names.values(), *copy.links, *copy.folder_modes)}
    return Plan(
        as_stored(checkpoint),
        files,
        folder=out,
        notes=list(copy.notes),
        warnings=list(copy.warnings),
        protected=copy.protected,
        links={out / name: target for name, target in copy.links.items()},
        folder_modes={out / name: mode for name, mode in copy.folder_modes.items()},
        superseded=() if in_place else tuple(stale.earlier_run(out, arriving)),
    )


def _fills(checkpoint: Checkpoint, folder: Path) -> bool:
    """Whether the folder is this checkpoint's own, and not one that it shares with others."""
    return folder in (checkpoint.path, checkpoint.folder) or checkpoint.path in trainer_parts(folder)


def _whole_folder(
    folder: Path, out: Path, rewritten: Collection[Location], other_saves: Collection[Location]
) -> _FolderCopy:
    for path in rewritten:
        _require_no_link_above(path, folder)
    if real(out) == real(folder):
        return _FolderCopy({})
    if real(out).is_relative_to(real(folder)):
        raise Refused(
            tr("{path} is inside the folder that is being copied. Choose a place outside it.", path=out)
        )
    inventory = FolderInventory(folder, other_saves)
    # An edited file is written in place of its link, never through it.
    links = [name for name in inventory.links if folder / name not in rewritten]
    warnings = []
    if inventory.special:
        names = text.some([str(name) for name in inventory.special])
        warnings.append(tr("Left out, as they are pipes, sockets or devices: {files}.", files=names))
    notes = []
    if other_saves:
        names = text.some([path.name for path in other_saves])
        notes.append(tr("The run's other checkpoints are not copied: {names}.", names=names))
    return _FolderCopy(
        names={folder / name: name for name in inventory.files},
        links={name: inventory.link_target(name, out) for name in links},
        folder_modes=inventory.folder_modes,
        protected=FileSet(folder / name for name in inventory.files),
        notes=tuple(notes),
        warnings=tuple(warnings),
    )


def _require_no_link_above(path: Location, folder: Path) -> None:
    for step in _name_within(folder, path).parents[:-1]:
        if (folder / step).is_symlink():
            raise Refused(
                tr(
                    "{link} is a link, and {file} is not written through one. Edit that file alone.",
                    link=folder / step,
                    file=path.name,
                )
            )


def _own_files(checkpoint: Checkpoint, folder: Location) -> _FolderCopy:
    """For a checkpoint that is remote, or that shares its folder with others."""
    paths = [file.path for file in checkpoint.files]
    paths += [one.content for one in checkpoint.beside_tree if isinstance(one.content, Location)]
    copy = _FolderCopy({path: _name_within(folder, path) for path in paths})
    if not is_unlisted(checkpoint.folder):
        return copy
    warning = tr("Only the files of the usual names are copied. Fetch any others, such as a tokenizer's.")
    return replace(copy, warnings=(sentences(UNLISTED, warning),))


def _name_within(folder: Location, path: Location) -> Path:
    """A file from elsewhere goes to the top of the copy."""
    if isinstance(path, Path):
        is_inside = isinstance(folder, Path) and folder in path.parents
        return path.relative_to(str(folder)) if is_inside else Path(path.name)
    top, steps = str(folder).rstrip("/") + "/", [path.name]
    while str(path).startswith(top) and str(path.parent) != top:
        path = path.parent
        steps.insert(0, path.name)
    return Path(str(inside(Path(), "/".join(steps), folder.name)))


def _without(dropped: list[Checkpoint], copy: _FolderCopy, folder: Location) -> _FolderCopy:
    gone = {part.path for part in dropped} | {file.path for part in dropped for file in part.files}
    return replace(
        copy,
        names={path: name for path, name in copy.names.items() if path not in gone},
        links={name: target for name, target in copy.links.items() if folder / str(name) not in gone},
    )


def _require_distinct_names(copy: _FolderCopy) -> None:
    uses = Counter([*copy.names.values(), *copy.links])
    if repeated := [str(name) for name, count in uses.items() if count > 1]:
        raise Refused(
            tr(
                "Two of the files are called {names}, so one folder cannot hold them.",
                names=text.some(repeated),
            )
        )


def _output_files(
    checkpoint: Checkpoint,
    names: Mapping[Location, Path],
    rewritten: Mapping[Location, Checkpoint | ByteSource],
    out: Path,
) -> Iterator[OutputFile]:
    opened = {file.path: file for file in checkpoint.files}
    # The checkpoint's own files go first, as the first name stays blocked while the others are replaced.
    for path in sorted(names, key=lambda path: (path not in rewritten, path not in opened)):
        output = out / names[path]
        contents = rewritten.get(path)
        if isinstance(contents, Checkpoint):
            yield rewritten_file(contents, output)
        elif contents is not None:
            yield OutputFile(output, COPY, contents, original=if_local(path))
        elif not isinstance(path, Path) or real(output) != real(path):
            source = opened.get(path) or open_source(path)
            if len(names) > MANY_FILES:
                source.release()
            yield OutputFile(output, COPY, source, original=if_local(path))
