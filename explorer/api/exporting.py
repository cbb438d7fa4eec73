"""`export` and `export_many`."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ParamSpec, Protocol, TypeVar, cast

from explorer.api.arguments import (
    Address,
    Jobs,
    Source,
    With,
    ends_in_slash,
    file_to_write,
    locations_among,
    working_on,
)
from explorer.api.opening import opened
from explorer.api.writing import DryRun, Force, OnPlan, carry_out
from explorer.core.errors import Cancelled, CheckpointError
from explorer.core.messages import tr
from explorer.core.options import FileName, Flag
from explorer.core.paths import Location, PathLike, as_location, as_path
from explorer.core.progress import Progress
from explorer.core.remedies import Remedy
from explorer.output import recipes
from explorer.output.batch import STEM, others_of_each, output_names
from explorer.output.checked_choices import checked_choices
from explorer.output.export import plan_export
from explorer.output.options import OPTIONS, ExportOptions, with_opposites_resolved
from explorer.output.planning.inputs import FileSet, files_of
from explorer.output.planning.plan import Plan
from explorer.output.write.engine import Report

Keywords = ParamSpec("Keywords")
Sources = TypeVar("Sources", contravariant=True)
Job = TypeVar("Job", bound="JobArguments")


@dataclass(frozen=True, kw_only=True)
class JobArguments(ExportOptions):
    """The choices, which a recipe can hold, and how this one job runs."""

    keep_prefix: bool = False
    recipe: Annotated[
        PathLike | None, FileName(tr("Recipe"), tr("Take the choices from a recipe."), "FILE")
    ] = None
    save_recipe: Annotated[
        PathLike | None, FileName(tr("Save recipe"), tr("Save the choices as a recipe."), "FILE")
    ] = None
    verify: Annotated[
        bool, Flag(tr("&Verify"), tr("Compare every value, and have the real framework load the output."))
    ] = False
    python: Annotated[
        PathLike | None,
        FileName(
            tr("Python…"),
            tr("The Python that has the framework, for {verify}.", verify=Remedy("verify")),
            "EXE",
        ),
    ] = None
    jobs: Jobs = None
    force: Force = False
    dry_run: DryRun = False
    on_plan: OnPlan = None
    progress: Progress | None = None


@dataclass(frozen=True, kw_only=True)
class ExportArguments(JobArguments):
    """The keywords of `export`."""

    with_: With = None
    # The other files of a batch, which are never replaced.
    protected: FileSet | None = None


class _Export(Protocol[Sources, Keywords]):
    def __call__(
        self, source: Sources, out: PathLike, *args: Keywords.args, **kwargs: Keywords.kwargs
    ) -> Report: ...


def with_keywords_of(
    arguments: Callable[Keywords, object],
) -> Callable[[Callable[[Sources, PathLike], Report]], _Export[Sources, Keywords]]:
    """Puts a dataclass's fields in the place of `**keywords`: for type checkers, editors and `help`."""

    def declare(function: Any) -> _Export[Sources, Keywords]:
        own = inspect.signature(function)
        *leading, _keywords = own.parameters.values()
        function.__signature__ = own.replace(
            parameters=[*leading, *inspect.signature(arguments).parameters.values()]
        )
        return cast(_Export[Sources, Keywords], function)

    return declare


@with_keywords_of(ExportArguments)
def export(source: Source, out: PathLike, **keywords: Any) -> Report:
    """Write CPU tensors in the format that `out` names. A choice that is given outranks the recipe's.

    If `out` ends in a slash, it becomes a folder that from_pretrained loads.
    """
    job, options = job_and_choices(ExportArguments, out, keywords, "export()")
    with working_on(job.jobs), opened(source, job.with_, job.progress, options.salvage) as checkpoint:
        plan = plan_export([checkpoint], as_path(out), options).protecting(files_of(checkpoint.attached))
        if job.protected:
            plan = plan.protecting(job.protected)
        return run_export(plan, job, options, locations_among(source))


def job_and_choices(
    arguments: type[Job], out: PathLike, keywords: dict[str, Any], function: str
) -> tuple[Job, ExportOptions]:
    given = with_opposites_resolved(keywords)
    of_job = {one.name for one in fields(arguments)} - OPTIONS.keys()
    job = arguments(**{name: value for name, value in given.items() if name in of_job})
    saved = recipes.read_recipe(as_path(job.recipe)) if job.recipe else {}
    chosen = checked_choices({name: value for name, value in given.items() if name not in of_job}, function)
    options = ExportOptions(**(saved | chosen))
    if saved.get("pair") and chosen.get("pair"):
        # They correct the recipe's mapping, and do not replace it.
        options = replace(options, pair=saved["pair"]).with_remedy(Remedy("pair", chosen["pair"]))
    return job, replace(options, model_folder=True) if ends_in_slash(out) else options


def run_export(plan: Plan, job: JobArguments, options: ExportOptions, sources: list[Location]) -> Report:
    plan = plan.protecting(files_of(locations_among(job.recipe)))
    if job.save_recipe and not job.dry_run:
        with_format = replace(recipes.with_mapping(options, plan), to=plan.files[0].target.name)
        plan = plan.with_by_product(recipes.plan_recipe(with_format, file_to_write(job.save_recipe), sources))
    python = os.fspath(job.python) if job.python else None
    return carry_out(
        plan, job.force, job.dry_run, job.on_plan, job.progress, job.verify or bool(python), python
    )


def export_many(
    sources: Iterable[Address], out: PathLike, **keywords: Any
) -> Iterator[tuple[Location, Report | CheckpointError]]:
    """Export each source in turn, and yield how it went; one failure does not stop the rest.

    `out` is a folder, or a name in which {stem} stands for each source's. `keywords` are those of `export`.
    """
    paths = [as_location(source) for source in sources]
    saved = recipes.read_recipe(as_path(keywords["recipe"])) if keywords.get("recipe") else {}
    to, as_folders = (keywords.get(name) or saved.get(name) for name in ("to", "model_folder"))
    names, written = output_names(paths, as_path(out), to, bool(as_folders)), FileSet()
    ending = "/" if STEM in os.fspath(out) and ends_in_slash(out) else ""
    for source, name, others in zip(paths, names, others_of_each(paths, names), strict=True):
        try:
            report = export(source, f"{name}{ending}", protected=others.union(written), **keywords)
        except Cancelled:
            raise
        except CheckpointError as error:
            yield source, error
        else:
            keywords["save_recipe"] = None
            written = written.union(FileSet(report.written))
            yield source, report
