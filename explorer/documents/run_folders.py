"""Tells a run's folder from a checkpoint's. DeepSpeed's can be both, as it opens as its last save."""

from contextlib import suppress
from pathlib import Path

from explorer.analysis.history.files import candidates, is_run
from explorer.formats.folders.deepspeed.specs import LATEST
from explorer.formats.folders.folder_layouts import is_one_checkpoint
from explorer.storage.locations import is_folder
from explorer.training.files.names import run_folder_of


def opens_as_run(folder: Path) -> bool:
    """A run of one save has no history to show."""
    with suppress(OSError):
        if (folder / LATEST).is_file() and len(candidates(folder)) == 1 and is_one_checkpoint(folder):
            return False
    return is_run(folder)


def run_of(checkpoint: Path) -> Path:
    return checkpoint if is_folder(checkpoint) and is_run(checkpoint) else run_folder_of(checkpoint)
