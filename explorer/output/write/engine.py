"""Carries out a plan. An output takes its name only when it is whole, on disk, and checked."""

import errno
import os
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from explorer.core import text
from explorer.core.errors import WriteFailed
from explorer.core.progress import Progress, watched_by
from explorer.core.underflow import counting_underflow
from explorer.formats.zip.archive import summing
from explorer.output.planning.plan import OutputFile, Plan
from explorer.output.write import modes
from explorer.output.write import verify as verification
from explorer.output.write.destination import Destination, Force, require_absent
from explorer.output.write.staging import Staging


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
    destination.check_inputs()
    return destination.with_remarks()


def check_destination(plan: Plan, force: Force) -> None:
    if not plan.files:
        return
    destination = Destination(plan)
    try:
        destination.check(force)
        destination.check_space()
    except OSError as error:
        raise WriteFailed(f"Cannot write {error.filename}: {error.strerror}.") from None


def execute(
    plan: Plan, progress: Progress, force: Force = False, verify: bool = False, python: str | None = None
) -> Report:
    started = time.monotonic()
    plan.require_answers()
    if not plan.files:
        return Report(plan)
    check_destination(plan, force)
    progress.begin(plan.size * (1 + 2 * verify))
    outputs, written = _separate_outputs(plan), list[Path]()
    current = outputs[0]
    try:
        with ExitStack() as cleanup:
            staged: list[tuple[OutputFile, Path]] = []
            with summing(), watched_by(progress), counting_underflow() as underflow:
                for current in outputs:
                    staged += current.stage(cleanup, progress)
                verification.check_sources(plan)
            current = outputs[0]
            flushed = underflow.warnings()
            checks = verification.check(plan, staged, progress, verify, python)
            size = sum(path.stat().st_size for _, path in staged)
            progress.check()
            # The disk may have changed while a long output was written.
            destination = Destination(plan)
            destination.check(force)
            done = destination.with_remarks()
            for current in outputs:
                current.commit(destination.removed if current is outputs[0] else [])
                written += [file.path for file in current.plan.files]
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = "the disk is full (no space left)" if full else error.strerror
        names = text.some([path.name for path in written])
        outcome = f"Only {names} got written." if written else "Nothing was replaced."
        raise WriteFailed(f"Could not write {current.name}: {cause}. {outcome}") from None
    done = replace(done, warnings=done.warnings + flushed)
    return Report(done, written, size, time.monotonic() - started, checks, destination.removed)


def _separate_outputs(plan: Plan) -> list["_Output"]:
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
    return [_Output(one) for one in (replace(plan, files=together), *apart)]


class _Output:
    """Files that take their names together."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.name = plan.folder or plan.files[0].path
        self._new_folder = plan.folder is not None and not plan.folder.exists()
        self._root = plan.folder if plan.folder and not self._new_folder else self.name.parent
        self._staging = Staging(self._root)

    def stage(self, cleanup: ExitStack, progress: Progress) -> list[tuple[OutputFile, Path]]:
        self._root.mkdir(parents=True, exist_ok=True)
        staging = cleanup.enter_context(self._staging)
        for file in self.plan.files:
            with staging.writing(file.path, progress) as write:
                file.target.write(file, write)
        for path, target in self.plan.links.items():
            staging.add_link(path, target)
        return [(file, staging.staged(file.path)) for file in self.plan.files]

    def commit(self, removed: list[Path]) -> None:
        plan, staging = self.plan, self._staging
        for file in plan.files:
            modes.pass_on(file, staging.staged(file.path), copies_folder=bool(plan.folders))
        added = {path: mode for path, mode in plan.folders.items() if not path.exists()}
        if self._new_folder:
            for path, mode in added.items():
                modes.make_folder(staging.staged(path), mode)
            require_absent(self.name)
            staging.commit([self.name])
        else:
            with ExitStack() as undo:
                for path, mode in added.items():
                    modes.make_folder(path, mode)
                    undo.callback(_remove_if_empty, path)
                staging.commit([*(file.path for file in plan.files), *plan.links, *removed])
                undo.pop_all()
            # A part that was a folder goes with its files.
            emptied = {folder for path in removed for folder in path.parents if self._root in folder.parents}
            for folder in sorted(emptied - plan.folders.keys(), reverse=True):
                _remove_if_empty(folder)
        for path, mode in reversed(added.items()):
            modes.set_mode(path, mode)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
