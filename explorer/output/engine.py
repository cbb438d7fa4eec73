"""Carries out a plan. An output takes its name only when it is whole, on disk, and checked."""

import errno
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from explorer.core import text
from explorer.core.errors import Refused, WriteFailed
from explorer.core.progress import Progress, watched_by
from explorer.formats.archive import summing
from explorer.output import verify as verification
from explorer.output.plan import Plan
from explorer.output.staging import Force, Staging, may_replace, require_absent


@dataclass(frozen=True)
class Report:
    plan: Plan
    # Empty after a dry run.
    written: list[Path] = field(default_factory=list)
    size: int = 0
    seconds: float = 0.0
    checks: list[str] = field(default_factory=list)


def existing_outputs(plan: Plan) -> list[Path]:
    """What carrying out the plan would replace."""
    paths = [file.path for file in plan.files] + plan.superseded
    return [path for path in paths if path.is_symlink() or path.exists()]


def check_destination(plan: Plan, force: Force) -> None:
    try:
        first = plan.folder or plan.files[0].path
        if not first.parent.is_dir():
            raise Refused(f"The folder {first.parent} does not exist. Create it, or choose another place.")
        if plan.folder and plan.folder.exists() and not plan.folder.is_dir():
            raise Refused(f"{plan.folder} is a file, but this output is a folder. Choose another name.")
        for path in existing_outputs(plan):
            if path.exists() and not path.is_file():
                raise Refused(
                    f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}. Name the file to "
                    "write."
                )
            if not may_replace(force, path):
                require_absent(path)
        free = shutil.disk_usage(first if first.is_dir() else first.parent).free
    except OSError as error:
        raise WriteFailed(f"Cannot write {error.filename}: {error.strerror}.") from None
    if 0 < free < plan.size:
        raise WriteFailed(
            f"{first.name} needs {text.size(plan.size)}, but its disk has only {text.size(free)} of space "
            "left."
        )


def execute(
    plan: Plan, progress: Progress, force: Force = False, verify: bool = False, python: str | None = None
) -> Report:
    started = time.monotonic()
    plan.require_answers()
    if not plan.files:
        return Report(plan)
    check_destination(plan, force)
    progress.begin(plan.size * (1 + 2 * verify))
    staging = Staging(plan.folder if plan.folder and not plan.folder.exists() else None)
    try:
        with staging:
            with summing(), watched_by(progress):
                for file in plan.files:
                    with staging.writing(file.path, progress) as write:
                        file.target.write(file, write)
                verification.check_sources(plan)
            staged = [(file, staging.staged(file.path)) for file in plan.files]
            checks = verification.check(plan, staged, progress, verify, python)
            size = sum(path.stat().st_size for _, path in staged)
            progress.check()
            staging.commit(force)
            for path in plan.superseded:
                if may_replace(force, path):
                    path.unlink(missing_ok=True)
    except OSError as error:
        cause = (
            "the disk is full (no space left)"
            if error.errno in (errno.ENOSPC, errno.EDQUOT)
            else error.strerror
        )
        written = text.some([path.name for path in staging.committed])
        outcome = f"Only {written} got written." if written else "Nothing was replaced."
        raise WriteFailed(
            f"Could not write {plan.folder or plan.files[0].path}: {cause}. {outcome}"
        ) from None
    return Report(plan, [file.path for file in plan.files], size, time.monotonic() - started, checks)
