"""Whether changed settings will hold. "Yes" takes a known optimizer, with a known scheduler or trainer."""

import math
from collections.abc import Iterator

from explorer.core import text
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.edits.draft import Draft
from explorer.edits.param_groups.rate_fields import (
    goes_by_lr_scale,
    is_as_scheduled,
    obeys_lr_scale,
    shared_rates,
)
from explorer.formats.values import number
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.schedulers.base import Scheduler, with_nested
from explorer.training.schedulers.catalog import FLOORS, LAST_VALUE_LISTS, SHARED_RATES
from explorer.training.schedulers.discovery import may_drive
from explorer.training.schedulers.timm import lr_scale_verdict
from explorer.training.trainers import trainer_of
from explorer.training.verdict import Verdict

# ReduceLROnPlateau skips a drop smaller than its eps, which matters to a rate within this factor of that.
_NEAR_EPS = 1000


def unknown_optimizer(key: str) -> Verdict:
    return Verdict(
        "depends", tr("The optimizer is not one that we know. See that its step() reads {key}.", key=key)
    )


def _script_may_set(key: str) -> Verdict:
    return Verdict(
        "depends",
        tr(
            'The file does not show whether your script sets {key} itself. Look for group["{key}"] = ... in '
            "the training loop, and see that the script loads the optimizer's state.",
            key=key,
        ),
    )


def setting_verdict(draft: Draft, optimizer: Optimizer, key: str) -> Verdict:
    """For a hyperparameter that no scheduler in the file drives."""
    if not optimizer.is_known:
        return unknown_optimizer(key)
    schedulers = with_nested(may_drive(draft.checkpoint, optimizer))
    has_known_scheduler = bool(schedulers) and all(scheduler.is_known for scheduler in schedulers)
    if has_known_scheduler or trainer_of(draft.checkpoint).keeps_settings:
        return Verdict("yes", tr("Saved hyperparameters replace the script's when the optimizer is loaded."))
    return _script_may_set(key)


def follows_schedule(draft: Draft, optimizer: Optimizer) -> bool:
    """False where the saved schedulers did not give the saved rates, so something else sets them."""
    schedulers = draft.outermost_schedulers_of(optimizer, "lr")
    group = optimizer.base_group
    if not schedulers or group is None or not schedulers[0].accounts_for_rates:
        return True
    from explorer.training.schedulers.forecast import replayed

    if (reached := replayed(schedulers, group)) is not None:
        return is_as_scheduled(reached, group)
    noted = [values for scheduler in schedulers for _, values in scheduler.lists(LAST_VALUE_LISTS)]
    return not noted or any(
        all(is_as_scheduled(number(value), one) for value, one in zip(values, optimizer.groups, strict=False))
        for values in noted
    )


def judge_rates(draft: Draft, optimizer: Optimizer) -> None:
    edits = draft.edits_of(optimizer)
    factors = [edits.factor_of(group) for group in optimizer.groups]
    moved = [group for group in optimizer.groups if not math.isclose(edits.factor_of(group), 1)]
    if not moved:
        return
    # Whether the groups moved differently, so that the rates which they share could not follow.
    apart = not all(math.isclose(factor, edits.shared_factor) for factor in factors)
    limits = list(_shared_limits(draft, optimizer, moved)) if apart else []
    limits += _own_limits(optimizer, moved)
    verdict = _rate_verdict(draft, optimizer)
    if verdict.holds != "yes" or not limits:
        draft.judge(*verdict)
    for limit in limits:
        draft.judge("approximately", limit)


def _rate_verdict(draft: Draft, optimizer: Optimizer) -> Verdict:
    trainer, schedulers = trainer_of(draft.checkpoint), draft.schedulers_of(optimizer, "lr")
    if not optimizer.is_known:
        return unknown_optimizer("lr")
    if trainer.doubt:
        return Verdict("depends", trainer.doubt)
    if goes_by_lr_scale(draft, optimizer):
        return lr_scale_verdict(is_known_to_obey=bool(obeys_lr_scale(draft, optimizer)))
    if schedulers:
        return _scheduled_verdict(draft, optimizer, schedulers)
    if verdict := trainer.rate_verdict():
        return verdict
    if any("initial_lr" in group.fields for group in optimizer.groups):
        return Verdict(
            "depends",
            tr(
                "The run had a scheduler, but its state is not in the file. Build it after loading the "
                "optimizer, so that it starts from the new initial_lr."
            ),
        )
    return _script_may_set("lr")


def _scheduled_verdict(draft: Draft, optimizer: Optimizer, schedulers: list[Scheduler]) -> Verdict:
    custom = [scheduler for scheduler in schedulers if not scheduler.is_known]
    if custom and not trainer_of(draft.checkpoint).has_known_schedulers:
        return _custom_verdict(custom)
    if not draft.edits_of(optimizer).followed_schedule:
        return Verdict(
            "depends",
            tr(
                "The saved rate is not the one that the saved scheduler gives, so your script may set rates "
                'of its own. Look for group["lr"] = ... in the training loop.'
            ),
        )
    return Verdict(
        "yes",
        tr(
            "The groups and their scheduler ({title}) were changed together. Load both when you resume.",
            title=schedulers[0].title,
        ),
    )


def _custom_verdict(schedulers: list[Scheduler]) -> Verdict:
    reason = tr(
        "The scheduler is not one of torch's own. The edit holds if its get_lr() works from base_lrs or "
        "from the groups' rates."
    )
    own_rates = [
        str(key)
        for scheduler in schedulers
        for key, value in scheduler.fields.items()
        if "lr" in str(key).lower() and key not in SHARED_RATES and type(value) is float
    ]
    if own_rates:
        advice = tr(
            "It also keeps {keys}, which you can change with {set}.",
            keys=text.some(own_rates),
            set=Remedy("set"),
        )
        reason = sentences(reason, advice)
    return Verdict("depends", reason)


def _shared_limits(draft: Draft, optimizer: Optimizer, moved: list[Group]) -> Iterator[str]:
    """How a rate that all groups share keeps theirs from being exactly the new ones."""
    if goes_by_lr_scale(draft, optimizer):
        return
    for fields, key in shared_rates(draft.schedulers_of(optimizer, "lr")):
        value = number(fields[key]) or 0
        is_near_eps = key == "eps" and any(0 < (group.lr or 0) < _NEAR_EPS * value for group in moved)
        if key in FLOORS or is_near_eps:
            yield tr(
                "All groups share the scheduler's {key} of {value}, so their rates draw together near it.",
                key=key,
                value=text.number(value),
            )


def _own_limits(optimizer: Optimizer, moved: list[Group]) -> Iterator[str]:
    """How the optimizer itself keeps the rates from being exactly the new ones."""
    if optimizer.kind == "ASGD" and optimizer.state:
        yield tr("ASGD takes one more step at its saved eta before it uses the new rate.")
    elif optimizer.kind == catalog.PRODIGY:
        yield tr("Prodigy steps by lr × d, and goes on adapting d.")
    elif optimizer.kind == catalog.SCHEDULE_FREE:
        yield tr("Schedule-free weighs its average by the largest rate so far, which stays.")
    elif optimizer.kind == "Adafactor":
        taken = optimizer.slots[0].step if optimizer.slots else None
        cap = ((taken or 0) + 1) ** -0.5
        if any((group.lr or 0) > cap for group in moved):
            yield tr("Adafactor caps its rate at 1/√step, now {cap}.", cap=text.number(cap, 3))
