"""What was different about training from one checkpoint to another: settings, moments and the loss scale."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from explorer.analysis.health.mixed_saves import steps_taken
from explorer.analysis.history.metrics import metric_in_words
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.formats.opening import open_checkpoint, open_part
from explorer.formats.values import number
from explorer.training.naming.names import namings
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.run.settings import all_settings
from explorer.training.values.plain import as_data
from explorer.training.weights.wrappers import unwrapped

_SETTINGS = ("lr", "weight_decay", "betas", "momentum", "eps", "alpha", "nesterov", "amsgrad", "maximize")
_SCALER_FILE = "scaler.pt"
# Schedules move a rate all the time, and a scaler halves its scale now and then.
_NOTABLE_RISE = 1.5
_NOTABLE_FALL_OF_SCALE = 4


class Change(NamedTuple):
    # A fixed word: a group's setting, "groups", "moments", "loss_scale" or "loss".
    what: str
    before: Any
    after: Any
    # The number of the group whose setting it is, unless that holds for all groups alike.
    group: int | None = None
    # The group's parameters, as far as their names are known.
    parameters: frozenset[str] = frozenset()
    # The path of the group's optimizer, if there are several.
    optimizer: str | None = None

    def is_of(self, saved: SavedCheckpoint, at: int) -> bool:
        """Whether it is of the group whose rate is at this position in `saved.lrs`."""
        return (self.optimizer, self.group) == (saved.group_places[at] if saved.group_places else (None, at))

    @property
    def in_words(self) -> str:
        values = {"before": _spelled(self.before), "after": _spelled(self.after)}
        if self.what == "moments":
            return tr(
                "The optimizer's moments were reset: its count fell from {before} to {after}.", **values
            )
        if self.what == "groups":
            return tr("The number of param groups went from {before} to {after}.", **values)
        if self.what == "loss_scale":
            return tr("The loss scale fell from {before} to {after}.", **values)
        if self.group is None:
            return tr("The {setting} went from {before} to {after}.", setting=self.what, **values)
        if self.optimizer is not None:
            return tr(
                "In {optimizer}, group {group}'s {setting} went from {before} to {after}.",
                optimizer=text.printable(self.optimizer),
                group=self.group,
                setting=self.what,
                **values,
            )
        return tr(
            "Group {group}'s {setting} went from {before} to {after}.",
            group=self.group,
            setting=self.what,
            **values,
        )

    def as_document(self) -> dict[str, Any]:
        whose = {"group": self.group} | ({} if self.optimizer is None else {"optimizer": self.optimizer})
        return {"what": self.what, **whose, "before": self.before, "after": self.after}


def _spelled(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({text.listed(map(_spelled, value))})"
    return metric_in_words(value) if type(value) in (int, float) else str(value)


def changes_between(before: SavedCheckpoint, after: SavedCheckpoint) -> list[Change]:
    if before.state is None or after.state is None:
        return []
    with open_checkpoint(before.state) as old, open_checkpoint(after.state) as new:
        earlier = {optimizer.path: optimizer for optimizer in namings(old)}
        found = [
            change
            for optimizer, naming in namings(new).items()
            if optimizer.path in earlier
            for change in _of_optimizer(earlier[optimizer.path], optimizer, naming, len(namings(new)) == 1)
        ]
        was, now = _loss_scale(old), _loss_scale(new)
    if was and now is not None and now * _NOTABLE_FALL_OF_SCALE <= was:
        found.append(Change("loss_scale", was, now))
    return found


def _of_optimizer(old: Optimizer, new: Optimizer, naming: Naming, is_alone: bool) -> Iterator[Change]:
    path = None if is_alone else new.path
    for key in _SETTINGS:
        found = []
        for was, now in zip(old.groups, new.groups, strict=False):
            if _has_changed(key, was, now):
                names = (naming.names[at] for at in new.members[now.number])
                parameters = frozenset(unwrapped(name.text) for name in names if name)
                found.append(
                    Change(key, _setting(was, key), _setting(now, key), now.number, parameters, path)
                )
        are_alike = len({repr((one.before, one.after)) for one in found}) == 1
        if is_alone and are_alike and len(found) == len(new.groups):
            found = [found[0]._replace(group=None, parameters=frozenset())]
        yield from found
    if len(old.groups) != len(new.groups):
        yield Change("groups", len(old.groups), len(new.groups))
    counted, count = steps_taken(old), steps_taken(new)
    if counted and count is not None and count < counted:
        yield Change("moments", counted, count)


def _setting(group: Group, key: str) -> Any:
    found = number(group.fields.get(key))
    return as_data(group.fields.get(key)) if found is None else found


def _has_changed(key: str, was: Group, now: Group) -> bool:
    if key == "lr":
        return was.lr is not None and now.lr is not None and now.lr > _NOTABLE_RISE * was.lr
    is_cycled = key in ("betas", "momentum") and "max_momentum" in now.fields
    return not is_cycled and _setting(was, key) != _setting(now, key)


def _loss_scale(checkpoint: Checkpoint) -> float | None:
    """As torch's and Paddle's GradScaler, DeepSpeed and fairseq save it."""
    places = [fields_of(value) or {} for _, value in checkpoint.index.mappings]
    for settings in all_settings(checkpoint):
        of_deepspeed = fields_of(settings.values.get("(saved)")) or {}
        places += [of_deepspeed, fields_of(of_deepspeed.get("loss_scaler")) or {}]
    for fields in places:
        is_scaler = "growth_factor" in fields or "incr_ratio" in fields
        if scale := number(
            fields.get("scale") if is_scaler else fields.get("cur_scale", fields.get("loss_scale"))
        ):
            return scale
    if any(side.name == _SCALER_FILE for side in checkpoint.side_data):
        with open_part(checkpoint.path / _SCALER_FILE) as scaler:
            return _loss_scale(scaler)
    return None
