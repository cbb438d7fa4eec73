"""The names of the files that the Hugging Face Trainer and accelerate resume from."""

from itertools import count, takewhile
from typing import Any, TypeVar

from explorer.core.paths import Location
from explorer.formats.folders.specs import INDEX_SUFFIX
from explorer.storage.locations import has_file

# In the order that transformers tries them; a folder may hold the same weights in several.
WEIGHTS_FILES = tuple(
    name + index
    for name in ("model.safetensors", "pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin")
    for index in ("", INDEX_SUFFIX)
)
ACCELERATE_OPTIMIZER = "optimizer.bin"
TRAINER_OPTIMIZER = "optimizer.pt"
OPTIMIZER_FILES = (TRAINER_OPTIMIZER, ACCELERATE_OPTIMIZER)
TRAINER_STATE = "trainer_state.json"
TRAINER_PARTS = (*WEIGHTS_FILES, *OPTIMIZER_FILES, "scheduler.pt", "scheduler.bin", TRAINER_STATE)
# accelerate numbers a second model, optimizer or scheduler.
_NUMBERED_PARTS = ("model_{}.safetensors", "pytorch_model_{}.bin", "optimizer_{}.bin", "scheduler_{}.bin")

AnyLocation = TypeVar("AnyLocation", bound=Location)


def trainer_parts(folder: AnyLocation) -> list[AnyLocation]:
    present = [name for name in TRAINER_PARTS if has_file(folder / name)]
    weights = [name for name in present if name in WEIGHTS_FILES]
    names = weights[:1] + [name for name in present if name not in WEIGHTS_FILES]
    if ACCELERATE_OPTIMIZER in present:
        for pattern in _NUMBERED_PARTS:
            names += takewhile(lambda name: has_file(folder / name), map(pattern.format, count(1)))
    parts: list[Any] = [folder / name for name in names]
    return parts
