"""Finds the checkpoint at which a run began to go wrong, from how its weights moved."""

import math
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from explorer.analysis.history.growth import MATRIX_GROWTH, USUAL_START
from explorer.analysis.history.movement import Movement
from explorer.analysis.history.pace import Pace, gaps_between
from explorer.analysis.history.signs import Signs
from explorer.core.shapes import Array

# These words are fixed: they are in the JSON.
Symptom = Literal["leap", "growth", "loss", "values"]

# A matrix has leapt if it moved this many times as far as it ever had, and by this share of its size.
_LEAP = 5
_LEAST_SHARE = 0.02
# Where its rate jumped too, it need only move this many times as far as the last time.
_LEAP_AFTER_JUMP = 3
# A leap does harm by itself if the matrix grows this much, or if a rate jumped and it moved by its own size.
_HARMFUL_GROWTH = 3
_HARMFUL_SHARE = 1
# And only if it then amplifies its input this much. Small first weights may grow fast in a sound run.
_HARMFUL_GAIN = 1.5
# People raise a rate by less than this on purpose, and a schedule speeds the weights up by less.
_WILD_JUMP = 10
# A run has recovered once its loss is down to this share of what it was. A dead model's stays level.
_RECOVERED_LOSS = 0.9
# A matrix runs away while it grows by this much from one checkpoint to the next, and ever faster.
_RUNAWAY_GROWTH = 1.2
_RUNAWAY_SPEEDUP = 1.1
# With nothing else against the run, that must go on for this many checkpoints, and come to this much.
_RUNAWAY_LENGTH = 3
_RUNAWAY_TOTAL = 10


class Onset(NamedTuple):
    # Its position in the line of training.
    at: int
    symptom: Symptom
    # By parameter: how badly it is hit, or 0. For a leap and for growth, it is a multiple.
    scores: Array
    # Where a rate jumped, if one did. That may be one checkpoint earlier.
    jump_at: int | None = None


class Course(NamedTuple):
    divergence: Onset | None
    # Those from which the run recovered.
    setbacks: list[Onset]


@np.errstate(all="ignore")
def course_of(
    moves: Sequence[Movement], steps: Sequence[int | None], signs: Signs, spoiled: Collection[int]
) -> Course:
    """`spoiled` has the positions in which the health check found bad values."""
    trail = _Trail(moves, steps, signs, spoiled)
    lasting, setbacks = trail.leaps()
    found = [one for one in (lasting, trail.runaway(lasting), trail.ruin()) if one]
    divergence = min(found, key=lambda onset: onset.at, default=None)
    end = divergence.at if divergence else len(moves)
    by_place = {one.at: one for one in (*setbacks, *trail.passing_ruins()) if one.at < end}
    return Course(divergence, [by_place[at] for at in sorted(by_place)])


