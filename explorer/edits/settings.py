"""Setting a hyperparameter, a scheduler's setting, or any other plain value."""

from dataclasses import dataclass
from typing import Any

from explorer.core import text
from explorer.core.errors import Refused, WouldNotHold
from explorer.core.objects import fields_of
from explorer.core.tree import Place, join
from explorer.edits import decay, rates
from explorer.edits.draft import Draft, Edit
from explorer.edits.groups import isolate
from explorer.edits.selection import EVERYTHING
from explorer.edits.state import add_needed_buffers
from explorer.edits.verdicts import judge_setting
from explorer.formats.values import number
from explorer.training.groups.multipliers import OUR_KEYS
from explorer.training.naming.names import INFERRED_KEY
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import PADDLE_SCHEDULER, Group, Optimizer, optimizers
from explorer.training.schedulers.finding import Scheduler, Stage, possible_stages, schedulers
from explorer.training.trainers import trainer_of
from explorer.training.typed import is_editable, parsed_like, plain, rate, store


@dataclass(frozen=True)
class SetValue(Edit):
    """`target` is a path, SELECTOR:KEY for some groups, or a bare KEY of the groups or the scheduler."""

    target: str
    value: Any
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return f"Set {self.target} to {self.value}"

    def apply(self, draft: Draft) -> None:
        draft.require_whole()
        target = self.target.strip()
        found = draft.find(target) if target.strip("/") else None
        selector, colon, key = target.rpartition(":")
        in_groups = any(key in group.settings for one in optimizers(draft.checkpoint) for group in one.groups)
        if found and in_groups and not colon:
            raise Refused(
                f"{key} is both a value of its own and a setting of the param groups. "
                f"Write /{key} for the value, or {EVERYTHING}:{key} for the groups."
            )
        if found:
            _set_at(draft, *found, self.value)
        elif colon or in_groups:
            optimizer, groups = isolate(draft, self.optimizer, selector or EVERYTHING)
            _set_in_groups(draft, optimizer, groups, key, self.value)
        elif key in catalog.HYPERPARAMETERS and any(
            one.framework == "paddle" for one in optimizers(draft.checkpoint)
        ):
            optimizer = draft.optimizer(self.optimizer)
            _set_in_groups(draft, optimizer, optimizer.groups, key, self.value)
        else:
            path = self._scheduler_path(draft, key)
            _set_at(draft, path, draft.checkpoint.locate(path), self.value)

    def _scheduler_path(self, draft: Draft, key: str) -> str:
        checkpoint = draft.checkpoint
        if self.optimizer is None:
            stages = [stage for scheduler in schedulers(checkpoint) for stage in scheduler.stages]
        else:
            stages = draft.stages(draft.optimizer(self.optimizer))
        # ReduceLROnPlateau keeps its min_lr argument as one entry for each group.
        saved_as = (
            "min_lrs" if key == "min_lr" and any("min_lrs" in stage.fields for stage in stages) else key
        )
        paths = [join(stage.path, saved_as) for stage in stages if saved_as in stage.fields]
        if len(paths) == 1:
            return paths[0]
        leaf = key.rpartition("/")[2]
        paths = paths or [
            join(path, leaf) for path, held in checkpoint.index.mappings if leaf in (fields_of(held) or {})
        ]
        hint = f" Give its full path: {text.some(paths)}." if paths else ""
        raise Refused(f"{checkpoint.name} has no single value or setting called {key}.{hint}")


def _is_checked_list(draft: Draft, container: Any) -> bool:
    """A group's or a scheduler's list is set as a whole, so that its checks apply to each item."""
    checkpoint = draft.checkpoint
    owners = [group.settings for optimizer in optimizers(checkpoint) for group in optimizer.groups]
    owners += [stage.fields for scheduler in schedulers(checkpoint) for stage in scheduler.stages]
    held = (value for fields in owners for value in fields.values())
    return type(container) is list and is_editable(container) and any(value is container for value in held)


