"""Whether changed settings will hold. "Yes" takes a known optimizer, with a known scheduler or trainer."""

import math
from collections.abc import Iterator

from explorer.core import text
from explorer.edits.draft import Draft
from explorer.edits.rate_fields import goes_by_lr_scale, is_as_scheduled, obeys_lr_scale, shared_cells
from explorer.formats.values import number
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import Group, Optimizer
from explorer.training.schedulers.finding import (
    FLOORS,
    LAST_VALUE_LISTS,
    SHARED_RATES,
    TIMM,
    Stage,
    possible_stages,
)
from explorer.training.trainers import trainer_of
from explorer.training.verdict import Verdict


def unknown_optimizer(key: str) -> Verdict:
    return Verdict("depends", f"The optimizer is not one that we know. See that its step() reads {key}.")


def _script_may_set(key: str) -> Verdict:
    return Verdict(
        "depends",
        f'The file does not show whether your script sets {key} itself. Look for group["{key}"] = ... in '
        "the training loop, and see that the script loads the optimizer's state.",
    )


def judge_setting(draft: Draft, optimizer: Optimizer, key: str) -> None:
    """For a hyperparameter that no scheduler in the file drives."""
    stages = possible_stages(draft.checkpoint, optimizer)
    has_known_scheduler = bool(stages) and all(stage.is_known for stage in stages)
    if not optimizer.is_known:
        draft.judge(*unknown_optimizer(key))
    elif has_known_scheduler or trainer_of(draft.checkpoint).keeps_settings:
        draft.judge("yes", "Saved hyperparameters replace the script's when the optimizer is loaded.")
    else:
        draft.judge(*_script_may_set(key))


def follows_schedule(draft: Draft, optimizer: Optimizer) -> bool:
    """False where the saved schedulers did not give the saved rates, so something else sets them."""
    stages = draft.outermost_stages(optimizer, "lr")
    group = optimizer.base_group
    if not stages or group is None or stages[0].kind == TIMM:
        return True
    from explorer.training.schedulers.forecast import replayed

    if (reached := replayed(stages, group)) is not None:
        return is_as_scheduled(reached, group)
    noted = [values for stage in stages for _, values in stage.lists(LAST_VALUE_LISTS)]
    return not noted or any(
        all(is_as_scheduled(number(value), one) for value, one in zip(values, optimizer.groups, strict=False))
        for values in noted
    )


def judge_rates(draft: Draft, optimizer: Optimizer) -> None:
    tuning = draft.tuning(optimizer)
    factors = [tuning.factors.get(id(group.fields), 1.0) for group in optimizer.groups]
    moved = [group for group, k in zip(optimizer.groups, factors, strict=True) if not math.isclose(k, 1)]
    if not moved:
        return
    apart = not all(math.isclose(factor, tuning.shared_factor) for factor in factors)
    limits = list(_limits(draft, optimizer, moved, apart))
    verdict = _rate_verdict(draft, optimizer)
    if verdict.holds != "yes" or not limits:
        draft.judge(*verdict)
    for limit in limits:
        draft.judge("approximately", limit)


def _rate_verdict(draft: Draft, optimizer: Optimizer) -> Verdict:
    trainer, stages = trainer_of(draft.checkpoint), draft.stages_of(optimizer, "lr")
    if not optimizer.is_known:
        return unknown_optimizer("lr")
    if trainer.doubt:
        return Verdict("depends", trainer.doubt)
    if goes_by_lr_scale(draft, optimizer):
        if obeys_lr_scale(draft, optimizer):
            return Verdict("yes", "timm multiplies its schedule by each group's lr_scale, which was changed.")
        return Verdict(
            "depends",
            "Each group's lr_scale was changed. That holds if your script multiplies its schedule by "
            "lr_scale, as MAE's does and timm has since 0.6.",
        )
    if stages:
        return _scheduled_verdict(draft, optimizer, stages)
    if trainer.obeys_lr_scale is False:
        return Verdict(
            "approximately",
            "This timm is too old for lr_scale, so initial_lr was changed. Your --warmup-lr and --min-lr "
            "stay.",
        )
    if verdict := trainer.rate_verdict():
        return verdict
    if any("initial_lr" in group.fields for group in optimizer.groups):
        return Verdict(
            "depends",
            "The run had a scheduler, but its state is not in the file. Build it after loading the "
            "optimizer, so that it starts from the new initial_lr.",
        )
    return _script_may_set("lr")


def _scheduled_verdict(draft: Draft, optimizer: Optimizer, stages: list[Stage]) -> Verdict:
    custom = [stage for stage in stages if not stage.is_known]
    if custom and not trainer_of(draft.checkpoint).has_known_schedulers:
        own = [
            str(key)
            for stage in custom
            for key, value in stage.fields.items()
            if "lr" in str(key).lower() and key not in SHARED_RATES and type(value) is float
        ]
        reason = (
            "The scheduler is not one of torch's own. The edit holds if its get_lr() works from base_lrs or "
            "from the groups' rates."
        )
        if own:
            reason += f" It also keeps {text.some(own)}, which you can change with --set."
        return Verdict("depends", reason)
    if not draft.tuning(optimizer).followed_schedule:
        return Verdict(
            "depends",
            "The saved rate is not the one that the saved scheduler gives, so your script may set rates of "
            'its own. Look for group["lr"] = ... in the training loop.',
        )
    return Verdict(
        "yes",
        f"The groups and their scheduler ({stages[0].kind}) were changed together. Load both when you "
        "resume.",
    )


def _limits(draft: Draft, optimizer: Optimizer, moved: list[Group], apart: bool) -> Iterator[str]:
    """Why the rates will be close to the new ones, but not exactly those."""
    stages = [] if goes_by_lr_scale(draft, optimizer) else draft.stages_of(optimizer, "lr")
    for fields, key in shared_cells(stages) if apart else ():
        floor = number(fields[key]) or 0
        if key in FLOORS or (key == "eps" and any(0 < (group.lr or 0) < 1000 * floor for group in moved)):
            yield (
                f"All groups share the scheduler's {key} of {text.number(floor)}, so their rates draw "
                "together near it."
            )
    if optimizer.kind == "ASGD" and optimizer.state:
        yield "ASGD takes one more step at its saved eta before it uses the new rate."
    if optimizer.kind == catalog.PRODIGY:
        yield "Prodigy steps by lr × d, and goes on adapting d."
    if optimizer.kind == catalog.SCHEDULE_FREE:
        yield "Schedule-free weighs its average by the largest rate so far, which stays."
    step = max((slot.step or 0 for slot in optimizer.slots[:1]), default=0) + 1
    if optimizer.kind == "Adafactor" and any((group.lr or 0) > step**-0.5 for group in moved):
        yield f"Adafactor caps its rate at 1/√step, now {text.number(step**-0.5, 3)}."
