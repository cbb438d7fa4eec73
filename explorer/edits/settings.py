"""Setting a hyperparameter, a scheduler's setting, or any other plain value."""

from dataclasses import dataclass
from typing import Any

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.core.objects import fields_of
from explorer.core.tree import Place, is_within, join
from explorer.edits.draft import Draft, Edit
from explorer.edits.editors import editor_of
from explorer.edits.editors.paddle import verdict_on_schedule
from explorer.edits.param_groups.regrouping import isolate
from explorer.formats.values import number
from explorer.training.optimizers import catalog
from explorer.training.optimizers.discovery import optimizers
from explorer.training.run.settings import all_settings, why_read_only
from explorer.training.schedulers.base import with_nested
from explorer.training.schedulers.discovery import schedulers
from explorer.training.selecting.selectors import EVERYTHING
from explorer.training.trainers import trainer_of
from explorer.training.values.parsing import parsed_like
from explorer.training.values.plain import is_editable, plain, store


@dataclass(frozen=True)
class SetValue(Edit):
    """`target` is a path, SELECTOR:KEY for some groups, or a bare KEY of the groups or the scheduler."""

    target: str
    value: Any
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return tr("Set {target} to {value}", target=self.target, value=self.value)

    def apply(self, draft: Draft) -> None:
        draft.require_whole()
        target = self.target.strip()
        found = draft.find(target) if target.strip("/") else None
        selector, colon, key = target.rpartition(":")
        saved = optimizers(draft.checkpoint)
        in_groups = any(key in group.settings for one in saved for group in one.groups)
        only_in_script = key in catalog.HYPERPARAMETERS and not all(one.saves_groups for one in saved)
        if found and in_groups and not colon:
            raise Refused(
                tr(
                    "{key} is both a value of its own and a setting of the param groups. Write /{key} for "
                    "the value, or *:{key} for the groups.",
                    key=key,
                )
            )
        if found:
            _set_at(draft, *found, self.value)
        elif colon or in_groups or only_in_script:
            optimizer, groups = isolate(draft, draft.optimizer(self.optimizer), selector or EVERYTHING)
            editor_of(draft, optimizer).set_in_groups(groups, key, self.value)
        else:
            path = self._scheduler_path(draft, key)
            _set_at(draft, path, draft.checkpoint.locate(path), self.value)

    def _scheduler_path(self, draft: Draft, key: str) -> str:
        checkpoint = draft.checkpoint
        if self.optimizer is None:
            possible = with_nested(schedulers(checkpoint))
        else:
            possible = with_nested(draft.schedulers(draft.optimizer(self.optimizer)))
        saved_as = key
        # ReduceLROnPlateau keeps its min_lr argument as one entry for each group.
        if key == "min_lr" and any("min_lrs" in one.fields for one in possible):
            saved_as = "min_lrs"
        paths = [join(one.path, saved_as) for one in possible if saved_as in one.fields]
        if len(paths) == 1:
            return paths[0]
        leaf = key.rpartition("/")[2]
        paths = paths or [
            join(path, leaf) for path, held in checkpoint.index.mappings if leaf in (fields_of(held) or {})
        ]
        if not paths and (holder := _settings_with(checkpoint, key)):
            raise Refused(why_read_only(holder))
        problem = tr("{name} has no single value or setting called {key}.", name=checkpoint.name, key=key)
        hint = tr("Give its full path: {paths}.", paths=text.some(paths)) if paths else None
        raise Refused(sentences(problem, hint))


def _settings_with(checkpoint: Checkpoint, key: str) -> str | None:
    """The name of the read-only settings that a path leads into, or that have a key."""
    path = key.strip("/")
    return next(
        (one.name for one in all_settings(checkpoint) if is_within(path, one.name) or key in one.values), None
    )


def _set_at(draft: Draft, path: str, place: Place, given: Any) -> None:
    container, key, _ = place
    if isinstance(container, set | frozenset):
        raise Refused(tr("{path} is in a set, which cannot be edited.", path=path))
    if isinstance(container, tuple) or _is_checked_list(draft, container):
        parent = path.rpartition("/")[0]
        items = [given if position == key else plain(item) for position, item in enumerate(container)]
        _set_at(draft, parent, draft.checkpoint.locate(parent), items)
        return
    fields = fields_of(container)
    for optimizer in optimizers(draft.checkpoint):
        for group in optimizer.groups:
            if group.fields is fields:
                editor_of(draft, optimizer).set_in_groups([group], key, given)
                return
            if container is group.fields["params"]:
                raise Refused(
                    tr("A group's parameters change by splitting, merging, adding or dropping groups.")
                )
    for outermost in schedulers(draft.checkpoint):
        for scheduler in outermost.with_nested:
            if scheduler.fields is fields:
                # It loads numpy, which no other edit needs.
                from explorer.edits.param_groups.schedule import set_in_scheduler

                set_in_scheduler(draft, outermost, scheduler, key, given)
                return
    _set_other_value(draft, path, place, given)


def _is_checked_list(draft: Draft, container: Any) -> bool:
    """A group's or a scheduler's list is set as a whole, so that its checks apply to each item."""
    checkpoint = draft.checkpoint
    owners = [group.settings for optimizer in optimizers(checkpoint) for group in optimizer.groups]
    owners += [scheduler.fields for scheduler in with_nested(schedulers(checkpoint))]
    held = (value for fields in owners for value in fields.values())
    return type(container) is list and is_editable(container) and any(value is container for value in held)


def _set_other_value(draft: Draft, path: str, place: Place, given: Any) -> None:
    container, key, old = place
    value = parsed_like(old, given, path)
    if value == plain(old):
        return
    store(container, key, value)
    trainer = trainer_of(draft.checkpoint)
    may_be_counter = fields_of(container) is trainer.top and number(old) is not None
    if verdict := verdict_on_schedule(draft, path):
        draft.judge(*verdict)
    elif may_be_counter and trainer.follow_counter(key, value - plain(old)):
        draft.judge(
            "yes",
            tr(
                "{trainer} resumes from the new {key}. Its schedulers keep their own count.",
                trainer=trainer.name,
                key=key,
            ),
        )
    else:
        draft.judge(
            "depends",
            tr("It counts only if your script reads {path} from the file when it resumes.", path=path),
        )
    draft.refresh()
