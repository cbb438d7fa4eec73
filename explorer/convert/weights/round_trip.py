"""What Paddle's layout cannot express, kept in the output's metadata for the way back to torch."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import NamedTuple

from explorer.convert.weights.kinds import LAYER_KINDS
from explorer.core.shapes import Shape
from explorer.formats.metadata_keys import ROUND_TRIP_KEY


class RoundTripInfo(NamedTuple):
    """This is stored in files, so it holds fixed words only."""

    # By layer name.
    kinds: dict[str, str]
    # torch's shape of each weight that Paddle keeps flat, by torch's key.
    shapes: dict[str, Shape]

    @classmethod
    def read(cls, metadata: Mapping[str, str]) -> RoundTripInfo:
        """Empty if the metadata has none, or has something else under our key."""
        try:
            saved = json.loads(metadata[ROUND_TRIP_KEY])
            kinds = {name: kind for name, kind in saved["kinds"].items() if kind in LAYER_KINDS}
            shapes = {key: tuple(map(int, shape)) for key, shape in saved["shapes"].items()}
        except (KeyError, ValueError, TypeError, AttributeError):
            return cls({}, {})
        return cls(kinds, shapes)

    def renamed(self, rename: Callable[[str], str]) -> RoundTripInfo:
        """`rename` gives a weight's new key."""
        from explorer.edits.renaming import renamed_module

        kinds = {renamed_module(name, rename): kind for name, kind in self.kinds.items()}
        return RoundTripInfo(kinds, {rename(key): shape for key, shape in self.shapes.items()})

    def as_metadata(self) -> dict[str, str]:
        if not self.kinds and not self.shapes:
            return {}
        return {ROUND_TRIP_KEY: json.dumps({"kinds": self.kinds, "shapes": self.shapes})}
