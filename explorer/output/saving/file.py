"""Plans the saving of one edited file."""

from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.edits.edited import Edited
from explorer.formats.paddle.specs import PADDLE, PICKLE
from explorer.formats.quantized import as_stored, stored_root
from explorer.formats.registry import saving_target, spec_of
from explorer.output.planning.inputs import FileSet
from explorer.output.planning.output_file import OutputFile, with_every_dtype_held
from explorer.output.planning.plan import Plan
from explorer.output.saving.parts import as_written, part_to_save, require_none_dropped
from explorer.output.targets import target_named_by


def plan_file(edited: Edited, out: Path) -> Plan:
    part = as_written(edited, part_to_save(edited))
    if out in FileSet([part.path]):
        require_none_dropped(edited)
    file, named = rewritten_file(part, out), target_named_by(out)
    if named and named is not file.target and out.suffix.lower() != part.path.suffix.lower():
        raise Refused(
            tr(
                "Edits are saved in the file's own format, not as {format}. Save first, then export to "
                "convert.",
                format=named.title,
            )
        )
    # Under such a name it is paddle.load that reads the pickle, and that takes fewer dtypes.
    if named is PADDLE and spec_of(part.format) is PICKLE:
        file = with_every_dtype_held(file, part)
    return Plan(as_stored(part), [file])


def rewritten_file(part: Checkpoint, path: Path) -> OutputFile:
    """The part in its own format, with its devices and metadata."""
    target = saving_target(part.format)
    if target is None or (target.holds == "names" and not isinstance(part.root, dict)):
        raise Refused(
            tr("Edits to {file} cannot be saved in its own format. Export it instead.", file=part.name)
        )
    return OutputFile(
        path, target, stored_root(part), part.metadata, keep_devices=True, original=if_local(part.path)
    )


def if_local(path: Location) -> Path | None:
    return path if isinstance(path, Path) else None
