"""Changes a scheduler's setting, so that the run goes on as one that had it from the start."""

from typing import Any

from explorer.core.errors import Refused
from explorer.edits.draft import Draft
from explorer.edits.rate_fields import is_as_scheduled, store_value
from explorer.edits.verdicts import unknown_optimizer
from explorer.formats.values import number
from explorer.training.optimizers.finding import Optimizer
from explorer.training.schedulers.finding import Scheduler, Stage
from explorer.training.schedulers.forecast import replayed
from explorer.training.schedulers.rules import children, cycle_at
from explorer.training.trainers import trainer_of
from explorer.training.typed import plain, store, tidy
from explorer.training.verdict import Verdict

# Worked out from other settings, which are the ones to change.
_DERIVED = {
    "_last_lr": "lr",
    "_last_value": "lr",
    "cumulative_periods": "periods",
    "T_cur": "last_epoch",
    "T_i": "T_0",
}
_MMENGINE_NO_END = 10**9


def set_in_scheduler(draft: Draft, scheduler: Scheduler, stage: Stage, key: str, value: Any) -> None:
    if key in _DERIVED and stage.is_known:
        raise Refused(f"{key} follows from {_DERIVED[key]}. Set that instead.")
    outer = scheduler.stages[0]
    if key == "last_epoch" and stage is not outer and outer.rule == "SequentialLR":
        raise Refused(f"The sequence sets the position of each of its schedulers. Set {outer.path}/{key}.")
    optimizer = draft.driven_by(scheduler)
    if optimizer is None:
        _store_with_derived(draft, outer, stage, key, value)
        draft.judge(
            "depends",
            "The scheduler's optimizer is not in this file, and most schedulers go on from its present lr. "
            "Edit the two together.",
        )
        return
    stages, groups = draft.outermost_stages(optimizer, outer.target), optimizer.scheduled_groups
    before = [replayed(stages, group) for group in groups]
    on_schedule = all(
        is_as_scheduled(old, one, outer.target) for old, one in zip(before, groups, strict=True)
    )
    _store_with_derived(draft, outer, stage, key, value)
    if stage.is_mmengine and stage.rule == "OneCycleLR":
        _spread_one_cycle(stage, optimizer, key)
    after = [replayed(stages, group) for group in groups]
    if None in before or None in after:
        draft.judge(*_without_replay(stage, key))
        return
    for group, old, new in zip(groups, before, after, strict=True):
        assert old is not None
        assert new is not None
        saved = number(group.fields.get(outer.target)) or 0
        if not is_as_scheduled(new, group, outer.target) or abs(new - old) > 1e-12 * abs(old):
            # A rate that the script had moved off the schedule stays as far off it.
            moved = new * saved / old if old and not on_schedule else new
            store_value(draft.stages_of(optimizer, outer.target), group, moved)
            if outer.fields.get("use_betas") is True:
                store(group.fields, "betas", (tidy(moved), plain(group.fields["betas"])[1]))
    draft.judge(*_after_replay(draft, optimizer, on_schedule))


def _after_replay(draft: Draft, optimizer: Optimizer, on_schedule: bool) -> Verdict:
    if not optimizer.is_known:
        return unknown_optimizer("lr")
    if optimizer.computes_own_rate:
        return Verdict("depends", f"{optimizer.kind} computes its own rate here, and ignores the schedule.")
    if doubt := trainer_of(draft.checkpoint).doubt:
        return Verdict("depends", doubt)
    if not on_schedule:
        return Verdict(
            "depends",
            "The saved rate was not the one that the saved scheduler gives, so it was moved in proportion. "
            'Look for group["lr"] = ... in the training loop.',
        )
    return Verdict(
        "yes",
        "From this step on, the rates are those of a run that had the new setting from its start. Load the "
        "optimizer and the scheduler when you resume.",
    )


def _without_replay(stage: Stage, key: str) -> Verdict:
    if stage.rule == "ReduceLROnPlateau":
        return Verdict("yes", "The scheduler goes on from the present rate with the new setting.")
    if stage.rule == "LambdaLR" and key == "last_epoch":
        return Verdict(
            "approximately", "The schedule is in your script, so the first step still uses the saved rate."
        )
    return Verdict(
        "depends",
        f"The file does not hold the whole schedule, so the present rate was left as it is. See that the "
        f"scheduler reads {key} at each step, and does not go on from the present rate.",
    )


