"""Finds learning-rate schedulers by their structure, and the optimizer that each drives."""

import math
import re
from typing import Any

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.objects import fields_of
from explorer.core.tree import is_within, join
from explorer.formats.values import number
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import copied_optimizers, optimizers
from explorer.training.schedulers.base import Scheduler
from explorer.training.schedulers.catalog import LAST_VALUE_LISTS, RATE_LISTS, START_LISTS
from explorer.training.schedulers.mmengine import MmengineScheduler
from explorer.training.schedulers.pytorch import TorchScheduler
from explorer.training.schedulers.timm import TimmScheduler

# A scheduler that has none of their marks is torch's.
_LIBRARIES = (TimmScheduler, MmengineScheduler)
_LISTS = (*RATE_LISTS, "_schedulers")
# A config may have a list called base_lrs too, but it has none of these.
_STEPPING_KEYS = ("last_epoch", "last_step", "_schedulers", TimmScheduler.mark)
_ROLE_WORDS = r"optimi[sz]ers?|optims?|opts?|schedulers?|scheds?|states?|dicts?|param|lr|pth?"


@per_checkpoint
def schedulers(checkpoint: Checkpoint) -> list[Scheduler]:
    """The outermost ones. Each has those inside it as `nested`."""
    found: list[Scheduler] = []
    for path, value in checkpoint.index.mappings:
        fields = fields_of(value)
        assert fields is not None
        if not _is_scheduler(fields):
            found += _of_speechbrain(path, fields)
        elif found and is_within(path, found[-1].path):
            found[-1].nested.append(_as_scheduler(path, fields))
        else:
            found.append(_as_scheduler(path, fields))
    copies = copied_optimizers(checkpoint)
    driven = [one for one in optimizers(checkpoint) if one.saves_groups and one not in copies]
    for scheduler in found:
        scheduler.candidates = _candidates(scheduler, driven, len(found))
    return found


def may_drive(checkpoint: Checkpoint, optimizer: Optimizer) -> list[Scheduler]:
    return [scheduler for scheduler in schedulers(checkpoint) if optimizer in scheduler.candidates]


def driving(checkpoint: Checkpoint, optimizer: Optimizer) -> list[Scheduler]:
    """Those that the file settles as this optimizer's."""
    return [scheduler for scheduler in schedulers(checkpoint) if scheduler.candidates == [optimizer]]


def children(composite: Scheduler) -> list[Scheduler]:
    """The schedulers of a sequence or a chain, in its order."""
    return [
        _as_scheduler(join(composite.path, f"_schedulers/{at}"), fields_of(child) or {})
        for at, child in enumerate(composite.fields.get("_schedulers", ()))
    ]


def _is_scheduler(fields: dict[Any, Any]) -> bool:
    if fields.keys().isdisjoint(_STEPPING_KEYS):
        return False
    return any(type(fields.get(name)) is list for name in _LISTS)


def _of_speechbrain(path: str, fields: dict[Any, Any]) -> list[Scheduler]:
    """Their keys are common words, so they count only as the whole of one of a folder's files."""
    if not path.endswith(".ckpt"):
        return []
    from explorer.training.schedulers.speechbrain import SpeechBrainScheduler

    return [SpeechBrainScheduler(path, fields)] if SpeechBrainScheduler.is_saved_as(path, fields) else []


def _as_scheduler(path: str, fields: dict[Any, Any]) -> Scheduler:
    for library in _LIBRARIES:
        if library.mark in fields:
            return library(path, fields)
    return TorchScheduler(path, fields)


def _candidates(scheduler: Scheduler, driven: list[Optimizer], scheduler_count: int) -> list[Optimizer]:
    held = fields_of(scheduler.fields.get("optimizer"))
    if pickled := [optimizer for optimizer in driven if optimizer.fields is held]:
        return pickled
    lengths = (len(values) for one in scheduler.with_nested for _, values in one.lists(RATE_LISTS))
    length = max(lengths, default=0)
    candidates = [one for one in driven if length <= len(one.scheduled_groups)]
    words = own_words(scheduler.path)

    def named_alike(optimizer: Optimizer) -> bool:
        own = own_words(optimizer.path)
        # Positions in two lists correspond only if no optimizer was skipped.
        by_position = all(word.isdecimal() for word in own)
        return bool(own) and words[: len(own)] == own and (not by_position or scheduler_count == len(driven))

    # Each test narrows the candidates, unless it would leave none.
    for fits in (
        lambda one: length == len(one.scheduled_groups),
        lambda one: _agrees(scheduler, one, START_LISTS, "initial_lr"),
        lambda one: _agrees(scheduler, one, LAST_VALUE_LISTS, "lr"),
        scheduler.fits,
        named_alike,
    ):
        candidates = [one for one in candidates if fits(one)] or candidates
    return candidates


def _agrees(scheduler: Scheduler, optimizer: Optimizer, lists: tuple[str, ...], key: str) -> bool:
    for _, values in scheduler.lists(lists):
        for value, group in zip(values, optimizer.groups, strict=False):
            ours, theirs = number(value), number(group.fields.get(key))
            if ours is None or theirs is None or not math.isclose(ours, theirs):
                return False
    return True


def own_words(path: str) -> list[str]:
    """What tells this path from its like: `optimizer_G` and `scheduler_G` both give ["g"]."""
    return re.findall(r"[a-z]+|\d+", re.sub(_ROLE_WORDS, " ", path.lower()))
