"""Saves that need only a file name: the edits, and one tensor."""

import re
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QWidget

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.paths import Location, stem_of
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.documents.states import State
from explorer.gui.tasks.background import Latest, when_done
from explorer.gui.widgets import dialogs
from explorer.gui.widgets.jobs import JobsPanel
from explorer.gui.widgets.output_names import beside
from explorer.gui.widgets.saving import open_inputs, require_not_open
from explorer.output import save
from explorer.output.export import plan_export
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import Plan
from explorer.output.write.engine import Report, check_destination, execute, existing_outputs
from explorer.output.write.queue import Job
from explorer.training.files.companions import named_part

Failed = Callable[[CheckpointError], None]
# Hears what was saved, the file or folder to go on with, and the files to attach to that.
Saved = Callable[[State, Path, tuple[Location, ...]], None]


def submit(
    parent: QWidget,
    planning: Latest,
    make_plan: Callable[[], Plan],
    jobs: JobsPanel,
    queued: Callable[[Job], Any] = lambda job: None,
    verify: bool = False,
    python: str | None = None,
) -> None:
    """Plans in the background, asks before anything is replaced, and queues the job."""

    def prepare(progress: Progress) -> tuple[Plan, list[Path]]:
        plan = make_plan()
        check_destination(plan, force=True)
        return plan, existing_outputs(plan)

    def queue(prepared: tuple[Plan, list[Path]]) -> None:
        plan, existing = prepared
        if dialogs.confirm_replacing(parent, existing):
            name = plan.folder.name if plan.folder else " + ".join(file.path.name for file in plan.files[:2])
            queued(jobs.submit(name, lambda progress: execute(plan, progress, existing, verify, python)))

    planning.start(prepare, queue)


def save_edits(parent: QWidget, state: State, jobs: JobsPanel, saved: Saved, failed: Failed) -> None:
    edited = state.edited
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
        return

    def finished(future: Future[Report]) -> None:
        if future.exception() is not None:
            return
        if whole:
            named = out / edited.checkpoint.name
            saved(state, named if named.is_file() else out, ())
        else:
            parts = edited.checkpoint.parts.values()
            saved(state, out, tuple(part.path for part in parts if part.path != source))

    submit(
        parent,
        Latest(parent, failed),
        lambda: save.plan_save(edited, out),
        jobs,
        lambda job: when_done(job.future, parent, finished),
    )


def save_tensor(parent: QWidget, checkpoint: Checkpoint, path: str, jobs: JobsPanel, failed: Failed) -> None:
    name = re.sub(r"[^\w.-]+", "_", path.rpartition("/")[2])[-80:]
    if out := dialogs.choose_output(
        parent, "Save tensor", beside(checkpoint.path, f"_{name}", ".npy"), "NumPy or CSV (*.npy *.csv)"
    ):
        inputs = open_inputs()

        def make_plan() -> Plan:
            require_not_open(out, inputs)
            tensor = checkpoint[path]
            # float32 holds every value of the types that .npy lacks.
            widened = (
                isinstance(tensor, Tensor) and tensor.dtype.kind == "float" and not tensor.dtype.numpy_code
            )
            return plan_export(
                [checkpoint], out, ExportOptions(pick=path, dtype="float32" if widened else None)
            )

        submit(parent, Latest(parent, failed), make_plan, jobs)
