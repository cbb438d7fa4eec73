"""`edit`: its options, and the order in which their edits apply."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from explorer.api.arguments import Number, Source, With, as_list, ends_in_slash, file_to_write
from explorer.api.opening import opened
from explorer.api.writing import DryRun, Force, OnPlan, carry_out
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.options import Flag, NodePath, Option, Pairs, Repeated, ValuePairs
from explorer.core.paths import PathLike, as_path
from explorer.core.progress import Progress
from explorer.core.remedies import Remedy
from explorer.edits import decay, groups, rates
from explorer.edits.apply import apply_edits
from explorer.edits.draft import ChooseSchedulers, Edit
from explorer.edits.editors.base import Moment
from explorer.edits.settings import SetValue
from explorer.edits.state import ResetMomentum
from explorer.output.saving.edits import plan_save
from explorer.output.saving.parts import needs_folder, require_named_file
from explorer.output.write.engine import Report
from explorer.training.files.companions import as_whole_set, with_companions
from explorer.training.schedulers.catalog import SCHEDULER_SETTINGS

Selectors = str | int | Iterable[str | int] | None


def edit(
    source: Source,
    out: PathLike,
    *,
    peak_lr: Annotated[
        Number | None,
        Option(tr("Peak lr"), tr("Scale the whole schedule, as if the script had given this lr."), "X"),
    ] = None,
    lr_now: Annotated[
        Number | None,
        Option(tr("Base lr now"), tr("Scale the whole schedule, so that the base lr is this now."), "X"),
    ] = None,
    base_lr: Annotated[
        Number | None,
        Option(
            tr("Base lr"),
            tr("As {lr_now}, but asks if that would raise a peak that lies ahead.", lr_now=Remedy("lr_now")),
            "X",
        ),
    ] = None,
    base_decay: Annotated[
        Number | None,
        Option(tr("Base decay"), tr("Move every group's weight decay, keeping the multipliers."), "X"),
    ] = None,
    lr_mult: Annotated[
        Mapping[Any, Number] | None,
        Pairs(
            tr("lr ×"),
            tr("Set lr to K times the base lr. A selector that covers part of a group splits it."),
            "SEL=K",
        ),
    ] = None,
    decay_mult: Annotated[
        Mapping[Any, Number] | None,
        Pairs(tr("decay ×"), tr("Set weight decay to K times the base decay."), "SEL=K"),
    ] = None,
    layer_decay: Annotated[
        Number | None,
        Option(
            tr("Layer-wise decay"),
            tr("Multiply the last block's lr by 1, that of the one before by K, and so on down."),
            "K",
        ),
    ] = None,
    set: Annotated[
        Mapping[str, Any] | None,
        ValuePairs(
            tr("&Set"),
            tr("Set a hyperparameter, a scheduler setting, or the plain value at a NODE."),
            "[SEL:]KEY=VALUE",
        ),
    ] = None,
    reset_momentum: Annotated[
        Selectors, Repeated(tr("Reset momentum"), tr("Make these parameters start afresh."), "SEL")
    ] = None,
    split: Annotated[
        Selectors, Repeated(tr("Split by name"), tr("Move these parameters to a group of their own."), "GLOB")
    ] = None,
    merge: Annotated[
        str | Iterable[str] | None,
        Repeated(tr("Merge selected groups"), tr("Merge groups into the first of them."), "SEL"),
    ] = None,
    add_group: Annotated[
        str | Iterable[str] | None,
        Repeated(tr("Add a group"), tr("Add a group for weights that are not being trained."), "GLOB"),
    ] = None,
    drop_group: Annotated[
        Selectors, Repeated(tr("Drop selected groups"), tr("Take parameters out of the optimizer."), "SEL")
    ] = None,
    one_group_each: Annotated[
        bool, Flag(tr("One group per parameter"), tr("Give each parameter a group, as a paramwise_cfg does."))
    ] = False,
    add_initial_lr: Annotated[
        bool, Flag(tr("Add missing initial_lr"), tr("Add initial_lr to groups that lack it."))
    ] = False,
    optimizer: Annotated[
        str | None, NodePath(tr("Optimizer"), tr("Which optimizer, where there are several."), "NODE")
    ] = None,
    scheduler: Annotated[
        str | Iterable[str] | None,
        Repeated(
            tr("Scheduler"), tr("Which scheduler drives it, or none, where the file does not say."), "NODE"
        ),
    ] = None,
    with_: With = None,
    force: Force = False,
    dry_run: DryRun = False,
    on_plan: OnPlan = None,
    progress: Progress | None = None,
) -> Report:
    """Save a copy with the given changes, carried into every field that resumed training reads."""
    new_base_rate = _base_rate_edits({"peak": peak_lr, "now": lr_now, None: base_lr}, optimizer)
    values = [SetValue(target, value, optimizer) for target, value in _items(set, "set")]
    of_schedule = [one for one in values if one.target.rpartition("/")[2] in SCHEDULER_SETTINGS]
    merged, dropped = as_list(merge), tuple(map(str, as_list(drop_group)))

    edits: list[Edit] = []
    if scheduler:
        edits.append(ChooseSchedulers(tuple(as_list(scheduler)), optimizer))
    if add_initial_lr:
        edits.append(rates.AddInitialLr(optimizer))
    edits += [groups.AddGroup(glob, optimizer) for glob in as_list(add_group)]
    edits += [groups.Split(str(selector), optimizer) for selector in as_list(split)]
    # A new schedule moves the present rate, so it goes before the edits that set rates.
    edits += of_schedule
    edits += new_base_rate
    if base_decay is not None:
        edits.append(decay.SetBaseDecay(base_decay, optimizer))
    for selector, factor in _items(lr_mult, "lr_mult"):
        edits.append(rates.SetMultiplier("lr", str(selector), factor, optimizer))
    if layer_decay is not None:
        edits.append(rates.SetLayerDecay(layer_decay, optimizer))
    for selector, factor in _items(decay_mult, "decay_mult"):
        edits.append(rates.SetMultiplier("decay", str(selector), factor, optimizer))
    edits += [one for one in values if one not in of_schedule]
    edits += [ResetMomentum(str(selector), optimizer) for selector in as_list(reset_momentum)]
    # These renumber the groups, so they come after everything that selects by number.
    edits += [groups.Merge(selector, optimizer) for selector in merged]
    if dropped:
        edits.append(groups.DropGroups(dropped, optimizer))
    if one_group_each:
        edits.append(groups.OneGroupEach(optimizer))

    if not edits:
        raise Refused(
            tr(
                "No edit was given. Name one, such as {lr_mult} or {set}.",
                lr_mult=Remedy("lr_mult", blank="0=0.1"),
                set=Remedy("set", blank="epoch=3"),
            )
        )
    if len(merged) > 1 or (merged and dropped):
        raise Refused(tr("Merging and dropping renumber the groups, so do one of them at a time."))
    with opened(source, with_, progress) as checkpoint:
        whole = with_companions(checkpoint)
        # A trainer resumes from all files of a set, so a folder gets them all.
        whole_set = as_whole_set(whole) if ends_in_slash(out) else None
        edited = apply_edits(whole_set or whole, edits)
        require_named_file(edited, whole_set or checkpoint)
        plan = plan_save(edited, as_path(out) if needs_folder(edited) else file_to_write(out))
        return carry_out(plan, force, dry_run, on_plan, progress)


def _base_rate_edits(given: dict[Moment | None, Number | None], optimizer: str | None) -> list[Edit]:
    edits: list[Edit] = [
        rates.SetBaseRate(lr, moment, optimizer) for moment, lr in given.items() if lr is not None
    ]
    if len(edits) > 1:
        raise Refused(
            tr(
                "{peak_lr}, {lr_now} and {base_lr} each scale the whole schedule. Give one of them.",
                peak_lr=Remedy("peak_lr"),
                lr_now=Remedy("lr_now"),
                base_lr=Remedy("base_lr"),
            )
        )
    return edits


def _items(given: Mapping[Any, Any] | None, name: str) -> Iterable[tuple[Any, Any]]:
    if given and not isinstance(given, Mapping):
        raise Refused(
            tr(
                "{name} must be a dict, such as {example}, not {given}.",
                name=name,
                example="{0: 0.1}",
                given=repr(given),
            )
        )
    return (given or {}).items()
