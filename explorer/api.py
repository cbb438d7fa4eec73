"""The Python API. The command line is a thin face over these functions, and uses the same words.

Writing is imported only when it is asked for, which keeps a plain listing quick.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Cancelled, CheckpointError, Refused
from explorer.core.paths import Location, PathLike, as_location, as_path
from explorer.core.progress import Progress, watched_by
from explorer.core.tensor import Tensor
from explorer.core.urls import Url
from explorer.formats.folders.layouts import open_checkpoint, require_whole
from explorer.training.lost import whole_weights

if TYPE_CHECKING:
    from pathlib import Path

    from explorer.output.inputs import FileSet
    from explorer.output.plan import Plan
    from explorer.output.write.destination import Force
    from explorer.output.write.engine import Report

__all__ = [
    "Checkpoint",
    "Progress",
    "Tensor",
    "check",
    "diff",
    "edit",
    "export",
    "export_many",
    "history",
    "info",
    "open",
]

Given = PathLike | Url
Others = Given | Iterable[Given] | None
Source = Given | Checkpoint
Number = float | str


class Result(dict[str, Any]):
    """A command's JSON document. Its top-level fields can be read as attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _many(given: Any) -> list[Any]:
    return (
        [] if given is None else [given] if isinstance(given, str | int | os.PathLike | Url) else list(given)
    )


def _pairs(given: Mapping[Any, Any] | None, name: str) -> Iterable[tuple[Any, Any]]:
    if given and not isinstance(given, Mapping):
        raise Refused(f"{name} must be a dict, such as {{0: 0.1}}, not {given!r}.")
    return (given or {}).items()


def _named(*given: Source | None) -> list[Location]:
    """Those of the arguments that name a file or a folder."""
    return [as_location(one) for one in given if one and not isinstance(one, Checkpoint)]


def _ends_in_slash(given: PathLike) -> bool:
    return os.fspath(given).replace(os.sep, "/").endswith(("/", "/."))


def _file_to_write(given: PathLike) -> Path:
    if _ends_in_slash(given):
        raise Refused(f"{given} names a folder, but this output is one file. Add the file's name.")
    return as_path(given)


def open(
    path: Given, with_: Others = None, *, salvage: bool = False, progress: Progress | None = None
) -> Checkpoint:
    """Open a file, a URL, or a folder that holds one checkpoint in parts. `with_` names its other half.

    A file that ends early raises CutShort; with `salvage` it opens with its whole tensors.
    """
    with watched_by(progress):
        checkpoint = open_checkpoint(as_location(path), salvage=True)
        if not salvage:
            require_whole(checkpoint, whole_weights)
        return _attach(checkpoint, with_)


def _attach(checkpoint: Checkpoint, others: Others) -> Checkpoint:
    attached = tuple(open_checkpoint(_beside(checkpoint.path, other)) for other in _many(others))
    return replace(checkpoint, attached=attached) if attached else checkpoint


def _beside(first: Location, other: Given) -> Location:
    """Two halves on one server are read at one commit."""
    found = as_location(other)
    if (
        isinstance(found, Url)
        and isinstance(first, Url)
        and (found.scheme, found.host) == (first.scheme, first.host)
    ):
        return replace(found, visit=first.visit)
    return found


@contextmanager
def _opened(
    source: Source, with_: Others, progress: Progress | None, salvage: bool = False
) -> Iterator[Checkpoint]:
    with watched_by(progress):
        if isinstance(source, Checkpoint):
            joined = _attach(source, with_)
            try:
                yield joined
            finally:
                for other in joined.attached if with_ else ():
                    other.close()
        else:
            with open(source, with_, salvage=salvage) as checkpoint:
                yield checkpoint


def _scanning_on(cluster: str | None) -> AbstractContextManager[None]:
    if cluster is None:
        return nullcontext()
    from explorer.analysis.scan import executor

    return executor.using(cluster)


def info(
    source: Source,
    *,
    stats: bool = False,
    zeros: bool = False,
    sha256: bool = False,
    layers: bool = False,
    salvage: bool = False,
    cluster: str | None = None,
    with_: Others = None,
    progress: Progress | None = None,
) -> Result:
    """Everything that `ckpt info --json` prints."""
    from explorer.analysis import report

    with _opened(source, with_, progress, salvage) as checkpoint, _scanning_on(cluster):
        extras = ["sha256"] * sha256 + ["stats"] * stats + ["zeros"] * zeros
        return Result(report.info(checkpoint, extras, layers, progress or Progress()))


