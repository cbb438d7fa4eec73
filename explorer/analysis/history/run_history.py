"""What is known of a run's checkpoints, and what to read next. A new listing reads nothing twice."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING

from explorer.analysis.history.line import line_of_training
from explorer.analysis.history.listing import NO_RUN, Run
from explorer.analysis.history.metrics import scores_first
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.analysis.history.signs import Signs
from explorer.analysis.history.soundness import Soundness, choice_warnings, sound_or_next, soundness_of
from explorer.core.errors import Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.progress import Progress

if TYPE_CHECKING:
    from explorer.analysis.history.diagnosis import Diagnosis
    from explorer.analysis.history.movement import Movement

Reading = Callable[[Progress], None]
# A checkpoint, and the one before it in the line of training, if it is in that line.
_Step = tuple[SavedCheckpoint, SavedCheckpoint | None]

# A run of this size is read in seconds.
_CHEAP_BYTES = 8 << 30
# Checkpoints that are read side by side, and the files that they may keep open.
_MAX_TOGETHER = 16
_MAX_OPEN_FILES = 128


class RunHistory:
    """Readings run on a worker. Each puts in a whole result at once, so that others may look meanwhile."""

    def __init__(self) -> None:
        self.listed = NO_RUN
        # Whether every checkpoint's weights are to be read.
        self.wants_diagnosis = False
        self.line: list[SavedCheckpoint] = []
        # The next three go by `SavedCheckpoint.key`. Soundness and movement also go by what they are against.
        self._unreadable: dict[Hashable, str] = {}
        self._soundness: dict[Hashable, Soundness] = {}
        self._movements: dict[Hashable, Movement] = {}
        self._before: dict[Hashable, SavedCheckpoint] = {}
        # With the checkpoints that were known to hold bad values when it was made.
        self._diagnosed: tuple[Diagnosis, list[int]] | None = None

    def update(self, listed: Run) -> None:
        """Takes a new listing. All is measured against the first checkpoint, so a new first one voids it."""
        readable = [saved for saved in listed.checkpoints if saved.key not in self._unreadable]
        line = line_of_training(readable, listed.choice.saved)
        if line[:1] != self.line[:1]:
            # New dicts, since a reading that was cancelled may still write to the old ones.
            self._soundness, self._movements = {}, {}
        self._before = {saved.key: before for before, saved in zip(line[:1] + line, line, strict=False)}
        self.listed, self.line = listed, line

    @property
    def checkpoints(self) -> list[SavedCheckpoint]:
        return self.listed.checkpoints

    @property
    def metric_names(self) -> list[str]:
        return scores_first(name for saved in self.checkpoints for name in saved.metrics)

    @property
    def size(self) -> int:
        return sum(saved.size for saved in self.checkpoints)

    @property
    def is_cheap(self) -> bool:
        return self.size <= _CHEAP_BYTES

    @property
    def shows_trouble(self) -> bool:
        """Whether what is known without a diagnosis calls for one."""
        return bool(self._spoiled()) or Signs(self.line).show_trouble

    @property
    def diagnosis(self) -> Diagnosis | None:
        """None until it has been made for the checkpoints that are listed now."""
        diagnosed = self._diagnosed
        return diagnosed[0] if diagnosed and diagnosed[0].line == self.line else None

    @property
    def checked(self) -> dict[Hashable, Soundness]:
        """By `SavedCheckpoint.key`. What the health check found goes before what the diagnosis did."""
        found = dict(self._soundness)
        for key, fault in (self._diagnosed_faults() | self._unreadable).items():
            if key not in found or not found[key].fault:
                found[key] = Soundness(fault)
        return found

    def _diagnosed_faults(self) -> dict[Hashable, str]:
        """A copy such as best.pth shares the fault of the checkpoint at its step, or else just before it."""
        if (diagnosis := self.diagnosis) is None:
            return {}
        faults: dict[Hashable, str] = {}
        latest = None
        for saved in sorted(self.checkpoints, key=lambda one: (one.step or 0, one.key not in self._before)):
            if saved.key in self._before:
                latest = saved
            is_alike = latest and saved.step is not None and latest.path.parent == saved.path.parent
            if latest and is_alike and latest.key in diagnosis.faults:
                faults[saved.key] = diagnosis.faults[latest.key]
        return faults | diagnosis.faults

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the checkpoint that auto-resume takes, as far as it has been read."""
        return choice_warnings(self.listed, self.checked)

    @property
    def latest_sound(self) -> SavedCheckpoint | None:
        return sound_or_next(self.listed, self.checked)[0]

    @property
    def next_to_check(self) -> SavedCheckpoint | None:
        return sound_or_next(self.listed, self.checked)[1]

    @property
    def left_out(self) -> list[tuple[SavedCheckpoint, str]]:
        """The checkpoints at whose steps the diagnosis did not look, each with the reason."""
        covered = {(saved.path.parent, saved.step) for saved in self.line if saved.step is not None}
        apart = tr("It is not known to be a step of the same run.")
        return [
            (saved, saved.problem or self._unreadable.get(saved.key) or apart)
            for saved in self.checkpoints
            if saved.key not in self._before and (saved.path.parent, saved.step) not in covered
        ]

    @property
    def explanation(self) -> str:
        """What goes with the diagnosis's headline: what happened, and where to resume."""
        diagnosis, sound = self.diagnosis, self.latest_sound
        if diagnosis is None or diagnosis.divergence is None:
            return diagnosis.setbacks[-1].reason if diagnosis and diagnosis.setbacks else ""
        if sound is None:
            advice = tr("No checkpoint is sound.")
        elif sound in self.line and Signs(self.line).jumps(self.line.index(sound)):
            advice = tr("Resume from {place}, but lower its lr: it has the new one.", place=sound.place)
        else:
            advice = tr("Resume from {place}.", place=sound.place)
        return sentences(diagnosis.divergence.reason, advice)

    @property
    def movements(self) -> list[Movement]:
        """Of the line of training, as far as it has been measured."""
        return [move for saved in self.line if (move := self.movement(saved))]

    def movement(self, saved: SavedCheckpoint) -> Movement | None:
        """None until it is measured."""
        return self._movements.get(_key_of((saved, self._before.get(saved.key))))

    def next_reading(self) -> Reading | None:
        """The diagnosis comes first, as the checkpoints that it rules out need no health check."""
        if any(saved.key in self._unreadable for saved in self.line):
            self.update(self.listed)
        if self.wants_diagnosis and (steps := self._unmeasured()):
            return partial(self._measure, self._movements, self.line[0], steps)
        if self.wants_diagnosis and self.diagnosis is None:
            return self._diagnosing()
        if unchecked := self.next_to_check:
            return partial(_check, self._soundness, unchecked, next(iter(self.line), None))
        if self.wants_diagnosis and self._diagnosed and self._diagnosed[1] != list(self._spoiled()):
            return self._diagnosing()
        return None

    def _spoiled(self) -> dict[int, Soundness]:
        found = ((at, self._soundness.get(saved.key)) for at, saved in enumerate(self.line))
        return {at: one for at, one in found if one and one.bad_parameters is not None}

    def _diagnosing(self) -> Reading:
        line, moves, spoiled = self.line, self.movements, self._spoiled()

        def diagnose(progress: Progress) -> None:
            # It loads numpy, as measuring does. A plain listing needs neither.
            from explorer.analysis.history import diagnosis

            self._diagnosed = diagnosis.diagnose(line, moves, spoiled), list(spoiled)

        return diagnose

    def _unmeasured(self) -> list[_Step]:
        """The next that can be read side by side: neighbours in the line, or one checkpoint outside it."""
        steps: list[_Step] = []
        files = 0
        for saved in self.line:
            if self.movement(saved) is None:
                steps.append((saved, self._before[saved.key]))
                files += len(saved.stamps)
            elif steps:
                break
            if len(steps) == _MAX_TOGETHER or files >= _MAX_OPEN_FILES:
                break
        if steps or not self.line:
            return steps
        others = (one for one in self.checkpoints if one.weights and one.key not in self._unreadable)
        other = next((one for one in others if not one.problem and self.movement(one) is None), None)
        return [(other, None)] if other else []

    def _measure(
        self, found: dict[Hashable, Movement], first: SavedCheckpoint, steps: list[_Step], progress: Progress
    ) -> None:
        from explorer.analysis.history.movement import movements

        members = [first, steps[0][1] or first, *(saved for saved, _ in steps)]
        chain = list({saved.key: saved for saved in members}.values())
        try:
            measured = dict(zip((saved.key for saved in chain), movements(chain, progress), strict=False))
        except Unreadable as error:
            # Only one of them may be at fault, or one that was read before and has gone since.
            if len(steps) > 1:
                self._measure(found, first, steps[:1], progress)
            else:
                self._unreadable[_at_fault(chain, progress).key] = str(error)
            return
        found |= {_key_of(step): measured[step[0].key] for step in steps if step[0].key in measured}


def _at_fault(chain: list[SavedCheckpoint], progress: Progress) -> SavedCheckpoint:
    from explorer.analysis.history.movement import movements

    for saved in chain[:-1]:
        try:
            movements([saved], progress)
        except Unreadable:
            return saved
    return chain[-1]


def _key_of(step: _Step) -> Hashable:
    saved, before = step
    return saved.key, before and before.key


def _check(
    found: dict[Hashable, Soundness],
    saved: SavedCheckpoint,
    first: SavedCheckpoint | None,
    progress: Progress,
) -> None:
    found[saved.key] = soundness_of(saved, first, progress)
