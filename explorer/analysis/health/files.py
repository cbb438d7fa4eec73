"""Checks of a folder's files: those that a resume needs, and those that the tree does not show."""

import re
from collections.abc import Iterator

from explorer.analysis.health.findings import GO_BACK, Finding
from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.paths import Location
from explorer.formats.folders.layouts import OPTIMIZER_FILES, open_json
from explorer.formats.lookalikes import PLACEHOLDER_START
from explorer.storage.locations import bytes_of
from explorer.training.optimizers.finding import optimizers
from explorer.training.ranks import state_is_elsewhere
from explorer.training.weights.finding import state_dicts

# What the Trainer, accelerate and DeepSpeed read on resuming, and from_pretrained on loading.
_NEEDED = re.compile(
    r"(^|/)(rng_state|random_states|scaler|sampler|custom_checkpoint|dl_state_dict|optimizer|scheduler|model"
    r"|pytorch_model_fsdp)(_\d+)?(\.pth?|\.pkl|\.bin|\.safetensors|/)$"
    r"|_states\.pt$|(config|tokenizer|_state)\.json$"
)


def unreadable(entry: SideData | Unread, error: Unreadable) -> Unread:
    """Damage inside a file is always an error. For a file of its own, that goes by its name."""
    needed = not isinstance(entry.content, Location) or _NEEDED.search(entry.name) is not None
    return Unread(entry.name, str(error), needed)


def damaged_side_data(side: SideData) -> Unread | None:
    """Only JSON and the members of an archive have anything to be checked against."""
    try:
        if isinstance(side.content, Location) and side.name.lower().endswith(".json"):
            open_json(side.content).close()
        else:
            content = bytes_of(side.content)
            content.verify()
            if content.read(0, min(content.size, len(PLACEHOLDER_START))) == PLACEHOLDER_START:
                return Unread(side.name, f"A save was stopped while it replaced {side.name}.", needed=True)
    except SourceChanged:
        raise
    except Unreadable as error:
        return unreadable(side, error)
    return None


def missing_files(checkpoint: Checkpoint) -> Iterator[Finding]:
    if checkpoint.folder is None:
        return
    names = {file.path.name for file in checkpoint.files}
    names |= {one.name for one in checkpoint.beside_tree}
    is_partitioned = state_is_elsewhere(checkpoint) is not None

    def lacks(name: str, consequence: str) -> Finding:
        return Finding("error", name, f"The folder lacks {name}, so {consequence}.", GO_BACK)

    if any(name.startswith("adapter_model.") for name in names) and "adapter_config.json" not in names:
        yield lacks("adapter_config.json", "the adapter cannot be loaded")
    has_optimizer = is_partitioned or not names.isdisjoint(OPTIMIZER_FILES)
    if not names.isdisjoint(("scheduler.pt", "scheduler.bin")) and not has_optimizer:
        yield lacks(
            "optimizer.pt" if "scheduler.pt" in names else "optimizer.bin", "its state cannot be resumed"
        )
    if "optimizer.pt" in names and "trainer_state.json" in names and "scheduler.pt" not in names:
        yield lacks("scheduler.pt", "the Trainer would silently start the optimizer afresh")
    if {"optimizer.pt", "training_args.bin"} <= names and "trainer_state.json" not in names:
        yield lacks("trainer_state.json", "the Trainer cannot tell how far the run had come")
    if "trainer_state.json" in names and not optimizers(checkpoint) and not has_optimizer:
        yield Finding(
            "warning", "", "The folder has no optimizer state, so a run cannot go on from it exactly."
        )
    may_hold_weights = is_partitioned or any(one.needed or "model" in one.name for one in checkpoint.unread)
    is_of_a_run = has_optimizer or "trainer_state.json" in names or any(".pdopt" in name for name in names)
    if is_of_a_run and not state_dicts(checkpoint) and not may_hold_weights:
        yield Finding("error", "", "The folder has the state of a run, but no weights.", GO_BACK)
