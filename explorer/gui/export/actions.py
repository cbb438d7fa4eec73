"""Saves that need only a file name: the edits, and one tensor."""

import re
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from PySide6.QtWidgets import QWidget

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.paths import Location, stem_of
from explorer.gui import dialogs
from explorer.gui.background import wait_for, when_done
from explorer.gui.document import Document
from explorer.gui.jobs import JobsPanel
from explorer.gui.output_names import beside
from explorer.output import save
from explorer.output.engine import Report, check_destination, execute, existing_outputs
from explorer.output.export import plan_export
from explorer.output.options import ExportOptions
from explorer.output.plan import Plan
from explorer.output.queue import Job
from explorer.training.companions import named_part

Failed = Callable[[CheckpointError], None]


def submit(
    parent: QWidget, plan: Plan, jobs: JobsPanel, verify: bool = False, python: str | None = None
) -> Job | None:
    """Queue `plan`, having asked before it replaces anything. Raises if it cannot be written there."""
    wait_for(lambda: check_destination(plan, force=True))
    existing = existing_outputs(plan)
    if not dialogs.confirm_replacing(parent, existing):
        return None
    name = plan.folder.name if plan.folder else " + ".join(file.path.name for file in plan.files[:2])
    return jobs.submit(name, lambda progress: execute(plan, progress, existing, verify, python))


def save_edits(
    parent: QWidget, document: Document, jobs: JobsPanel, saved: Callable[[Path, bool], None], failed: Failed
) -> Location | None:
    """Returns the file that the output stands in for. `saved` hears its path, and if it is a folder."""
    edited = document.edited
    whole = save.needs_folder(edited)
    source = save.part_to_save(edited).path
    if whole:
        opened = edited.checkpoint.path
        folder = opened.parent if named_part(edited.checkpoint) else opened
        out = dialogs.choose_output(parent, "Save as a new folder", beside(folder, "_edited", ""))
    else:
        out = dialogs.choose_output(
            parent, "Save as", beside(source, "_edited", source.name.removeprefix(stem_of(source)))
        )
    if out is None:
        return None

    def finished(future: Future[Report]) -> None:
        if future.exception() is None:
            named = out / edited.checkpoint.name
            saved(named if whole and named.is_file() else out, whole)

    try:
        if job := submit(parent, wait_for(lambda: save.plan_save(edited, out)), jobs):
            when_done(job.future, parent, finished)
    except CheckpointError as error:
        failed(error)
    return source


def save_tensor(parent: QWidget, checkpoint: Checkpoint, path: str, jobs: JobsPanel, failed: Failed) -> None:
    name = re.sub(r"[^\w.-]+", "_", path.rpartition("/")[2])[-80:]
    if out := dialogs.choose_output(
        parent, "Save tensor", beside(checkpoint.path, f"_{name}", ".npy"), "NumPy or CSV (*.npy *.csv)"
    ):
        # float32 holds every value of the types that .npy lacks.
        dtype = checkpoint[path].dtype
        options = ExportOptions(
            pick=path, dtype="float32" if dtype.kind == "float" and not dtype.numpy_code else None
        )
        try:
            submit(parent, wait_for(lambda: plan_export(checkpoint, out, options)), jobs)
        except CheckpointError as error:
            failed(error)
