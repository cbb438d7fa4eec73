"""Tells the user what an output does to the files that are there already."""

from collections.abc import Iterator
from pathlib import Path

from explorer.core import text
from explorer.core.messages import tr
from explorer.formats.folders.trainer_files import TRAINER_PARTS
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX, WEIGHTS_SUFFIX
from explorer.output.planning.inputs import FileSet
from explorer.output.planning.plan import Plan
from explorer.output.write import stale
from explorer.output.write.destination import Destination
from explorer.output.write.refusals import FILES_NAMED
from explorer.storage.locations import is_file


def plan_with_remarks(destination: Destination) -> Plan:
    return destination.plan.with_remarks(_warnings(destination), _notes(destination.plan))


def _warnings(destination: Destination) -> Iterator[str]:
    if destination.removed:
        yield tr(
            "The output also takes the place of these old files, which go: {files}.",
            files=text.some([str(path) for path in destination.removed], FILES_NAMED),
        )
    if destination.kept:
        yield tr(
            "The source stays beside the output, with the same tensors: {files}.",
            files=text.some([path.name for path in destination.kept]),
        )
    source = destination.source
    if source and destination.in_place and not destination.writes_same_tensors_as(source):
        yield tr("The output replaces its own source, so what it leaves out or rounds is gone.")
    if others := _parts_of_other_runs(destination):
        yield tr(
            "These files stay beside the output, and were not saved with it: {files}.",
            files=text.some([path.name for path in others], FILES_NAMED),
        )


def _parts_of_other_runs(destination: Destination) -> list[Path]:
    """They would be loaded with the output, but may be the only copy of a run's state or weights."""
    source_folders = FileSet(part.path.parent for part in destination.source_parts)
    beside = []
    for path in destination.weights_names:
        if path.name in TRAINER_PARTS and path.parent not in source_folders:
            beside += [path.with_name(name) for name in TRAINER_PARTS]
    for file in destination.outputs:
        if file.target.framework == "paddle":
            beside += stale.foreign_halves(
                file.path, destination.source_half(OPTIMIZER_SUFFIX), WEIGHTS_SUFFIX
            )
    return [path for path in beside if is_file(path) and path not in destination.touched]


def _notes(plan: Plan) -> Iterator[str]:
    existing = [file.path for file in plan.files if is_file(file.path)]
    if linked := [str(path) for path in existing if path.is_symlink() or path.stat().st_nlink > 1]:
        yield tr(
            "These are links, and only the links are replaced, not what they share: {files}.",
            files=text.some(linked),
        )
