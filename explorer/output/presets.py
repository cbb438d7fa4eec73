"""The exports that the window offers by name. Each is only where the dialog's choices start."""

from typing import NamedTuple


class Preset(NamedTuple):
    weights_only: bool


CLEAN_WEIGHTS = Preset(weights_only=True)
SAME_ON_CPU = Preset(weights_only=False)
