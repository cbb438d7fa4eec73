"""The functions that read checkpoints, and return what they find as a JSON document."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import Annotated, Any

from explorer.api.arguments import (
    Cluster,
    Jobs,
    Number,
    Salvage,
    Source,
    With,
    file_to_write,
    locations_among,
    working_on,
)
from explorer.api.opening import opened
from explorer.core import speed
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.options import FileName, Flag, NodePath, Option
from explorer.core.paths import PathLike, as_location, as_path
from explorer.core.progress import Progress


class Result(dict[str, Any]):
    """A command's JSON document. Its top-level fields can be read as attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def info(
    source: Source,
    *,
    stats: Annotated[
        bool, Flag(tr("Statistics"), tr("Add each tensor's min, max, mean, std and NaN and Inf counts."))
    ] = False,
    zeros: Annotated[bool, Flag(tr("Zeros"), tr("Add how many of each tensor's elements are zero."))] = False,
    sha256: Annotated[bool, Flag("SHA-256", tr("Add a hash of each tensor's elements."))] = False,
    layers: Annotated[
        bool, Flag(tr("Layers"), tr("Add each parameter's weight norm, momentum norm and update size."))
    ] = False,
    with_: With = None,
    salvage: Salvage = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
    progress: Progress | None = None,
) -> Result:
    """The tensors, optimizers and plain values of a checkpoint."""
    from explorer.analysis.info import info as describe

    with working_on(jobs), opened(source, with_, progress, salvage) as checkpoint, _scanning_on(cluster):
        return Result(
            describe(
                checkpoint, progress or Progress(), sha256=sha256, stats=stats, zeros=zeros, layers=layers
            )
        )


def check(
    source: Source,
    *,
    with_: With = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    progress: Progress | None = None,
) -> Result:
    """NaN and Inf, damage, state that does not fit, and whether it will resume.

    What a file that ends early has lost is an error, and so is a folder that cannot be put together.
    """
    from explorer.analysis.health import check as health
    from explorer.analysis.health.as_json import health_as_json

    with working_on(jobs), ExitStack() as held:
        try:
            alone = held.enter_context(opened(source, None, progress, salvage=True))
        except Unreadable as error:
            found = None if isinstance(source, Checkpoint) else health.unopened(as_location(source), error)
            if found is None:
                raise
            return Result(health_as_json(found))
        with opened(alone, with_, progress) as checkpoint, _scanning_on(cluster):
            return Result(health_as_json(health.check(checkpoint, progress or Progress())))


def diff(
    a: Source,
    b: Source,
    *,
    atol: Annotated[Number, Option("atol", tr("Changes up to this size count as none."), "X")] = 0,
    rtol: Annotated[
        Number, Option("rtol", tr("Changes up to this share of A's value count as none."), "X")
    ] = 0,
    pick_a: Annotated[
        str | None, NodePath(tr("Part of A"), tr("Compare only this part of A."), "NODE")
    ] = None,
    pick_b: Annotated[
        str | None, NodePath(tr("Part of B"), tr("Compare only this part of B."), "NODE")
    ] = None,
    html: Annotated[
        PathLike | None, FileName(tr("Report"), tr("Also save a report with charts."), "FILE")
    ] = None,
    force: Annotated[bool, Flag(tr("Replace"), tr("Replace the report if it exists."))] = False,
    salvage: Salvage = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
    progress: Progress | None = None,
) -> Result:
    """What differs between two checkpoints, element by element."""
    from explorer.analysis.diff.as_json import pairs_as_json, verdict_as_json
    from explorer.analysis.diff.by_effect import align_by_effect
    from explorer.analysis.diff.distance import Tolerance
    from explorer.analysis.diff.measure import measure
    from explorer.training.values.parsing import rate

    tolerance = Tolerance(rate(atol, "atol"), rate(rtol, "rtol"))
    progress = progress or Progress()
    with (
        working_on(jobs),
        opened(a, None, progress, salvage) as first,
        opened(b, None, progress, salvage) as second,
        _scanning_on(cluster),
    ):
        if html:
            from explorer.analysis.diff.report.page import html_report
            from explorer.output.planning.plan import plan_bytes
            from explorer.output.write import engine

            inputs = [first, second, *locations_among(a, b)]
            page = partial(plan_bytes, path=file_to_write(html), inputs=inputs)
            engine.check_destination(page(b""), force)
        comparison = align_by_effect(first, second, pick_a, pick_b)
        speed.return_freed_memory()
        measure(comparison, tolerance, progress)
        if html:
            engine.execute(page(html_report(comparison, progress)), progress, force)
        verdict, pairs = verdict_as_json(comparison), comparison.pairs
    # With very many tensors, the rows need the room that the two trees took.
    del first, second, comparison
    speed.return_freed_memory()
    return Result(verdict | pairs_as_json(pairs))


def history(
    folder: PathLike,
    *,
    drift: Annotated[
        bool,
        Flag(
            tr("Drift"),
            tr("Read every checkpoint: say where the run diverged, and how far each layer moved."),
        ),
    ] = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
    progress: Progress | None = None,
) -> Result:
    """A run's checkpoints by step, and which to resume from."""
    from explorer.analysis.history.as_json import history_as_json

    with working_on(jobs), _scanning_on(cluster):
        return Result(history_as_json(as_path(folder).absolute(), drift, progress or Progress()))


def _scanning_on(cluster: str | None) -> AbstractContextManager[None]:
    if cluster is None:
        return nullcontext()
    from explorer.analysis.scan import executor

    return executor.using(cluster)
