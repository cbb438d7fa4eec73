"""The names of the files that trainers resume from: above all, the Hugging Face Trainer and accelerate."""

from collections.abc import Iterator
from itertools import count
from typing import Any, TypeVar

from explorer.core.paths import Location
from explorer.formats.folders.specs import INDEX_SUFFIX
from explorer.storage.locations import has_file

# Of transformers, peft and diffusers, in the order that they are tried. A folder may hold the same weights
# in several.
WEIGHTS_NAMES = (
    "model.safetensors",
    "pytorch_model.bin",
    "adapter_model.safetensors",
    "adapter_model.bin",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin",
)
LORA_NAMES = ("pytorch_lora_weights.safetensors", "pytorch_lora_weights.bin")
WEIGHTS_FILES = (*(name + index for name in WEIGHTS_NAMES for index in ("", INDEX_SUFFIX)), *LORA_NAMES)
ACCELERATE_OPTIMIZER = "optimizer.bin"
TRAINER_OPTIMIZER = "optimizer.pt"
OPTIMIZER_FILES = (TRAINER_OPTIMIZER, ACCELERATE_OPTIMIZER)
MODEL_CONFIG = "config.json"
TRAINER_STATE = "trainer_state.json"
TRAINER_PARTS = (*WEIGHTS_FILES, *OPTIMIZER_FILES, "scheduler.pt", "scheduler.bin", TRAINER_STATE)
# Any one of these shows that accelerate saved the folder.
ACCELERATE_FILES = (ACCELERATE_OPTIMIZER, "scheduler.bin", "random_states_0.pkl")
# It numbers a second model, optimizer or scheduler from 1, and the script's own objects from 0. A scheduler
# is often among those. Of two spellings, it loads the first.
_NUMBERED_PARTS = (
    (1, ("model_{}.safetensors", "pytorch_model_{}.bin")),
    (1, ("optimizer_{}.bin",)),
    (1, ("scheduler_{}.bin",)),
    (0, ("custom_checkpoint_{}.pkl",)),
)
# Other libraries' files that stand for their whole folder. diffusers may put a variant before its suffix.
DEEPSPEED_LATEST = "latest"
SPEECHBRAIN_META = "CKPT.yaml"
MODEL_INDEX_START = "model_index."

AnyLocation = TypeVar("AnyLocation", bound=Location)


def trainer_parts(folder: AnyLocation) -> list[AnyLocation]:
    present = [name for name in TRAINER_PARTS if has_file(folder / name)]
    weights = [name for name in present if name in WEIGHTS_FILES]
    names = weights[:1] + [name for name in present if name not in WEIGHTS_FILES]
    is_accelerates = any(name in present for name in ACCELERATE_FILES)
    if is_accelerates or (names and has_file(folder / ACCELERATE_FILES[-1])):
        for first, spellings in _NUMBERED_PARTS:
            names += _numbered(folder, first, spellings)
    parts: list[Any] = [folder / name for name in names]
    return parts


def _numbered(folder: Location, first: int, spellings: tuple[str, ...]) -> Iterator[str]:
    for number in count(first):
        names = (spelling.format(number) for spelling in spellings)
        found = next((name for name in names if has_file(folder / name)), None)
        if found is None:
            return
        yield found
