"""Plans the saving of edits, to one file or to a folder."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.source import ByteSource
from explorer.edits.edited import Edited
from explorer.formats.pickles import danger
from explorer.formats.quantized import stored_root
from explorer.formats.registry import spec_of
from explorer.output.planning.inputs import FileSet
from explorer.output.planning.output_file import OutputFile
from explorer.output.planning.plan import Plan
from explorer.output.saving.file import plan_file
from explorer.output.saving.folder import plan_folder
from explorer.output.saving.parts import needs_folder


def plan_save(edited: Edited, out: Path) -> Plan:
    checkpoint = edited.checkpoint
    if checkpoint.cut_short:
        raise Refused(
            tr(
                "{file} is cut short, so edits cannot be saved. Export it with {salvage}.",
                file=checkpoint.name,
                salvage=Remedy("salvage", True),
            )
        )
    plan = plan_folder(edited, out) if needs_folder(edited) else plan_file(edited, out)
    of_formats = dict.fromkeys(spec_of(part.format).note_on_saving for part in checkpoint.parts_or_whole)
    notes = [*edited.notes, *plan.notes, *filter(None, of_formats)]
    warnings = [*danger.warnings(checkpoint.names), *plan.warnings, *_left_out(checkpoint, plan.files)]
    return replace(plan, edited=edited, notes=notes, warnings=warnings, code=edited.regrouping_code())


def _left_out(checkpoint: Checkpoint, files: list[OutputFile]) -> Iterator[str]:
    """A file is written anew from its tree, so whatever else it holds is not in the copy."""
    pairs = [
        (file, part) for file in files for part in checkpoint.parts_or_whole if file.root is stored_root(part)
    ]
    for file, part in pairs:
        lost = text.some([one.name for one in part.beside_tree if isinstance(one.content, ByteSource)])
        if not lost:
            continue
        if file.path in FileSet([part.path]):
            raise Refused(
                tr("Saving over {file} would lose {parts}. Choose another name.", file=part.name, parts=lost)
            )
        yield tr(
            "Left out of {file}, as only tensors and values are saved: {parts}.",
            file=file.path.name,
            parts=lost,
        )
