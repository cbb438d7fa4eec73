"""Checks that the files and ranks of a checkpoint are all from one save."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from explorer.analysis.health.findings import GO_BACK, Finding
from explorer.core import text
from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.objects import fields_of
from explorer.formats.values import number
from explorer.training.optimizers.base import MAX_STEP, Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.optimizers.paddle import PaddleOptimizer
from explorer.training.run.counters import counters, is_schedulers_own
from explorer.training.run.settings import TRAINING_ARGUMENTS, settings_in
from explorer.training.trainers import trainer_of

# Float16 training skips a step whenever gradients overflow: some at the start, and then now and again.
_FIRST_SKIPS = 30
_STEPS_FOR_A_SKIP = 200
# Not every file says that it was trained so. A gap that is this small a share of the run passes anyway.
_STEPS_FOR_AN_UNEXPLAINED_SKIP = 20
# A rate may have been kept as float32.
_TOLERANCE = 1e-5
# Fused optimizers count in the group, and so do Prodigy and the schedule-free ones.
_COUNTS_OF_A_GROUP = ("step", "k")
# Parameters may lag for reasons of their own. So many do not do so file by file.
_ENOUGH_PARAMETERS = 4
_MIXED = tr("The files are from different saves.")


def ranks_that_disagree(checkpoint: Checkpoint) -> Iterator[Finding]:
    return (Finding("error", one.name, one.reason, GO_BACK) for one in checkpoint.disagreements)


@per_checkpoint
def mixed_saves(checkpoint: Checkpoint) -> list[Finding]:
    """It is a warning where one save could look the same. Weights have no step, and so cannot be told."""
    found = optimizers(checkpoint)
    findings = list(map(_steps_by_rank, found)) if checkpoint.is_gathered else []
    if len(found) == 1 and checkpoint.file_keys:
        steps = _Steps(checkpoint, found[0])
        findings.append(steps.against_each_other() or steps.against_the_count())
    return list(filter(None, findings))[:1]


def _steps_by_rank(optimizer: Optimizer) -> Finding | None:
    """A distributed checkpoint deals the parameters' steps out to the ranks' files, whatever their layers."""
    from explorer.formats.folders.distributed.saved_pieces import SavedPiece

    by_file: dict[str, list[int | None]] = defaultdict(list)
    with suppress(Unreadable):  # Damage has a finding of its own.
        for slot in optimizer.slots:
            if isinstance(piece := slot.state.get("step"), SavedPiece):
                by_file[piece.file_name].append(slot.step)
    if any(len(set(steps)) > 1 or None in steps for steps in by_file.values()):
        return None
    files = {steps[0]: name for name, steps in by_file.items() if len(steps) >= _ENOUGH_PARAMETERS}
    if len(files) < 2:
        return None
    where = (tr("{file} is at step {step:,}.", file=name, step=step) for step, name in files.items())
    return Finding("error", optimizer.path, sentences(_MIXED, *where), GO_BACK)


class _Steps:
    """How far the trainer, its one optimizer and the scheduler in a file of its own have each come."""

    def __init__(self, checkpoint: Checkpoint, optimizer: Optimizer) -> None:
        self._checkpoint, self._optimizer = checkpoint, optimizer
        self._trainer = trainer_of(checkpoint)
        self._file, self._scheduler = _lone_scheduler(checkpoint)
        self._of_scheduler = _count(self._scheduler.get("last_epoch"))
        self._of_optimizer = steps_taken(optimizer)
        self._of_trainer = _count(counters(checkpoint).get("step")) if self._trainer.steps_together else None

    def against_each_other(self) -> Finding | None:
        """A script may step its scheduler at any pace, but it leaves the same rates in both."""
        pair = next((pair for pair in self._rates if not math.isclose(*pair, rel_tol=_TOLERANCE)), None)
        if pair is None:
            return None
        rates = tr(
            "The optimizer has the rate {own}, but {file} last set {set}.",
            own=text.number(pair[0]),
            set=text.number(pair[1]),
            file=self._file,
        )
        others = self._of_trainer if self._of_optimizer is None else self._of_optimizer
        if others is None or self._is_scheduler_at(others):
            cause = tr("One of them was edited alone, or the script sets rates of its own.")
            return Finding("warning", self._file, sentences(rates, cause))
        return Finding("error", self._file, sentences(_MIXED, self._in_words, rates), GO_BACK)

    def against_the_count(self) -> Finding | None:
        step = self._of_trainer
        of_scheduler = step if step is not None and self._is_scheduler_at(step) else self._of_scheduler
        counts = [count for count in (self._of_optimizer, of_scheduler) if count is not None]
        if step is None or not counts:
            return None
        skips = _FIRST_SKIPS + step // _STEPS_FOR_A_SKIP
        if not self._is_float16:
            skips = min(_FIRST_SKIPS, step // _STEPS_FOR_AN_UNEXPLAINED_SKIP)
        are_near = [0 <= step - count <= skips for count in counts]
        # Equal rates that have moved show these two to be of one save, though one was reset or edited.
        if all(are_near) or (any(are_near) and self._rates_have_moved):
            return None
        level: Literal["error", "warning"] = "error"
        cause = _MIXED
        # At a constant rate, nothing tells an optimizer that was reset from an earlier one.
        may_be_reset = (
            self._optimizer.saves_groups and self._of_optimizer != step and not self._rates_have_moved
        )
        may_lag = self._is_float16 or may_be_reset
        if self._trainer.shows_a_restart or (max(counts) <= step and may_lag):
            level, cause = (
                "warning",
                tr("The files are from different saves, or one count was started again."),
            )
        return Finding(level, "", sentences(cause, self._in_words), GO_BACK)

    @property
    def _rates(self) -> list[tuple[float, float]]:
        """For each group, the optimizer's rate and the one that the scheduler last set."""
        last = self._scheduler.get("_last_lr")
        groups = self._optimizer.groups
        if type(last) is not list or len(last) != len(groups):
            return []
        pairs = [
            (group.lr, number(rate))
            for group, rate in zip(groups, last, strict=True)
            if "lr_scale" not in group.fields
        ]
        return [(own, rate) for own, rate in pairs if own is not None and rate is not None]

    @property
    def _rates_have_moved(self) -> bool:
        starts = [number(group.fields.get("initial_lr")) for group in self._optimizer.groups]
        return any(own not in starts for own, _ in self._rates)

    def _is_scheduler_at(self, step: int) -> bool:
        """accelerate steps a scheduler once for each process, and each process saves its random state."""
        states = ("random_states_", "rng_state_")
        processes = sum(one.name.startswith(states) for one in self._checkpoint.beside_tree)
        return self._of_scheduler in (step, step * max(processes, 1))

    @property
    def _is_float16(self) -> bool:
        has_scaler = any(one.name.startswith("scaler.") for one in self._checkpoint.beside_tree)
        return has_scaler or settings_in(self._checkpoint, TRAINING_ARGUMENTS).get("fp16") is True

    @property
    def _in_words(self) -> str:
        trainer, optimizer, scheduler = self._of_trainer, self._of_optimizer, self._of_scheduler
        return sentences(
            None if trainer is None else tr("The trainer is at step {step:,}.", step=trainer),
            None if optimizer is None else tr("The optimizer is at step {step:,}.", step=optimizer),
            None if scheduler is None else tr("The scheduler is at step {step:,}.", step=scheduler),
        )


def _lone_scheduler(checkpoint: Checkpoint) -> tuple[str, dict[object, object]]:
    """Its file and its state. One that waits for a plateau counts evaluations, and is left out."""
    tops = {name: fields_of(checkpoint.root.get(name)) or {} for name in checkpoint.file_keys}
    # verl saves it together with the random states.
    tops = {name: fields_of(top.get("lr_scheduler")) or top for name, top in tops.items()}
    found = [(name, top) for name, top in tops.items() if is_schedulers_own(top)]
    return found[0] if len(found) == 1 and not found[0][1].keys() & {"patience", "best"} else ("", {})


def steps_taken(optimizer: Optimizer) -> int | None:
    """A parameter that gets no gradient is not stepped, so the highest count is the optimizer's."""
    if isinstance(optimizer, PaddleOptimizer):
        return _count(optimizer.steps_taken)
    steps = [slot.step for slot in optimizer.slots]
    steps += [_count(group.fields.get(key)) for group in optimizer.groups for key in _COUNTS_OF_A_GROUP]
    return max((step for step in steps if step is not None), default=None)


def _count(value: object) -> int | None:
    found = number(value)
    return int(found) if found is not None and abs(found) < MAX_STEP else None
