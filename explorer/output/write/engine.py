"""Carries out a plan. An output takes its name only when it is whole, on disk, and checked."""

import errno
import os
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from explorer.core import text
from explorer.core.errors import WriteFailed
from explorer.core.messages import sentences, tr
from explorer.core.os_errors import cause_of
from explorer.core.progress import Progress, watched_by
from explorer.core.source import ByteSource
from explorer.core.underflow import counting_underflow
from explorer.formats.zip.archive import summing
from explorer.output.planning.output_file import OutputFile
from explorer.output.planning.plan import Plan
from explorer.output.write import modes, refusals
from explorer.output.write import verify as verification
from explorer.output.write.destination import Destination, Force
from explorer.output.write.remarks import plan_with_remarks
from explorer.output.write.work_folder import WorkFolder


@dataclass(frozen=True)
class Report:
    # With the warnings and notes that the destination and the writing gave.
    plan: Plan
    # Empty after a dry run.
    written: list[Path] = field(default_factory=list)
    size: int = 0
    seconds: float = 0.0
    checks: list[str] = field(default_factory=list)
    removed: list[Path] = field(default_factory=list)


def existing_outputs(plan: Plan) -> list[Path]:
    """What carrying out the plan would replace or remove."""
    destination = Destination(plan)
    return destination.replaced + destination.removed


def foreseen(plan: Plan) -> Plan:
    """To show, not to execute: the plan with what it would do to the files that are there now."""
    destination = Destination(plan)
    refusals.require_inputs_spared(destination)
    return plan_with_remarks(destination)


def check_destination(plan: Plan, force: Force) -> None:
    if not plan.files:
        return
    destination = Destination(plan)
    try:
        refusals.require_writable(destination, force)
        refusals.require_space(plan)
    except OSError as error:
        raise WriteFailed(
            tr("Cannot write {path}: {cause}.", path=error.filename, cause=cause_of(error))
        ) from None


def execute(
    plan: Plan, progress: Progress, force: Force = False, verify: bool = False, python: str | None = None
) -> Report:
    started = time.monotonic()
    plan.require_answers()
    if not plan.files:
        return Report(plan)
    check_destination(plan, force)
    # Verifying reads both the source and the output once more.
    progress.begin(3 * plan.size if verify else plan.size)
    groups, written = _file_groups(plan), list[Path]()
    current = groups[0]
    try:
        with ExitStack() as cleanup:
            # Each file, with where it lies until it takes its name.
            unnamed: list[tuple[OutputFile, Path]] = []
            with summing(), watched_by(progress), counting_underflow() as underflow:
                for current in groups:
                    unnamed += current.write(cleanup, progress)
                unread = {source for group in groups for source in group.cloned}
                verification.check_sources(plan, unread)
            current = groups[0]
            flushed = underflow.warnings()
            checks = verification.check(plan, unnamed, progress, verify, python)
            if unread:
                checks.append(
                    tr("Unchanged tensors were cloned from the source, and not read to look for damage.")
                )
            size = sum(path.stat().st_size for _, path in unnamed)
            progress.check()
            # The disk may have changed while a long output was written.
            destination = Destination(plan)
            refusals.require_writable(destination, force)
            done = plan_with_remarks(destination)
            for current in groups:
                current.commit(destination.removed if current is groups[0] else [])
                written += [file.path for file in current.plan.files]
    except OSError as error:
        raise _failure(error, current.name, written) from None
    seconds = time.monotonic() - started
    return Report(done.with_remarks(flushed), written, size, seconds, checks, destination.removed)


def _failure(error: OSError, output: Path, written: list[Path]) -> WriteFailed:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    cause = tr("the disk is full (no space left)") if is_full else cause_of(error)
    if written:
        outcome = tr("Only {files} got written.", files=text.some([path.name for path in written]))
    else:
        outcome = tr("Nothing was replaced.")
    return WriteFailed(sentences(tr("Could not write {path}: {cause}.", path=output, cause=cause), outcome))


def _file_groups(plan: Plan) -> list["_FileGroup"]:
    """A by-product takes its name on its own, unless it lies in the output's folder."""
    together, apart = [], []
    for file in plan.files:
        place = Path(os.path.realpath(file.path.parent), file.path.name)
        if not file.is_by_product or file is plan.files[0]:
            together.append(file)
        elif plan.folder and not plan.folder.exists() and place.is_relative_to(plan.folder.resolve()):
            together.append(replace(file, path=plan.folder / place.relative_to(plan.folder.resolve())))
        else:
            apart.append(Plan(None, [file]))
    return [_FileGroup(one) for one in (replace(plan, files=together), *apart)]


class _FileGroup:
    """Files that take their names together."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.name = plan.folder or plan.files[0].path
        self._new_folder = plan.folder is not None and not plan.folder.exists()
        self._root = plan.folder if plan.folder and not self._new_folder else self.name.parent
        self._work = WorkFolder(self._root)
        self.cloned: set[ByteSource] = set()

    def write(self, cleanup: ExitStack, progress: Progress) -> list[tuple[OutputFile, Path]]:
        self._root.mkdir(parents=True, exist_ok=True)
        work = cleanup.enter_context(self._work)
        for file in self.plan.files:
            self.cloned |= work.write(file, progress)
        for path, target in self.plan.links.items():
            work.add_link(path, target)
        return [(file, work.path_of(file.path)) for file in self.plan.files]

    def commit(self, removed: list[Path]) -> None:
        plan = self.plan
        for file in plan.files:
            modes.pass_on(file, self._work.path_of(file.path), copies_folder=bool(plan.folder_modes))
        added = {path: mode for path, mode in plan.folder_modes.items() if not path.exists()}
        if self._new_folder:
            self._commit_new_folder(added)
        else:
            self._commit_files(added, removed)
        for path, mode in reversed(added.items()):
            modes.set_mode(path, mode)

    def _commit_new_folder(self, added_folders: dict[Path, int]) -> None:
        for path, mode in added_folders.items():
            modes.make_folder(self._work.path_of(path), mode)
        refusals.require_absent(self.name)
        self._work.commit([self.name])

    def _commit_files(self, added_folders: dict[Path, int], removed: list[Path]) -> None:
        plan = self.plan
        with ExitStack() as undo:
            for path, mode in added_folders.items():
                modes.make_folder(path, mode)
                undo.callback(_remove_if_empty, path)
            self._work.commit([*(file.path for file in plan.files), *plan.links, *removed])
            undo.pop_all()
        # A part that was a folder goes with its files.
        emptied = {folder for path in removed for folder in path.parents if self._root in folder.parents}
        for folder in sorted(emptied - plan.folder_modes.keys(), reverse=True):
            _remove_if_empty(folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
