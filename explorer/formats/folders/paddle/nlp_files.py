"""The names of the files that the Trainer of PaddleNLP, and of its successor PaddleFormers, saves."""

import re

from explorer.core.errors import Unreadable
from explorer.core.paths import Location
from explorer.formats.folders.specs import INDEX_SUFFIX
from explorer.formats.folders.trainer_files import TRAINER_STATE
from explorer.formats.paddle.specs import SCHEDULER_FILE
from explorer.storage.locations import open_source

MODEL = "model_state.pdparams"
OPTIMIZER = "optimizer.pdopt"
SCHEDULER = SCHEDULER_FILE
SCALER = "scaler.pdparams"
ARGUMENTS = "training_args.bin"
# An adapter's file, and the config that it is loaded with.
ADAPTERS = {
    f"{kind}_model_state.pdparams": f"{kind}_config.json" for kind in ("lora", "prefix", "vera", "lokr")
}
PLAIN_WEIGHTS = (MODEL, MODEL + INDEX_SUFFIX, *ADAPTERS)

# The unified checkpoint. Its state goes by the weights' own names, and is whole however the ranks split it.
UNIFIED_OPTIMIZER = "optimizer.safetensors" + INDEX_SUFFIX
UNIFIED_MASTERS = "master_weights.safetensors" + INDEX_SUFFIX
UNIFIED_ADAPTER = "peft_model.safetensors" + INDEX_SUFFIX
UNIFIED_WEIGHTS = (UNIFIED_ADAPTER, "model.safetensors" + INDEX_SUFFIX, "model.safetensors")

# Distributed checkpoints inside its folder: one for all under auto-parallel, or three as a flex checkpoint.
AUTO_PARALLEL = "dist_ckpt"
FLEX_WEIGHTS, FLEX_OPTIMIZER, FLEX_MASTERS = "model_state", "optimizer_state", "master_weight"

# What one rank saves for itself, such as optimizer.tp00_pp01_shard03.pdopt.
_HELD_BY_RANKS = tuple(name.partition(".")[0] for name in (*PLAIN_WEIGHTS, OPTIMIZER, UNIFIED_MASTERS))
_RANK_FILE = (
    r"(?P<holds>(\w+_)?model_state|optimizer|master_weights)(\.pdparams\.index)?"
    r"\.(?P<ranks>(_?(tp|pp|shard|moe)\d{2,9})+)(-\d+-of-\d+)?\.(pdparams|pdopt|safetensors|json)"
)
_ONLY_ITS_OWN = (UNIFIED_OPTIMIZER, UNIFIED_MASTERS, UNIFIED_ADAPTER)
_OF_TORCH = ("optimizer.pt", "scheduler.pt", "optimizer.bin")
KNOWN_NAMES = (
    *PLAIN_WEIGHTS,
    *UNIFIED_WEIGHTS,
    *(OPTIMIZER, UNIFIED_OPTIMIZER, UNIFIED_MASTERS, SCHEDULER, SCALER, TRAINER_STATE, ARGUMENTS),
)


def is_paddlenlps(names: set[str]) -> bool:
    """Whether its Trainer saved a folder with these entries. Hugging Face's uses some of the same names."""
    if not names.isdisjoint(_OF_TORCH):
        return False
    if not names.isdisjoint(_ONLY_ITS_OWN) or rank_files(names):
        return True
    has_weights = not names.isdisjoint((*PLAIN_WEIGHTS, AUTO_PARALLEL, FLEX_WEIGHTS))
    if names.isdisjoint((TRAINER_STATE, ARGUMENTS)):
        return (has_weights and SCHEDULER in names) or {FLEX_WEIGHTS, FLEX_OPTIMIZER} <= names
    # Weights alone may be an export that was put beside a Hugging Face model.
    return OPTIMIZER in names or SCHEDULER in names or (has_weights and names.isdisjoint(UNIFIED_WEIGHTS))


def rank_files(names: set[str]) -> list[re.Match[str]]:
    # Every listing asks, and most are spared compiling the pattern.
    likely = sorted(name for name in names if name.count(".") > 1 and name.startswith(_HELD_BY_RANKS))
    return [match for name in likely if (match := re.fullmatch(_RANK_FILE, name))]


def is_pickled_by_paddle(arguments: Location) -> bool:
    """Hugging Face saves its training arguments as a torch zip, or once did with protocol 2."""
    try:
        file = open_source(arguments)
    except Unreadable:
        return False
    try:
        return file.size > 2 and file.read(0, 2) == b"\x80\x04"
    finally:
        file.close()
