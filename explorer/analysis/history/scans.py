"""MOVED."""

from explorer.analysis.history.as_json import history_as_json as history  # MOVED
from explorer.analysis.history.drift import drift  # MOVED
from explorer.analysis.history.listing import first_readable  # MOVED
from explorer.analysis.history.soundness import Soundness, sound_or_next, soundness_of  # MOVED

__all__ = ["Soundness", "drift", "first_readable", "history", "sound_or_next", "soundness_of"]