class _Trail:
    """The arrays go by checkpoint, and then by parameter."""

    def __init__(
        self, moves: Sequence[Movement], steps: Sequence[int | None], signs: Signs, spoiled: Collection[int]
    ) -> None:
        self._signs = signs
        self._is_matrix = moves[0].parameters.is_matrix
        # The side of a square matrix of as many elements, under the root.
        self._width = moves[0].parameters.elements ** 0.25
        self._size = np.maximum([move.size for move in moves], USUAL_START)
        self._change = np.array([move.change for move in moves])
        self._broken = np.array([move.broken for move in moves])
        self._gaps = gaps_between(steps)
        self._growth = np.where(self._is_matrix, self._size / self._size[0], 0)
        has_ruined_weights = ((self._broken > 0) | (self._growth > MATRIX_GROWTH)).any(axis=1)
        is_known_ruined = [at in spoiled or signs.loss_is_lost(at) for at in range(len(moves))]
        self._is_ruined: Array = np.logical_or(has_ruined_weights, is_known_ruined)
        self._ends_in_ruin = bool(self._is_ruined[-1])
        # Where the ruin that lasts to the end begins, or else the length of the line.
        self._ruined_at = int(max(np.flatnonzero(~self._is_ruined), default=-1)) + 1
        # The last checkpoint that tells how the run came there.
        self._last = min(self._ruined_at, len(moves) - 1)
        if self._broken[self._last].any():
            self._last -= 1

    def ruin(self) -> Onset | None:
        return self._ruin_at(self._ruined_at) if self._ends_in_ruin else None

    def passing_ruins(self) -> list[Onset]:
        starts = np.diff(self._is_ruined[: self._ruined_at].astype(int), prepend=0) > 0
        return [self._ruin_at(int(at)) for at in np.flatnonzero(starts)]

    def _ruin_at(self, at: int) -> Onset:
        jump_at = self._jump_before(at)
        exploded = np.where(self._growth[at] > MATRIX_GROWTH, self._growth[at], 0)
        if exploded.any() and not self._broken[at].any():
            return Onset(at, "growth", exploded, jump_at)
        is_loss = self._signs.loss_is_lost(at) and not self._broken[at].any()
        return Onset(at, "loss" if is_loss else "values", self._broken[at], jump_at)

    def _jump_before(self, at: int) -> int | None:
        return next((one for one in (at - 1, at) if self._signs.jumps(one)), None)

    def leaps(self) -> tuple[Onset | None, list[Onset]]:
        """The first that the run did not get over, and the harmful ones before it."""
        setbacks: list[Onset] = []
        pace = Pace(self._is_matrix)
        for at in range(1, self._last + 1):
            # The way back from a setback is no leap of its own.
            if (setbacks and setbacks[-1].at == at - 1) or self._is_ruined[at - 1] or self._broken[at].any():
                continue
            if onset := self._leap_at(at, pace):
                if self._lasts(onset, pace):
                    return onset, setbacks
                if self._signs.loss_leaps(at) or self._harms(onset, at):
                    setbacks.append(onset)
                    continue
            pace.add(self._change[at], self._gaps[at])
        return None, setbacks

    def _leap_at(self, at: int, pace: Pace) -> Onset | None:
        change, jump_at = self._change[at], self._jump_before(at)
        if at == 1:
            growth = np.where(self._growth[at] >= _HARMFUL_GROWTH, self._growth[at], 0)
            return Onset(at, "growth", growth, jump_at) if jump_at and growth.any() else None
        surge = change / pace.limit(self._gaps[at]) / self._signs.planned_rise(at)
        leapt = self._is_matrix & (surge >= _LEAP)
        if jump_at is not None:
            surge = np.fmax(surge, np.nan_to_num(self._speedup(at), posinf=0))
            leapt = self._is_matrix & (surge >= _LEAP_AFTER_JUMP)
            # A vector's pace is less steady. It goes with the matrices if it sped up half as much as they.
            alike = np.median(surge[leapt]) / 2 if leapt.any() else _WILD_JUMP
            leapt |= surge >= np.clip(alike, _LEAP_AFTER_JUMP, _WILD_JUMP)
            if jump_at == at and self._is_yet_to_act(at, surge):
                return None
        else:
            leapt &= change >= _LEAST_SHARE * self._size[at - 1]
        if leapt.any():
            return Onset(at, "leap", np.where(leapt, surge, 0), jump_at)
        if self._signs.loss_leaps(at):
            return Onset(at, "loss", np.where(self._is_matrix & (surge > 1), surge, 0), jump_at)
        return None

    def _is_yet_to_act(self, at: int, surge: Array) -> bool:
        """Whether a rate was saved before its use: the leap with it is slight, and a larger one follows."""
        if at + 1 == len(self._change):
            return False
        now, then = (
            np.nan_to_num(one[self._is_matrix], posinf=0).max(initial=0)
            for one in (surge, self._speedup(at + 1))
        )
        return bool(now < min(then, math.sqrt(max(self._signs.jumps(at).values()))))

    def _speedup(self, at: int) -> Array:
        longer = self._gaps[at] / self._gaps[at - 1]
        return np.asarray(self._change[at] / self._change[at - 1] / max(longer, math.sqrt(longer)))

    def _harms(self, onset: Onset, until: int) -> bool:
        """Whether the weights at `until` show damage that came with the leap."""
        at = onset.at
        hit = (onset.scores > 0) & self._is_matrix & (self._size[until] * self._width >= _HARMFUL_GAIN)
        soon = min(at + 1, until)
        growth = np.minimum(self._size[soon], self._size[until]) / self._size[at - 1]
        is_sudden = onset.symptom != "leap" or onset.jump_at is not None or onset.scores.max() >= _WILD_JUMP
        if is_sudden and (growth[hit] >= _HARMFUL_GROWTH).any():
            return True
        share = self._change[at] / self._size[at - 1]
        return self._has_wild_rate(onset, until) and bool((share[hit] >= _HARMFUL_SHARE).any())

    def _has_wild_rate(self, onset: Onset, until: int) -> bool:
        jump_at = onset.jump_at
        if jump_at is None or not self._signs.jump_lasts(jump_at, until):
            return False
        return max(self._signs.jumps(jump_at).values()) >= _WILD_JUMP * 0.99

    def _lasts(self, onset: Onset, pace: Pace) -> bool:
        last = self._last
        loss = self._signs.loss_since(onset.at, last)
        has_recovered = loss is not None and loss <= _RECOVERED_LOSS
        is_worse = self._signs.loss_stays_high(onset.at, last)
        if not self._ends_in_ruin:
            # A loss that is high just once may be that of one hard batch.
            stays_worse = is_worse and (onset.symptom == "leap" or onset.at < last)
            return stays_worse or (self._harms(onset, last) and not has_recovered)
        is_fast = (self._change[last] >= _LEAP * pace.limit(self._gaps[last]))[onset.scores > 0].any()
        if is_worse or self._has_wild_rate(onset, last) or onset.at >= self._ruined_at - 1:
            return True
        if is_fast and (not has_recovered or self._harms(onset, last)):
            return True
        has_raised_rate = onset.jump_at is not None and self._signs.jump_lasts(onset.jump_at, last)
        return (has_raised_rate or self._harms(onset, last)) and not has_recovered

    def runaway(self, leap: Onset | None) -> Onset | None:
        """Where the growth began that went on, faster and faster, to the leap or else to the end."""
        last = leap.at - 1 if leap else self._last
        if last < 2 or (leap and leap.jump_at):
            return None
        running, start = self._is_matrix.copy(), np.full(self._is_matrix.shape, last + 1)
        for at in range(last, 1, -1):
            running &= self._size[at] >= _RUNAWAY_GROWTH * self._size[at - 1]
            running &= self._speedup(at) >= _RUNAWAY_SPEEDUP * self._signs.planned_rise(at)
            start[running] = at
        growth = self._size[last] / np.take_along_axis(self._size, start[None] - 1, axis=0)[0]
        ends_badly = leap is not None or self._ends_in_ruin
        length, total = (2, _HARMFUL_GROWTH) if ends_badly else (_RUNAWAY_LENGTH, _RUNAWAY_TOTAL)
        ran_away = (last - start + 1 >= length) & (growth >= total)
        if not ran_away.any():
            return None
        at = int(start[ran_away].min())
        return Onset(at, "growth", np.where(ran_away, growth, 0), self._jump_before(at))
