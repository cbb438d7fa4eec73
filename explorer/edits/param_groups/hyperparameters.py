"""Sets one key of some param groups, and judges whether that will hold."""

from typing import Any

from explorer.core import text
from explorer.core.errors import Refused, WouldNotHold
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.edits.draft import Draft
from explorer.edits.param_groups import decay, rates
from explorer.edits.param_groups.overruled import check_reads_lr
from explorer.edits.param_groups.state import add_needed_buffers
from explorer.edits.param_groups.verdicts import setting_verdict
from explorer.training.groups.multipliers import NOTE_KEYS
from explorer.training.naming.results import INFERRED_KEY
from explorer.training.optimizers import catalog, libraries
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.schedulers.base import with_nested
from explorer.training.schedulers.discovery import may_drive
from explorer.training.trainers import trainer_of
from explorer.training.values.parsing import checked, rate
from explorer.training.values.plain import plain, store
from explorer.training.verdict import Verdict

# These may be None as well as their present type.
_OPTIONAL = ("foreach", "fused", "line_search_fn", "adjust_lr_fn")
_READ_BY_SCRIPT = ("lr_mult", "decay_mult", "lr_scale")
_READ_BY_SCHEDULER = ("max_lr", "min_lr", "swa_lr", "base_momentum", "max_momentum")
_ONLY_WRITTEN = {catalog.PRODIGY: ("d_hat", "d_denom"), catalog.SCHEDULE_FREE: ("scheduled_lr",)}


def set_in_groups(draft: Draft, optimizer: Optimizer, groups: list[Group], key: str, given: Any) -> None:
    if key == "lr":
        rates.set_rates(draft, optimizer, groups, rate(given, key))
        return
    for group in groups:
        if key not in group.settings:
            raise Refused(
                tr(
                    "Group {number} has no setting called {key}. It has: {settings}.",
                    number=group.number,
                    key=key,
                    settings=text.listed(group.settings),
                )
            )
    if key == "initial_lr":
        rates.set_starts(draft, optimizer, {group.number: rate(given, key) for group in groups})
    elif key == "weight_decay":
        decay.set_decays(draft, optimizer, groups, rate(given, key))
    elif key in NOTE_KEYS or key == INFERRED_KEY:
        raise Refused(
            tr(
                "{key} is only a note. Multipliers are set with {lr_mult} and {decay_mult}.",
                key=key,
                lr_mult=Remedy("lr_mult"),
                decay_mult=Remedy("decay_mult"),
            )
        )
    else:
        draft.mark_edited(optimizer)
        for group in groups:
            _set_in_group(draft, optimizer, group, key, given)


def _set_in_group(draft: Draft, optimizer: Optimizer, group: Group, key: str, given: Any) -> None:
    old = group.fields[key]
    value = checked(optimizer.setting_spec(key), None if key in _OPTIONAL else old, given, key)
    if value == plain(old):
        return
    _check_library_obeys(optimizer, group, key, value)
    _check_combination({name: plain(held) for name, held in group.settings.items()} | {key: value})
    moves_momentum = key == "momentum" or (key == "betas" and value[0] != plain(old)[0])
    if moves_momentum:
        _check_momentum_is_free(draft, optimizer, group, key)
    draft.judge(*_verdict(draft, optimizer, key, value, scheduled_as="momentum" if moves_momentum else key))
    store(group.fields, key, value)
    _keep_momentum_in_step(draft, optimizer, group, key)
    if value:
        add_needed_buffers((optimizer.slots[position] for position in optimizer.members[group.number]), key)


def _check_library_obeys(optimizer: Optimizer, group: Group, key: str, value: Any) -> None:
    """Some settings only record what happened, and others say how the state is to be read."""
    if libraries.is_unused(optimizer.setting_spec(key)) or key in _ONLY_WRITTEN.get(optimizer.kind, ()):
        raise Refused(tr("{optimizer} never reads its saved {key}.", optimizer=optimizer.title, key=key))
    if optimizer.kind == catalog.TRANSFORMERS_ADAFACTOR and key == "relative_step" and not value:
        if group.lr is None:
            check_reads_lr(optimizer, None)
    elif _misreads_state(optimizer.kind, group, key, value) and any(
        optimizer.slots[position].state for position in optimizer.members[group.number]
    ):
        raise Refused(
            tr(
                "The saved weights and state go with the present {key}, and {optimizer} would misread them.",
                key=key,
                optimizer=optimizer.title,
            )
        )


