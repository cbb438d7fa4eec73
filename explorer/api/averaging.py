"""`average`."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated, Any

from explorer.api.arguments import Source, as_list, whole_number, working_on
from explorer.api.exporting import JobArguments, job_and_choices, run_export, with_keywords_of
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.core.options import Flag, Option
from explorer.core.paths import PathLike, as_location, as_path
from explorer.core.progress import Progress, watched_by
from explorer.output.averaging.weights import Weights, checked_weights
from explorer.output.export import plan_export
from explorer.output.stages.state import Averaging
from explorer.output.write.engine import Report


@dataclass(frozen=True, kw_only=True)
class _OwnArguments:
    last: Annotated[
        int | str | None, Option(tr("Last"), tr("Take only the last N checkpoints, by step."), "N")
    ] = None
    weights: Annotated[
        Weights | None,
        Option(
            # TRANSLATORS: how much each checkpoint counts in an average.
            tr("Weighting"),
            tr("A weight for each checkpoint. They may be negative, and are divided by their sum."),
            "W,W,...",
        ),
    ] = None
    average_factors: Annotated[
        bool,
        Flag(
            tr("Average the factors"),
            tr("Average the factors of LoRA adapters, which only approximates the mean of their effects."),
        ),
    ] = False


@dataclass(frozen=True, kw_only=True)
class AverageArguments(JobArguments, _OwnArguments):
    """The keywords of `average`."""


@with_keywords_of(AverageArguments)
def average(source: Source | Iterable[Source], out: PathLike, **keywords: Any) -> Report:
    """Write the weighted mean of the sources' weights, summed in float64 and rounded once.

    `source` is a list of them. A run's folder stands for its checkpoints, oldest first.
    The other keywords are those of `export`.
    """
    from explorer.output.averaging.sources import find_saves, latest, open_saves

    job, options = job_and_choices(AverageArguments, out, keywords, "average()")
    given = [source] if isinstance(source, Checkpoint) else as_list(source)
    already_open = {one.path: one for one in given if isinstance(one, Checkpoint)}
    with working_on(job.jobs), watched_by(job.progress), ExitStack() as closing:
        paths = [one.path if isinstance(one, Checkpoint) else as_location(one) for one in given]
        saves, notes, warnings = find_saves(paths, job.progress or Progress())
        if job.last is not None:
            saves = latest(saves, whole_number(job.last, "last"), is_one_folder=len(paths) == 1)
        elif len(saves) < 2:
            problem = tr("An average needs at least two checkpoints. Name more, or a run's folder.")
            raise Refused(sentences(problem, *warnings, *notes))
        averaging = Averaging(checked_weights(job.weights, len(saves)), job.average_factors)
        opened = open_saves([one for one in saves if one.path not in already_open], options.salvage)
        unused = iter([closing.enter_context(one) for one in opened])
        checkpoints = [already_open[one.path] if one.path in already_open else next(unused) for one in saves]
        plan = plan_export(checkpoints, as_path(out), options, averaging=averaging)
        return run_export(plan.with_remarks(warnings, notes), job, options, paths)
