"""What a Paddle layout cannot express, kept beside the weights for the way back."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import NamedTuple

from explorer.convert.weights.layers import LAYERS
from explorer.core.shapes import Shape

HINTS_KEY = "torch_layers"


class Hints(NamedTuple):
    kinds: dict[str, str]
    shapes: dict[str, Shape]

    @classmethod
    def read(cls, metadata: Mapping[str, str]) -> Hints:
        try:
            saved = json.loads(metadata[HINTS_KEY])
            kinds = {name: kind for name, kind in saved["kinds"].items() if kind in LAYERS}
            return cls(kinds, {key: tuple(map(int, shape)) for key, shape in saved["shapes"].items()})
        except (KeyError, ValueError, TypeError, AttributeError):
            return cls({}, {})

    def renamed(self, rename: Callable[[str], str]) -> Hints:
        """`rename` gives a weight's new name."""
        from explorer.edits.renaming import renamed_module

        kinds = {renamed_module(name, rename): kind for name, kind in self.kinds.items()}
        return Hints(kinds, {rename(key): shape for key, shape in self.shapes.items()})

    def as_metadata(self) -> dict[str, str]:
        return {HINTS_KEY: json.dumps(self._asdict())} if any(self) else {}