def check(
    source: Source, *, with_: Others = None, cluster: str | None = None, progress: Progress | None = None
) -> Result:
    """Everything that `ckpt check --json` prints. What a file that ends early has lost is an error."""
    from explorer.analysis.health import check as health

    with _opened(source, with_, progress, salvage=True) as checkpoint, _scanning_on(cluster):
        return Result(health.as_document(health.check(checkpoint, progress or Progress())))


def diff(
    a: Source,
    b: Source,
    *,
    atol: Number = 0,
    rtol: Number = 0,
    pick_a: str | None = None,
    pick_b: str | None = None,
    html: PathLike | None = None,
    salvage: bool = False,
    cluster: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Everything that `ckpt diff --json` prints."""
    from explorer.analysis.diff import align, figures, words
    from explorer.training.typed import rate

    tolerance, progress = figures.Tolerance(rate(atol, "atol"), rate(rtol, "rtol")), progress or Progress()
    with (
        _opened(a, None, progress, salvage) as first,
        _opened(b, None, progress, salvage) as second,
        _scanning_on(cluster),
    ):
        if html:
            from explorer.analysis.diff.html import report
            from explorer.output import plan
            from explorer.output.write import engine

            page = partial(plan.plan_bytes, path=_file_to_write(html), inputs=[first, second, *_named(a, b)])
            engine.check_destination(page(b""), force)
        comparison = align.align(first, second, pick_a, pick_b)
        align.measure(comparison, tolerance, progress)
        if html:
            engine.execute(page(report(comparison, progress)), progress, force)
        return Result(words.as_document(comparison))


def history(
    folder: PathLike, *, drift: bool = False, cluster: str | None = None, progress: Progress | None = None
) -> Result:
    """Everything that `ckpt history --json` prints."""
    from explorer.analysis.history import scans

    with _scanning_on(cluster):
        return Result(scans.history(as_path(folder).absolute(), drift, progress or Progress()))


def edit(
    source: Source,
    out: PathLike,
    *,
    peak_lr: Number | None = None,
    lr_now: Number | None = None,
    base_lr: Number | None = None,
    base_decay: Number | None = None,
    lr_mult: Mapping[Any, Number] | None = None,
    decay_mult: Mapping[Any, Number] | None = None,
    set: Mapping[str, Any] | None = None,
    split: str | Iterable[str] | None = None,
    merge: str | Iterable[str] | None = None,
    add_group: str | Iterable[str] | None = None,
    drop_group: str | int | Iterable[str | int] | None = None,
    one_group_each: bool = False,
    reset_momentum: str | int | Iterable[str | int] | None = None,
    add_initial_lr: bool = False,
    optimizer: str | None = None,
    scheduler: str | Iterable[str] | None = None,
    with_: Others = None,
    force: bool = False,
    dry_run: bool = False,
    on_plan: Callable[[Plan], None] | None = None,
    progress: Progress | None = None,
) -> Report:
    """Save a copy with the given changes, carried into every field that resumed training reads."""
    from explorer.edits import decay, groups, rates
    from explorer.edits.apply import apply_edits
    from explorer.edits.draft import ChooseSchedulers, Edit
    from explorer.edits.settings import SetValue
    from explorer.edits.state import ResetMomentum
    from explorer.output import save
    from explorer.training.companions import with_companions
    from explorer.training.optimizers.catalog import SCHEDULER_SETTINGS

    moments: dict[rates.Moment | None, Number | None] = {"peak": peak_lr, "now": lr_now, None: base_lr}
    new_rates = [rates.SetBaseRate(lr, moment, optimizer) for moment, lr in moments.items() if lr is not None]
    if len(new_rates) > 1:
        raise Refused("--peak-lr, --lr-now and --base-lr each scale the whole schedule. Give one of them.")
    values = [SetValue(target, value, optimizer) for target, value in _pairs(set, "set")]
    # A new schedule moves the present rate, so it goes before the edits that set rates.
    of_schedule = [one for one in values if one.target.rpartition("/")[2] in SCHEDULER_SETTINGS]
    edits: list[Edit] = [
        *([ChooseSchedulers(tuple(_many(scheduler)), optimizer)] if scheduler else []),
        *([rates.AddInitialLr(optimizer)] if add_initial_lr else []),
        *(groups.AddGroup(glob, optimizer) for glob in _many(add_group)),
        *(groups.Split(str(selector), optimizer) for selector in _many(split)),
        *of_schedule,
        *new_rates,
        *([decay.SetBaseDecay(base_decay, optimizer)] if base_decay is not None else []),
        *(rates.SetMultiplier("lr", str(key), value, optimizer) for key, value in _pairs(lr_mult, "lr_mult")),
        *(
            rates.SetMultiplier("decay", str(key), value, optimizer)
            for key, value in _pairs(decay_mult, "decay_mult")
        ),
        *(one for one in values if one not in of_schedule),
        *(ResetMomentum(str(selector), optimizer) for selector in _many(reset_momentum)),
        # These renumber the groups, so they come after everything that selects by number.
        *(groups.Merge(selector, optimizer) for selector in _many(merge)),
        *([groups.DropGroups(tuple(map(str, _many(drop_group))), optimizer)] if _many(drop_group) else []),
        *([groups.OneGroupEach(optimizer)] if one_group_each else []),
    ]
    if not edits:
        raise Refused("No edit was given. Name one, such as --lr-mult 0=0.1 or --set epoch=3.")
    if len(_many(merge)) + bool(_many(drop_group)) > 1:
        raise Refused("Merging and dropping renumber the groups, so do one of them at a time.")
    with _opened(source, with_, progress) as checkpoint:
        edited = apply_edits(with_companions(checkpoint), edits)
        save.require_named_file(edited, checkpoint)
        plan = save.plan_save(edited, as_path(out) if save.needs_folder(edited) else _file_to_write(out))
        return _carry_out(plan, force, dry_run, on_plan, progress)


def export(
    source: Source,
    out: PathLike,
    *,
    recipe: PathLike | None = None,
    save_recipe: PathLike | None = None,
    with_: Others = None,
    force: Force = False,
    dry_run: bool = False,
    verify: bool = False,
    python: PathLike | None = None,
    protected: FileSet | None = None,
    on_plan: Callable[[Plan], None] | None = None,
    progress: Progress | None = None,
    **choices: Any,
) -> Report:
    """Write CPU tensors in the format that `out` names.

    `choices` are the options of `ckpt export`. They outrank a recipe's. A batch names its other files in
    `protected`, and those are never replaced.
    """
    from explorer.output import recipes
    from explorer.output.export import plan_export
    from explorer.output.inputs import files_of
    from explorer.output.options import ExportOptions
    from explorer.output.stages.sharding import writes_folder

    if choices.pop("keep_prefix", False):
        choices["strip_prefix"] = False
    saved = recipes.read_recipe(as_path(recipe)) if recipe else {}
    options = ExportOptions(**{**saved, **recipes.checked_choices(choices, "export()")})
    path = as_path(out) if writes_folder(as_path(out), options) else _file_to_write(out)
    with _opened(source, with_, progress, options.salvage) as checkpoint:
        plan = plan_export(checkpoint, path, options)
        plan.protected.update(files_of([*checkpoint.attached, *_named(recipe)]))
        if protected:
            plan.protected.update(protected)
        if save_recipe and not dry_run:
            plan.files += recipes.plan_recipe(
                replace(options, to=plan.files[0].target.name), _file_to_write(save_recipe), _named(source)
            ).files
        return _carry_out(
            plan,
            force,
            dry_run,
            on_plan,
            progress,
            verify or bool(python),
            os.fspath(python) if python else None,
        )


def export_many(
    sources: Iterable[Given], out: PathLike, **arguments: Any
) -> Iterator[tuple[Location, Report | CheckpointError]]:
    """Export each source in turn, and yield how it went; one failure does not stop the rest.

    `out` is a folder, or a name in which {stem} stands for each source's.
    """
    from explorer.output.batch import STEM, others_of_each, output_names
    from explorer.output.inputs import FileSet
    from explorer.output.recipes import read_recipe

    paths = [as_location(source) for source in sources]
    to = arguments.get("to") or (
        read_recipe(as_path(arguments["recipe"])).get("to") if arguments.get("recipe") else None
    )
    names, written = output_names(paths, as_path(out), to), FileSet()
    ending = "/" if STEM in os.fspath(out) and _ends_in_slash(out) else ""
    for source, name, others in zip(paths, names, others_of_each(paths, names), strict=True):
        others.update(written)
        try:
            report = export(source, f"{name}{ending}", protected=others, **arguments)
        except Cancelled:
            raise
        except CheckpointError as error:
            yield source, error
        else:
            arguments["save_recipe"] = None
            written.update(FileSet(report.written))
            yield source, report


def _carry_out(
    plan: Plan,
    force: Force,
    dry_run: bool,
    on_plan: Callable[[Plan], None] | None,
    progress: Progress | None,
    verify: bool = False,
    python: str | None = None,
) -> Report:
    from explorer.output.write import engine

    if not dry_run and plan.files:
        plan.require_answers()
        engine.check_destination(plan, force)
    foreseen = engine.foreseen(plan)
    if on_plan:
        on_plan(foreseen)
    if dry_run:
        return engine.Report(foreseen)
    return engine.execute(plan, progress or Progress(), force, verify, python)
