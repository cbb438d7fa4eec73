"""What DeepSpeed calls its files. A run's folder has a subfolder for each save, which is named by a tag."""

import re
from contextlib import suppress

from explorer.core.errors import Unreadable
from explorer.core.paths import Location
from explorer.storage.locations import has_file, is_folder, listing

USUAL_TAG = r"global_step(\d+)"
RANK_FILE = r"(\w+_)?mp_rank_\d+_?(model|optim)_states\.pt"
# Up to stage 2 one rank saves the model, and at stage 3 each does.
WHOLE_MODEL_FILE = "mp_rank_00_model_states.pt"
STAGE_3_MODEL_FILE = r"zero_pp_rank_\d+_mp_rank_00_model_states\.pt"
# accelerate saves and loads its first model under this tag, whatever `latest` says.
ACCELERATE_TAG = "pytorch_model"


def model_file(rank: int) -> str:
    return f"zero_pp_rank_{rank}_{WHOLE_MODEL_FILE}"


def optimizer_files(rank: int, is_bf16: bool) -> list[str]:
    """In the order that DeepSpeed tries them. Its first versions left out an underscore."""
    prefixes = ("bf16_", "") if is_bf16 else ("", "bf16_")
    return [
        f"{one}zero_pp_rank_{rank}_mp_rank_00{gap}optim_states.pt" for one in prefixes for gap in ("_", "")
    ]


def has_first_model_file(folder: Location) -> bool:
    return has_file(folder / WHOLE_MODEL_FILE) or has_file(folder / model_file(0))


def is_save(path: Location) -> bool:
    """Whether this is the folder of one tag, whole or not."""
    with suppress(Unreadable):
        return is_folder(path) and any(re.fullmatch(RANK_FILE, inner.name) for inner in listing(path))
    return False


def step_in(tag: str) -> int | None:
    usual = re.fullmatch(USUAL_TAG, tag)
    return int(usual[1]) if usual else None
