"""Saves that need only a file name: the edits, and one tensor."""

import re
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QWidget

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.paths import Location, stem_of
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.documents.states import DocumentState
from explorer.formats.registry import export_targets
from explorer.gui.export.output_name import folder_beside
from explorer.gui.saving.jobs import JobsPanel, Retry
from explorer.gui.saving.names import beside
from explorer.gui.saving.open_files import open_inputs, require_not_open
from explorer.gui.tasks.background import Latest, when_done
from explorer.gui.widgets import dialogs, file_dialogs
from explorer.output.export import plan_export
from explorer.output.options import ExportOptions
from explorer.output.planning.inputs import Input
from explorer.output.planning.plan import Plan
from explorer.output.saving.edits import plan_save
from explorer.output.saving.parts import needs_folder, part_to_save
from explorer.output.write.destination import Force
from explorer.output.write.engine import Report, check_destination, execute, existing_outputs
from explorer.output.write.queue import Job
from explorer.training.files.companions import named_part

_MAX_NAME = 80

Failed = Callable[[CheckpointError], None]
# Hears what was saved, the file or folder to go on with, and the files to attach to that.
Saved = Callable[[DocumentState, Path, tuple[Location, ...]], None]


def submit(
    parent: QWidget,
    planning: Latest,
    make_plan: Callable[[], Plan],
    jobs: JobsPanel,
    queued: Callable[[], Any] = lambda: None,
    verify: bool = False,
    python: str | None = None,
    watch: Callable[[Job], Any] = lambda job: None,
) -> None:
    """Plans in the background, asks before anything is replaced, and queues the job.

    `watch` is told of the job, and of any that runs it again.
    """

    def prepare(progress: Progress) -> tuple[Plan, list[Path]]:
        plan = make_plan()
        check_destination(plan, force=True)
        return plan, existing_outputs(plan)

    def confirm(prepared: tuple[Plan, list[Path]]) -> None:
        plan, existing = prepared
        dialogs.ask_to_replace(parent, existing, partial(queue, plan, existing))

    def queue(plan: Plan, replaced: list[Path]) -> None:
        _queue(jobs, plan, replaced, verify, python, watch)
        queued()

    planning.start(prepare, confirm)


def _queue(
    jobs: JobsPanel, plan: Plan, force: Force, verify: bool, python: str | None, watch: Callable[[Job], Any]
) -> None:
    """A file may get in the way while the job waits, and so it can be run again with leave to replace."""
    name = plan.folder.name if plan.folder else " + ".join(file.path.name for file in plan.files[:2])
    retry = Retry({"force"}, lambda remedy: _queue(jobs, plan, True, verify, python, watch))
    watch(jobs.submit(name, lambda progress: execute(plan, progress, force, verify, python), retry))


def save_edits(parent: QWidget, state: DocumentState, jobs: JobsPanel, saved: Saved, failed: Failed) -> None:
    edited = state.edited
    as_folder = needs_folder(edited)
    source = part_to_save(edited).path

    def save(out: Path) -> None:
        def watch(job: Job) -> None:
            when_done(job.future, parent, partial(finished, out))

        submit(parent, Latest(parent, failed), lambda: plan_save(edited, out), jobs, watch=watch)

    def finished(out: Path, future: Future[Report]) -> None:
        if future.exception() is not None:
            return
        if as_folder:
            named = out / edited.checkpoint.name
            saved(state, named if named.is_file() else out, ())
        else:
            parts = edited.checkpoint.parts.values()
            saved(state, out, tuple(part.path for part in parts if part.path != source))

    if as_folder:
        opened = edited.checkpoint.path
        folder = opened.parent if named_part(edited.checkpoint) else opened
        file_dialogs.choose_output(parent, tr("Save as a new folder"), folder_beside(folder, "_edited"), save)
    else:
        suffix = source.name.removeprefix(stem_of(source))
        file_dialogs.choose_output(parent, tr("Save as"), beside(source, "_edited", suffix), save)


def save_tensor(parent: QWidget, checkpoint: Checkpoint, path: str, jobs: JobsPanel, failed: Failed) -> None:
    def save(out: Path) -> None:
        submit(
            parent, Latest(parent, failed), partial(_plan_tensor, checkpoint, path, out, open_inputs()), jobs
        )

    name = re.sub(r"[^\w.-]+", "_", path.rpartition("/")[2])[-_MAX_NAME:]
    suffixes = [target.suffixes[0] for target in export_targets().values() if target.holds == "tensor"]
    suggested = beside(checkpoint.path, f"_{name}", suffixes[0])
    file_dialogs.choose_output(
        parent, tr("Save tensor"), suggested, save, file_dialogs.file_kind(tr("NumPy or CSV"), *suffixes)
    )


def _plan_tensor(checkpoint: Checkpoint, path: str, out: Path, open_files: list[Input]) -> Plan:
    require_not_open(out, open_files)
    tensor = checkpoint[path]
    dtype = None
    if isinstance(tensor, Tensor) and tensor.dtype.kind == "float" and not tensor.dtype.numpy_code:
        dtype = "float32"  # it holds every value of the types that .npy lacks
    return plan_export([checkpoint], out, ExportOptions(pick=path, dtype=dtype))