def _set_at(draft: Draft, path: str, place: Place, given: Any) -> None:
    container, key, old = place
    parent = path.rpartition("/")[0]
    if isinstance(container, set | frozenset):
        raise Refused(f"{path} is in a set, which cannot be edited.")
    if isinstance(container, tuple) or _is_checked_list(draft, container):
        items = [given if position == key else plain(item) for position, item in enumerate(container)]
        _set_at(draft, parent, draft.checkpoint.locate(parent), items)
        return
    fields = fields_of(container)
    for optimizer in optimizers(draft.checkpoint):
        for group in optimizer.groups:
            if group.fields is fields:
                _set_in_groups(draft, optimizer, [group], key, given)
                return
            if container is group.fields["params"]:
                raise Refused("A group's parameters change by splitting, merging, adding or dropping groups.")
    for scheduler in schedulers(draft.checkpoint):
        for stage in scheduler.stages:
            if stage.fields is fields:
                _set_in_scheduler(draft, scheduler, stage, key, given)
                return
    value = parsed_like(old, given, path)
    if value == plain(old):
        return
    store(container, key, value)
    trainer = trainer_of(draft.checkpoint)
    if parent.endswith(PADDLE_SCHEDULER):
        draft.judge(
            "depends",
            "Paddle's ReduceOnPlateau, LinearLR and CosineAnnealingDecay go on from last_lr. Its other "
            "schedulers work the rate out from last_epoch at their next step.",
        )
    elif (
        fields is trainer.top and number(old) is not None and trainer.follow_counter(key, value - plain(old))
    ):
        draft.judge("yes", f"{trainer.name} resumes from the new {key}. Its schedulers keep their own count.")
    else:
        draft.judge("depends", f"It counts only if your script reads {path} from the file when it resumes.")
    draft.refresh()


def checked(setting: catalog.Setting | None, old: Any, given: Any, key: str) -> Any:
    value = parsed_like(old, given, key, real=bool(setting and setting.real))
    if type(value) is list and key != "milestones" and type(old) is list:
        # ReduceLROnPlateau takes one min_lr for all groups.
        value = value * len(old) if key == "min_lrs" and len(value) == 1 else value
        if len(value) != len(old):
            raise Refused(f"{key} takes {text.counted(len(old), 'value')}.")
    try:
        accepted = setting is None or setting.accepts(value)
    except (TypeError, IndexError):
        accepted = False
    if not accepted and setting:
        raise Refused(f"{key} must be {setting.allowed}; {given} is not.")
    return value


def _set_in_groups(draft: Draft, optimizer: Optimizer, groups: list[Group], key: str, given: Any) -> None:
    if key == "lr":
        rates.set_rates(draft, optimizer, groups, rate(given, key))
        return
    if optimizer.framework == "paddle" and key == "betas":
        draft.tuning(optimizer).betas = checked(catalog.HYPERPARAMETERS[key], (0.9, 0.999), given, key)
        return
    if optimizer.framework == "paddle":
        raise WouldNotHold(
            f"A Paddle file holds no {key}.",
            f"# Pass {key} = {given} when the optimizer is built.".replace("\n", " "),
        )
    for group in groups:
        if key not in group.settings:
            raise Refused(
                f"Group {group.number} has no setting called {key}. It has: {', '.join(group.settings)}."
            )
    if key == "initial_lr":
        rates.set_starts(draft, optimizer, {group.number: rate(given, key) for group in groups})
        return
    if key == "weight_decay":
        decay.set_decays(draft, optimizer, groups, rate(given, key))
        return
    if key in OUR_KEYS.values() or key == INFERRED_KEY:
        raise Refused(f"{key} is only a note. Multipliers are set with --lr-mult and --decay-mult.")
    draft.tuning(optimizer)
    for group in groups:
        # These may be None as well as their present type.
        old = None if key in ("foreach", "fused", "line_search_fn", "adjust_lr_fn") else group.fields[key]
        value = checked(catalog.HYPERPARAMETERS.get(key), old, given, key)
        if value != plain(group.fields[key]):
            _judge_hyperparameter(draft, optimizer, group, key, value)
            store(group.fields, key, value)
            _keep_momentum_in_step(draft, optimizer, group, key)
            if value:
                add_needed_buffers(
                    (optimizer.slots[position] for position in optimizer.members[group.number]), key
                )