def _misreads_state(kind: str, group: Group, key: str, value: Any) -> bool:
    old = plain(group.fields[key])
    if kind == catalog.SCHEDULE_FREE:
        # In train mode, the averaged weight is worked out from the saved one, z and the momentum.
        moves_momentum = key == "momentum" or (key == "betas" and value[0] != old[0])
        return key == "train_mode" or (moves_momentum and group.fields.get("train_mode") is True)
    if kind == catalog.PRODIGY:  # it keeps no momentum if the first beta is 0
        return key == "slice_p" or (key == "betas" and not old[0] and bool(value[0]))
    return kind == catalog.TRANSFORMERS_ADAFACTOR and key == "beta1" and old is None


def _check_combination(settings: dict[str, Any]) -> None:
    is_sgd_with_nesterov = settings.get("nesterov") and "dampening" in settings
    if is_sgd_with_nesterov and (settings["dampening"] or not settings.get("momentum")):
        raise Refused(tr("Nesterov momentum needs a momentum above 0 and a dampening of 0."))
    if settings.get("fused") and settings.get("foreach"):
        raise Refused(tr("fused and foreach cannot both be on."))


def _check_momentum_is_free(draft: Draft, optimizer: Optimizer, group: Group, key: str) -> None:
    schedulers = with_nested(may_drive(draft.checkpoint, optimizer))
    if any(scheduler.fields.get("cycle_momentum") is True for scheduler in schedulers):
        # Not translated: code.
        code = f"scheduler.cycle_momentum = False  # after loading it; then set each group's {key}"
        raise WouldNotHold(
            tr(
                "The scheduler cycles the momentum, and overwrites it at every step. To stop that in the "
                "file, set cycle_momentum to false before {key}.",
                key=key,
            ),
            code,
        )
    trainer_of(draft.checkpoint).check_momentum(group.fields)


def _verdict(draft: Draft, optimizer: Optimizer, key: str, value: Any, scheduled_as: str) -> Verdict:
    if key == "initial_accumulator_value":
        return Verdict(
            "depends", tr("{key} matters only for parameters whose state is reset after it is set.", key=key)
        )
    if key == "decoupled_weight_decay" and not value:
        return Verdict(
            "depends",
            tr("torch.optim.AdamW switches decoupled_weight_decay back on; build torch.optim.Adam."),
        )
    if optimizer.setting_spec(key) is None or key in _READ_BY_SCRIPT:
        return Verdict(
            "depends",
            tr("{key} is not one of torch's own settings; it matters if the script reads it.", key=key),
        )
    if optimizer.kind == catalog.PRODIGY and key in ("d", "d_max", "d_numerator"):
        return Verdict("approximately", tr("Prodigy goes on adapting {key}.", key=key))
    if key in _READ_BY_SCHEDULER:
        return Verdict("approximately", tr("The scheduler reads {key} from its next step on.", key=key))
    if draft.schedulers_of(optimizer, scheduled_as):
        return Verdict(
            "approximately", tr("{key} is scheduled, and its schedule goes on towards the same end.", key=key)
        )
    return setting_verdict(draft, optimizer, key)


def _keep_momentum_in_step(draft: Draft, optimizer: Optimizer, group: Group, key: str) -> None:
    """Where a scheduler keeps Adam's first beta under `momentum` too, the two must stay equal."""
    if not any(scheduler.schedules_first_beta for scheduler in draft.schedulers_of(optimizer, "momentum")):
        return
    betas = plain(group.fields["betas"])
    if key == "betas":
        store(group.fields, "momentum", betas[0])
    elif key == "momentum":
        store(group.fields, "betas", type(betas)([plain(group.fields[key]), betas[1]]))
