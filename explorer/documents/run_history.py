"""What is known of a run's checkpoints. Each is read once, however often the folder is listed."""

from collections.abc import Callable, Hashable
from functools import partial

from explorer.analysis.history.drift import drift
from explorer.analysis.history.listing import NO_RUN, Run
from explorer.analysis.history.metrics import scores_first
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.analysis.history.soundness import Soundness, choice_warnings, sound_or_next, soundness_of
from explorer.core.progress import Progress


class RunHistory:
    def __init__(self) -> None:
        self.listed = NO_RUN
        # Both by `SavedCheckpoint.key`.
        self._soundness: dict[Hashable, Soundness] = {}
        self._drifts: dict[Hashable, dict[str, float]] = {}

    def update(self, listed: Run) -> None:
        """Takes a new listing. All is measured against the first checkpoint, so a new first one voids it."""
        if listed.first_readable != self.listed.first_readable:
            # New dicts, since a reading that was cancelled may still write to the old ones.
            self._soundness = {}
            self._drifts = {}
        self.listed = listed

    @property
    def checkpoints(self) -> list[SavedCheckpoint]:
        return self.listed.checkpoints

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the checkpoint that auto-resume takes, as far as it has been read."""
        return choice_warnings(self.listed, self._soundness)

    @property
    def resumed(self) -> SavedCheckpoint | None:
        """The one that auto-resume would take."""
        return self.listed.choice.saved

    @property
    def latest_sound(self) -> SavedCheckpoint | None:
        return sound_or_next(self.listed, self._soundness)[0]

    @property
    def next_to_check(self) -> SavedCheckpoint | None:
        return sound_or_next(self.listed, self._soundness)[1]

    @property
    def has_drifts(self) -> bool:
        return bool(self._drifts)

    def fault(self, saved: SavedCheckpoint) -> str | None:
        """Why a run should not go on from it, if that is known."""
        return saved.problem or self._soundness.get(saved.key, Soundness()).fault

    def unread(self, saved: SavedCheckpoint) -> list[str]:
        return [one.name for one in self._soundness.get(saved.key, Soundness()).unread]

    def drift(self, saved: SavedCheckpoint) -> dict[str, float]:
        """By layer. Empty until it is measured."""
        return self._drifts.get(saved.key, {})

    def next_reading(self) -> Callable[[Progress], None] | None:
        """Work for a worker, on one checkpoint. First comes which one is sound, then the drift of each."""
        first = self.listed.first_readable
        if unchecked := self.next_to_check:
            return partial(_check, self._soundness, unchecked, first)
        unmeasured = [saved for saved in self.checkpoints if saved.key not in self._drifts]
        if first and unmeasured:
            return partial(_measure, self._drifts, unmeasured[0], first)
        return None


def metric_names(checkpoints: list[SavedCheckpoint]) -> list[str]:
    return scores_first(name for saved in checkpoints for name in saved.metrics)


def _check(
    found: dict[Hashable, Soundness],
    saved: SavedCheckpoint,
    first: SavedCheckpoint | None,
    progress: Progress,
) -> None:
    found[saved.key] = soundness_of(saved, first, progress)


def _measure(
    found: dict[Hashable, dict[str, float]],
    saved: SavedCheckpoint,
    first: SavedCheckpoint,
    progress: Progress,
) -> None:
    found[saved.key] = drift(first, saved, progress)
