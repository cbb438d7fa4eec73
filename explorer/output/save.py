"""Plans the saving of edits: the same checkpoint in the same format, with only the edits changed."""

from pathlib import Path

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.files import MANY_FILES, File, open_source
from explorer.core.paths import Location, is_folder
from explorer.formats.folders import trainer_parts
from explorer.formats.pickles import danger
from explorer.output.fitting import check_fits
from explorer.output.plan import OutputFile, Plan
from explorer.output.targets import COPY, PADDLE, own_target, target_named_by
from explorer.training.companions import named_part
from explorer.training.edits.apply import Edited


def changed_parts(edited: Edited) -> list[str]:
    return [
        name
        for name in edited.checkpoint.parts
        if any(change.path.partition("/")[0] == name for change in edited.changes)
    ]


def needs_folder(edited: Edited) -> bool:
    checkpoint = edited.checkpoint
    return bool(checkpoint.parts) and (named_part(checkpoint) is None or len(changed_parts(edited)) > 1)


def part_to_save(edited: Edited) -> Checkpoint:
    """The one file that holds the edits."""
    checkpoint = edited.checkpoint
    name = next(iter(changed_parts(edited)), named_part(checkpoint))
    return checkpoint if name is None else checkpoint.parts[name]


def require_named_file(edited: Edited, named: Checkpoint) -> None:
    """A command that names one file writes that file, so its edits must all lie there."""
    changed = changed_parts(edited)
    if not named.parts and changed and changed != [named_part(edited.checkpoint)]:
        advice = (
            f"Give their folder, {named.path.parent}, so that they are saved together."
            if len(changed) > 1
            else "Name that file instead."
        )
        raise Refused(f"This edit changes {' and '.join(changed)}. {advice}")


def plan_save(edited: Edited, out: Path) -> Plan:
    if edited.checkpoint.cut_short:
        raise Refused(
            f"{edited.checkpoint.name} is cut short, so edits cannot be saved. Export it with --salvage."
        )
    plan = Plan(edited.checkpoint, [], notes=list(edited.notes), edited=edited)
    plan.warnings += danger.warnings(edited.checkpoint.names)
    if needs_folder(edited):
        plan.folder, plan.files = out, _folder_files(edited, out)
    else:
        part = part_to_save(edited)
        plan.source, plan.files = part, [_rewritten(part, out)]
        named = target_named_by(out)
        if named and named is not plan.files[0].target and out.suffix.lower() != part.path.suffix.lower():
            raise Refused(
                f"Edits are saved in the file's own format, not as {named.title}. Save first, then export "
                "to convert."
            )
        if named is PADDLE and part.format.name == "pickle":
            check_fits(plan.files[0], part)
    if any(
        part.format.name in ("torch-legacy", "torch-tar")
        for part in edited.checkpoint.parts.values() or [edited.checkpoint]
    ):
        plan.notes.append("The file is saved in torch's zip format, which needs torch 1.6 or later.")
    if regrouped := edited.regrouped():
        plan.code = "\n\n".join(next(iter(edited.scripts(optimizer).values()), "") for optimizer in regrouped)
    return plan


def _rewritten(part: Checkpoint, path: Path) -> OutputFile:
    target = own_target(part)
    if target is None or (target.holds == "names" and not isinstance(part.root, dict)):
        raise Refused(f"Edits to {part.name} cannot be saved in its own format. Export it instead.")
    return OutputFile(path, target, part.root, part.metadata, keep_devices=True)


def _folder_files(edited: Edited, out: Path) -> list[OutputFile]:
    checkpoint, changed = edited.checkpoint, changed_parts(edited)
    folder = checkpoint.path if is_folder(checkpoint.path) else checkpoint.path.parent
    sources: dict[Location, Path]
    if isinstance(folder, Path) and (folder == checkpoint.path or checkpoint.path in trainer_parts(folder)):
        if out.resolve() != folder.resolve() and out.resolve().is_relative_to(folder.resolve()):
            raise Refused(f"{out} is inside the folder that is being copied. Choose a place outside it.")
        sources = {path: path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()}
    else:
        sources = {file.path: Path(file.path.name) for file in checkpoint.files}
    rewritten = {checkpoint.parts[name].path: checkpoint.parts[name] for name in changed}
    sources |= {path: Path(path.name) for path in rewritten if path not in sources}
    if len(set(sources.values())) < len(sources):
        raise Refused(
            f"Two of the files have the same name, so one folder cannot hold them: {text.some(changed)}."
        )
    opened = {file.path: file for file in checkpoint.files}

    def source_of(path: Location) -> File:
        file = opened.get(path) or open_source(path)
        if len(sources) > MANY_FILES:
            file.release()
        return file

    return [
        _rewritten(rewritten[path], out / name)
        if path in rewritten
        else OutputFile(out / name, COPY, source_of(path))
        for path, name in sources.items()
        if path in rewritten or not isinstance(path, Path) or (out / name).resolve() != path.resolve()
    ]
