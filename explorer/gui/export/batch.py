"""Applies a dialog's choices to other files: a job for each, after one question about what is in the way."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from explorer.api.exporting import export
from explorer.core.errors import CheckpointError
from explorer.core.progress import Progress
from explorer.core.remedies import Remedy
from explorer.gui.export.pages import SETTABLE
from explorer.gui.saving.jobs import JobsPanel, Retry
from explorer.output.batch import others_of_each, output_names
from explorer.output.options import ExportOptions
from explorer.output.planning.inputs import FileSet
from explorer.output.write.engine import Report, existing_outputs


class BatchItem(NamedTuple):
    """It holds only names, so that a job which waits or has failed keeps no file open."""

    source: Path
    out: Path
    options: ExportOptions
    protected: FileSet
    verify: bool
    python: str | None
    # The files that it may replace or remove.
    in_the_way: tuple[Path, ...] = ()
    # Whether the user has said "Replace" after it failed.
    is_forced: bool = False

    def run(self, progress: Progress, **keywords: Any) -> Report:
        keywords |= {"force": self.is_forced or self.in_the_way, "verify": self.verify, "python": self.python}
        return export(
            self.source,
            self.out,
            progress=progress,
            protected=self.protected,
            **self.options.chosen(),
            **keywords,
        )

    def look_ahead(self, progress: Progress) -> tuple[Path, ...]:
        """Only a plan knows the names of its shards. If there can be none, the job will say why."""
        found: list[Path] = []
        with suppress(CheckpointError):
            self.run(progress, dry_run=True, on_plan=lambda plan: found.extend(existing_outputs(plan)))
        progress.check()
        return tuple(found)


def plan_batch(
    sources: list[Path],
    folder: Path,
    options: ExportOptions,
    verify: bool,
    python: str | None,
    progress: Progress,
) -> list[BatchItem]:
    """Each item may replace what is in its way now, so ask before they are queued."""
    outs = output_names(sources, folder, options.to, options.model_folder)
    items = [
        BatchItem(source, out, options, others, verify, python)
        for source, out, others in zip(sources, outs, others_of_each(sources, outs), strict=True)
    ]
    return [item._replace(in_the_way=item.look_ahead(progress)) for item in items]


def queue_item(jobs: JobsPanel, item: BatchItem) -> None:
    jobs.submit(item.out.name, item.run, Retry({"force", *SETTABLE}, partial(_again, jobs, item)))


def _again(jobs: JobsPanel, item: BatchItem, remedy: Remedy) -> None:
    if remedy.option == "force":
        queue_item(jobs, item._replace(is_forced=True))
    else:
        queue_item(jobs, item._replace(options=item.options.with_remedy(remedy)))
