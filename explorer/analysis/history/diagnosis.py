"""Where a run diverged, in which layers, and what changed then."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from explorer.analysis.diff.headline.naming import widest_modules
from explorer.analysis.diff.modules import layer_of
from explorer.analysis.history.changes import Change, changes_between
from explorer.analysis.history.movement import Movement
from explorer.analysis.history.onset import Onset, Symptom, course_of
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.analysis.history.signs import Signs
from explorer.analysis.history.soundness import Soundness
from explorer.core import text
from explorer.core.errors import Unreadable
from explorer.core.messages import sentences, tr, tr_count

_MAX_CHANGES_TOLD = 3
_MAX_LAYERS_TOLD = 4
# A layer that throws the rest off is hit far worse than they are.
_LEAST_SHARE_OF_WORST = 0.1
_NOTABLE_RISE_OF_LOSS = 1.5


class Incident(NamedTuple):
    """A divergence, or a setback from which the run recovered."""

    saved: SavedCheckpoint
    symptom: Symptom
    # Worst first.
    layers: list[str]
    # The same in a few words, with a module in place of all its layers.
    where: str
    changes: list[Change]
    reason: str

    def as_document(self) -> dict[str, Any]:
        changes = [change.as_document() for change in self.changes]
        fields = {"symptom": self.symptom, "layers": self.layers, "changes": changes, "reason": self.reason}
        return {"step": self.saved.step, **fields}


class Diagnosis(NamedTuple):
    # The checkpoints that it covers, oldest first.
    line: list[SavedCheckpoint]
    divergence: Incident | None
    setbacks: list[Incident]
    # Why a run should not go on from a checkpoint, by `SavedCheckpoint.key`.
    faults: dict[Any, str]

    @property
    def headline(self) -> str:
        if found := self.divergence:
            if found.saved is self.line[0]:
                return tr("Diverged before its first checkpoint, {place}", place=found.saved.place)
            if found.layers:
                return tr("Diverged at {place}, in {layers}", place=found.saved.place, layers=found.where)
            return tr("Diverged at {place}", place=found.saved.place)
        if len(self.line) < 2:
            return tr("Too few checkpoints to tell whether it diverged")
        if self.setbacks:
            return tr("Recovered from a jolt at {place}", place=self.setbacks[-1].saved.place)
        return tr("No divergence in the {count:,} checkpoints that were read", count=len(self.line))


def diagnose(
    line: list[SavedCheckpoint], moves: Sequence[Movement], spoiled: Mapping[int, Soundness]
) -> Diagnosis:
    """`spoiled` goes by position in the line. It has those in which the health check found bad values."""
    # A lone file without a step is no run.
    if len(line) < 2 and all(saved.step is None for saved in line):
        return Diagnosis(line, None, [], {})
    signs = Signs(line)
    course = course_of(moves, [saved.step for saved in line], signs, spoiled)
    teller = _Teller(line, moves, signs, spoiled)
    divergence = teller.incident(course.divergence, is_final=True) if course.divergence else None
    setbacks = [teller.incident(onset, is_final=False) for onset in course.setbacks]
    faults = {one.saved.key: one.reason for one in setbacks if one.saved is not line[-1]}
    if course.divergence and divergence:
        after = tr("The run had diverged at {place}.", place=divergence.saved.place)
        faults |= {saved.key: after for saved in line[course.divergence.at :]}
        faults[divergence.saved.key] = tr("The run diverged here.")
    faults |= {
        saved.key: _holds_nan(move) for saved, move in zip(line, moves, strict=True) if move.broken.any()
    }
    return Diagnosis(line, divergence, setbacks, faults)


def _holds_nan(move: Movement) -> str:
    layers = {layer_of(move.parameters.names[at]) for at in np.flatnonzero(move.broken)}
    return tr_count("{count:,} layer holds NaN or Inf.", "{count:,} layers hold NaN or Inf.", len(layers))


class _Teller(NamedTuple):
    line: list[SavedCheckpoint]
    moves: Sequence[Movement]
    signs: Signs
    spoiled: Mapping[int, Soundness]

    def incident(self, onset: Onset, is_final: bool) -> Incident:
        changes = self._changes(onset)
        layers = self._layers(onset, changes)
        told = [change.in_words for change in changes[:_MAX_CHANGES_TOLD]]
        reason = sentences(*told, self._symptom(onset), self._sequel(onset) if is_final else None)
        where = _in_short(layers, self.moves[0].parameters.names)
        return Incident(self.line[onset.at], onset.symptom, layers, where, changes, reason)

    def _changes(self, onset: Onset) -> list[Change]:
        at, found = onset.at, []
        if not at:
            return []
        before = at - 1 if onset.jump_at is None else onset.jump_at - 1
        # A checkpoint whose weights were read may have lost its optimizer's file since.
        with suppress(Unreadable):
            found = changes_between(self.line[before], self.line[at])
        was, now = self.signs.losses[at - 1 : at + 1]
        if was is None or now is None or not math.isfinite(was):
            return found
        has_risen = not math.isfinite(now) or now >= _NOTABLE_RISE_OF_LOSS * was > 0
        return [*found, Change("loss", was, now)] if has_risen else found

    def _layers(self, onset: Onset, changes: list[Change]) -> list[str]:
        """Where one group's setting changed, they are that group's. The others only suffer from those."""
        names, scores = self.moves[0].parameters.names, onset.scores
        if not scores.any() and onset.at in self.spoiled:
            return list(dict.fromkeys(map(layer_of, self.spoiled[onset.at].bad_parameters or ())))
        blamed = frozenset().union(*(change.parameters for change in changes))
        if onset.jump_at is not None and (jumps := self.signs.jumps(onset.jump_at)):
            saved = self.line[onset.jump_at]
            jumped = (one for one in changes if any(one.is_of(saved, at) for at in jumps))
            blamed = frozenset().union(*(one.parameters for one in jumped)) or blamed
        is_hit = np.array([name in blamed for name in names], bool)
        is_hit &= (
            self.moves[onset.at].change > 0 if onset.jump_at and onset.symptom != "values" else scores > 0
        )
        if not is_hit.any():
            is_hit = (scores > 0) & (scores >= scores.max(initial=0) * _LEAST_SHARE_OF_WORST)
        # A bias says less of its layer than the matrix does.
        order = np.lexsort((-scores, ~self.moves[0].parameters.is_matrix))
        return list(dict.fromkeys(layer_of(names[at]) for at in order if is_hit[at]))

    def _symptom(self, onset: Onset) -> str | None:
        move = self.moves[onset.at]
        if onset.symptom == "values":
            return _holds_nan(move) if move.broken.any() else self.spoiled[onset.at].fault
        if onset.symptom == "loss":
            return None
        of_matrices = onset.scores[move.parameters.is_matrix]
        times = _rounded(of_matrices.max() if of_matrices.any() else onset.scores.max())
        if onset.symptom == "growth":
            return tr("Weights grew up to {times} times as large.", times=times)
        return tr("Weights moved up to {times} times as far as before.", times=times)

    def _sequel(self, onset: Onset) -> str | None:
        first = next((at for at in range(onset.at, len(self.line)) if self.moves[at].broken.any()), onset.at)
        return tr("NaN or Inf came at {place}.", place=self.line[first].place) if first > onset.at else None


def _rounded(times: float) -> str:
    return text.number(float(f"{times:.2g}"))


def _in_short(layers: list[str], parameters: list[str]) -> str:
    """Each layer goes by its outermost module of which all layers are hit."""
    hit = set(layers)
    spared = [name for name in parameters if layer_of(name) not in hit]
    if len(layers) > 1 and not spared:
        # TRANSLATORS: as in "Diverged at epoch 4, in all layers".
        return tr("all layers")
    members: dict[str, list[str]] = {}
    for layer, outermost in zip(layers, widest_modules(layers, spared), strict=True):
        members.setdefault(outermost, []).append(layer)
    names = text.in_runs(
        text.printable(module if len(own) > 1 else own[0]) for module, own in members.items()
    )
    if len(names) <= _MAX_LAYERS_TOLD:
        names.sort(key=text.number_order)
    return text.some(names, _MAX_LAYERS_TOLD)