def _keep_momentum_in_step(draft: Draft, optimizer: Optimizer, group: Group, key: str) -> None:
    """mmengine schedules Adam's first beta under the key `momentum`, and copies it over at each step."""
    if not any(stage.fields.get("use_betas") is True for stage in draft.stages_of(optimizer, "momentum")):
        return
    betas = plain(group.fields["betas"])
    if key == "betas":
        store(group.fields, "momentum", betas[0])
    elif key == "momentum":
        store(group.fields, "betas", type(betas)([plain(group.fields[key]), betas[1]]))


def _judge_hyperparameter(draft: Draft, optimizer: Optimizer, group: Group, key: str, value: Any) -> None:
    after = {**{name: plain(held) for name, held in group.settings.items()}, key: value}
    if after.get("nesterov") and "dampening" in after and (after["dampening"] or not after.get("momentum")):
        raise Refused("Nesterov momentum needs a momentum above 0 and a dampening of 0.")
    if after.get("fused") and after.get("foreach"):
        raise Refused("fused and foreach cannot both be on.")
    moves_momentum = key == "momentum" or (key == "betas" and value[0] != plain(group.fields[key])[0])
    if moves_momentum:
        _check_momentum_is_free(draft, optimizer, group, key)
    if key == "initial_accumulator_value":
        draft.judge("depends", f"{key} matters only for parameters whose state is reset after it is set.")
    elif key == "decoupled_weight_decay" and not value:
        draft.judge(
            "depends", "torch.optim.AdamW switches decoupled_weight_decay back on; build torch.optim.Adam."
        )
    elif key not in catalog.HYPERPARAMETERS or key in ("lr_mult", "decay_mult", "lr_scale"):
        draft.judge(
            "depends", f"{key} is not one of torch's own settings; it matters if the script reads it."
        )
    elif key in ("max_lr", "min_lr", "swa_lr", "base_momentum", "max_momentum"):
        draft.judge("approximately", f"The scheduler reads {key} from its next step on.")
    elif draft.stages_of(optimizer, "momentum" if moves_momentum else key):
        draft.judge("approximately", f"{key} is scheduled, and its schedule goes on towards the same end.")
    else:
        judge_setting(draft, optimizer, key)


def _check_momentum_is_free(draft: Draft, optimizer: Optimizer, group: Group, key: str) -> None:
    stages = possible_stages(draft.checkpoint, optimizer)
    if any(stage.fields.get("cycle_momentum") is True for stage in stages):
        raise WouldNotHold(
            "The scheduler cycles the momentum, and overwrites it at every step. To stop that in the file, "
            f"set cycle_momentum to false before {key}.",
            f"scheduler.cycle_momentum = False  # after loading it; then set each group's {key}",
        )
    trainer_of(draft.checkpoint).check_momentum(group.fields)


def _set_in_scheduler(draft: Draft, scheduler: Scheduler, stage: Stage, key: str, given: Any) -> None:
    from explorer.edits.schedule import set_in_scheduler

    value = checked(catalog.SCHEDULER_SETTINGS.get(key), stage.fields[key], given, key)
    if value == plain(stage.fields[key]):
        return
    if (
        key in ("base_lrs", "base_values")
        and stage.target == "lr"
        and (optimizer := draft.driven_by(scheduler))
    ):
        starts = zip(optimizer.groups, value, strict=False)
        rates.set_starts(draft, optimizer, {group.number: rate(start, key) for group, start in starts})
        store(stage.fields, key, value)
    else:
        set_in_scheduler(draft, scheduler, stage, key, value)
