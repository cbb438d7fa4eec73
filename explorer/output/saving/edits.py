"""Plans the saving of edits: the same checkpoint in the same format, with only the edits changed."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.files import File
from explorer.core.paths import Location, inside
from explorer.core.source import ByteSource
from explorer.edits.apply import Edited
from explorer.formats.folders.layouts import trainer_parts
from explorer.formats.pickles import danger
from explorer.output.planning.inputs import FileSet
from explorer.output.planning.plan import OutputFile, Plan
from explorer.output.saving.folder_contents import Contents, real
from explorer.output.saving.parts import changed_parts, needs_folder, part_to_save
from explorer.output.stages.fitting import check_fits
from explorer.output.targets import COPY, PADDLE, own_target, target_named_by
from explorer.output.write import stale
from explorer.storage.local import MANY_FILES
from explorer.storage.locations import is_folder, open_source


def plan_save(edited: Edited, out: Path) -> Plan:
    if edited.checkpoint.cut_short:
        raise Refused(
            f"{edited.checkpoint.name} is cut short, so edits cannot be saved. Export it with --salvage."
        )
    plan = Plan(edited.checkpoint, [], notes=list(edited.notes), edited=edited)
    plan.warnings += danger.warnings(edited.checkpoint.names)
    if needs_folder(edited):
        _plan_folder(plan, edited, out)
    else:
        part = part_to_save(edited)
        if out in FileSet([part.path]):
            _require_none_dropped(edited)
        plan.source, plan.files = part, [_rewritten(part, out)]
        named = target_named_by(out)
        if named and named is not plan.files[0].target and out.suffix.lower() != part.path.suffix.lower():
            raise Refused(
                f"Edits are saved in the file's own format, not as {named.title}. Save first, then export "
                "to convert."
            )
        if named is PADDLE and part.format.name == "pickle":
            check_fits(plan.files[0], part)
    for file in plan.files:
        for part in edited.checkpoint.parts_or_whole:
            if file.root is part.root:
                _account_for_the_rest(plan, part, file.path)
    if any(part.format.name in ("torch-legacy", "torch-tar") for part in edited.checkpoint.parts_or_whole):
        plan.notes.append("The file is saved in torch's zip format, which needs torch 1.6 or later.")
    plan.code = edited.regrouping_code()
    return plan


def _dropped_parts(edited: Edited) -> list[Checkpoint]:
    return [part for name, part in edited.original.parts.items() if name not in edited.checkpoint.parts]


def _require_none_dropped(edited: Edited) -> None:
    if dropped := [part.name for part in _dropped_parts(edited)]:
        raise Refused(f"Saving in place would delete {text.some(dropped)}. Save to another place.")


def _account_for_the_rest(plan: Plan, part: Checkpoint, out: Path) -> None:
    """A file is written anew from its tree, so whatever else it holds is not in the copy."""
    lost = [one.name for one in part.beside_tree if isinstance(one.content, ByteSource)]
    if not lost:
        return
    if out in FileSet([part.path]):
        raise Refused(f"Saving over {part.name} would lose {text.some(lost)}. Choose another name.")
    plan.warnings.append(f"Left out of {out.name}, as only tensors and values are saved: {text.some(lost)}.")


def _rewritten(part: Checkpoint, path: Path) -> OutputFile:
    target = own_target(part)
    if target is None or (target.holds == "names" and not isinstance(part.root, dict)):
        raise Refused(f"Edits to {part.name} cannot be saved in its own format. Export it instead.")
    return OutputFile(path, target, part.root, part.metadata, keep_devices=True, original=_local(part.path))


def _local(path: Location) -> Path | None:
    return path if isinstance(path, Path) else None


def _plan_folder(plan: Plan, edited: Edited, out: Path) -> None:
    checkpoint = edited.checkpoint
    rewritten = {checkpoint.parts[name].path: checkpoint.parts[name] for name in changed_parts(edited)}
    folder = checkpoint.path if is_folder(checkpoint.path) else checkpoint.path.parent
    plan.folder = out
    if isinstance(folder, Path) and (folder == checkpoint.path or checkpoint.path in trainer_parts(folder)):
        sources = _plan_copy(plan, folder, out, rewritten)
    else:
        others = [one.content for one in checkpoint.beside_tree]
        paths = [
            *(file.path for file in checkpoint.files),
            *(one for one in others if isinstance(one, Location)),
        ]
        sources = {path: _name_within(folder, path) for path in paths}
    sources |= {path: _name_within(folder, path) for path in rewritten if path not in sources}
    if isinstance(folder, Path) and real(folder) == real(out):
        _require_none_dropped(edited)
    dropped = _dropped_parts(edited)
    gone = {part.path for part in dropped} | {file.path for part in dropped for file in part.files}
    sources = {path: name for path, name in sources.items() if path not in gone}
    plan.links = {
        link: to for link, to in plan.links.items() if folder / str(link.relative_to(out)) not in gone
    }
    names = Counter([*sources.values(), *(path.relative_to(out) for path in plan.links)])
    if repeated := [str(name) for name, count in names.items() if count > 1]:
        raise Refused(f"Two of the files are called {text.some(repeated)}, so one folder cannot hold them.")
    opened = {file.path: file for file in checkpoint.files}

    def source_of(path: Location) -> File:
        file = opened.get(path) or open_source(path)
        if len(sources) > MANY_FILES:
            file.release()
        return file

    # The checkpoint's own files go first, as the first name stays blocked while the others are replaced.
    for path in sorted(sources, key=lambda path: (path not in rewritten, path not in opened)):
        name = out / sources[path]
        if path in rewritten:
            plan.files.append(_rewritten(rewritten[path], name))
        elif not isinstance(path, Path) or real(name) != real(path):
            plan.files.append(OutputFile(name, COPY, source_of(path), original=_local(path)))
    if not isinstance(folder, Path) or real(folder) != real(out):
        arriving = {*(out / name for name in names), *plan.folders}
        plan.superseded = stale.earlier_run(out, arriving)


def _name_within(folder: Location, path: Location) -> Path:
    """A file from elsewhere goes to the top of the copy."""
    if isinstance(path, Path):
        return (
            path.relative_to(folder)
            if isinstance(folder, Path) and folder in path.parents
            else Path(path.name)
        )
    steps, top = [path.name], str(folder).rstrip("/") + "/"
    while str(path).startswith(top) and str(path := path.parent) != top:
        steps.insert(0, path.name)
    return Path(str(inside(Path(), "/".join(steps), folder.name)))


def _plan_copy(plan: Plan, folder: Path, out: Path, rewritten: Collection[Location]) -> dict[Location, Path]:
    """Adds the folder's links and folders to the plan, and returns its files with their names in the copy."""
    for path in rewritten:
        steps = _name_within(folder, path).parents[:-1]
        if link := next((folder / step for step in steps if (folder / step).is_symlink()), None):
            raise Refused(
                f"{link} is a link, and {path.name} is not written through one. Edit that file alone."
            )
    if real(out) == real(folder):
        return {}
    if real(out).is_relative_to(real(folder)):
        raise Refused(f"{out} is inside the folder that is being copied. Choose a place outside it.")
    contents = Contents(folder)
    plan.folders = {out / name: mode for name, mode in contents.folders.items()}
    # An edited file is written in place of its link, never through it.
    links = [name for name in contents.links if folder / name not in rewritten]
    plan.links = {out / name: contents.link_target(name, out) for name in links}
    plan.protected.update(FileSet(folder / name for name in contents.files))
    if contents.special:
        names = text.some([str(name) for name in contents.special])
        plan.warnings.append(f"Left out, as they are pipes, sockets or devices: {names}.")
    return {folder / name: name for name in contents.files}