def _store_with_derived(draft: Draft, outer: Stage, stage: Stage, key: str, value: Any) -> None:
    fields = stage.fields
    old = {name: plain(held) for name, held in fields.items()}
    store(fields, key, value)
    if stage.is_known and stage.is_mmengine:
        _follow_in_mmengine(stage, key, old, trainer_of(draft.checkpoint).planned_lengths)
    if stage.rule == "OneCycleLR" and (total := plain(fields.get("total_steps"))) != old.get("total_steps"):
        _stretch_phases(fields, old["total_steps"], total)
    if stage.rule == "OneCycleLR" and not stage.is_mmengine:
        now, total = plain(fields["last_epoch"]), plain(fields["total_steps"])
        if now > total:
            raise Refused(f"The cycle would be at step {now}, past its end at {total}.")
    if stage.rule == "CosineAnnealingWarmRestarts" and key in ("T_0", "T_mult", "last_epoch"):
        _place_in_cycle(stage)
    if outer.rule == "SequentialLR" and stage is outer:
        _place_children(outer)


def _stretch_phases(fields: dict[Any, Any], old_total: int, total: int) -> None:
    """torch ends them at pct_start × total − 1, at twice that in a three-phase cycle, and at total − 1."""
    phases = fields["_schedule_phases"]
    rise = tidy((phases[0]["end_step"] + 1) * total / old_total - 1)
    ends = [rise, 2 * rise][: len(phases) - 1]
    for phase, end in zip(phases, [*ends, total - 1], strict=True):
        phase["end_step"] = end


def _place_in_cycle(stage: Stage) -> None:
    fields = stage.fields
    into, length = cycle_at(
        max(0, plain(fields["last_epoch"])), plain(fields["T_0"]), plain(fields["T_mult"])
    )
    store(fields, "T_cur", into)
    store(fields, "T_i", length)


def _place_children(sequence: Stage) -> None:
    now, starts = plain(sequence.fields["last_epoch"]), [0, *plain(sequence.fields["_milestones"])]
    for child, start, stop in zip(children(sequence), starts, [*starts[1:], now + 1], strict=False):
        if "last_epoch" in child.fields:
            store(child.fields, "last_epoch", max(-1, min(now, stop - 1) - start))
            # At a count of 1, torch's cosine would jump to its closed form.
            if "_step_count" in child.fields and now > start:
                store(child.fields, "_step_count", max(plain(child.fields["_step_count"]), 2))
        if child.rule == "CosineAnnealingWarmRestarts":
            _place_in_cycle(child)


def _follow_in_mmengine(stage: Stage, key: str, old: dict[Any, Any], run_lengths: list[Any]) -> None:
    """A scheduler steps only from `begin` to `end`, and the saved values of those replace the config's."""
    fields, new = stage.fields, plain(stage.fields[key])
    begin, end = plain(fields["begin"]), plain(fields["end"])
    was_length = old["end"] - old["begin"]
    if key == "periods":
        store(fields, "cumulative_periods", [sum(new[: at + 1]) for at in range(len(new))])
        end = begin + sum(new) if sum(old[key]) == was_length else max(end, begin + sum(new))
    elif key == "milestones":
        end = max(end, begin + max(new, default=0) + 1)
    elif key in ("T_max", "total_steps"):
        end = begin + new if old[key] == was_length else max(end, begin + new)
    elif key == "total_iters":
        end = begin + new + 1
    spans = [old.get("T_max"), old.get("total_steps"), sum(old.get("periods", ()))]
    if key != "end" and old["end"] in run_lengths and was_length not in spans and "total_iters" not in old:
        # The config gave no end, so the runner put in the run's length, which a resumed run may raise.
        end = _MMENGINE_NO_END
    if end <= begin:
        raise Refused(f"The scheduler would end at {end}, which is not after its beginning at {begin}.")
    store(fields, "end", end)
    if "total_iters" in fields:
        store(fields, "total_iters", end - begin - 1)
    for length in ("T_max", "total_steps"):
        if key in ("begin", "end") and old.get(length) == was_length:
            store(fields, length, end - begin)
    # It takes either floor, and the ratio wins.
    if key == "eta_min" and fields.get("eta_min_ratio") is not None:
        fields["eta_min_ratio"] = None
    if key == "last_step":
        store(fields, "_global_step", begin + new)
    store(fields, "last_step", max(-1, min(plain(fields["_global_step"]), end - 1) - begin))


def _spread_one_cycle(stage: Stage, optimizer: Optimizer, key: str) -> None:
    """mmengine saves these three settings, but steps by what it worked out from them."""
    if key not in ("eta_max", "div_factor", "final_div_factor"):
        return
    fields, target = stage.fields, stage.target
    for group in optimizer.scheduled_groups:
        peak = plain(fields[key] if key == "eta_max" else group.fields[f"max_{target}"])
        peak = peak[min(group.number, len(peak) - 1)] if isinstance(peak, list | tuple) else peak
        first = peak / plain(fields["div_factor"])
        for name, value in (
            ("max", peak),
            ("initial", first),
            ("min", first / plain(fields["final_div_factor"])),
        ):
            store(group.fields, f"{name}_{target}", tidy(value))
        store(fields["base_values"], group.number, tidy(first))
