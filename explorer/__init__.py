"""Checkpoint Explorer: read, edit and export PyTorch and PaddlePaddle checkpoints without running them."""

from typing import TYPE_CHECKING, Any

from explorer.core.errors import (
    Cancelled,
    CheckpointError,
    ChoiceNeeded,
    CutShort,
    Refused,
    SourceChanged,
    Unreachable,
    Unreadable,
    ValueNeeded,
    WouldNotHold,
    WriteFailed,
)
from explorer.core.speed import imported, paused_gc

if TYPE_CHECKING:
    from explorer.api.averaging import average
    from explorer.api.editing import edit
    from explorer.api.exporting import export, export_many
    from explorer.api.opening import open
    from explorer.api.reading import check, diff, history, info
    from explorer.core.checkpoint import Checkpoint
    from explorer.core.progress import Progress
    from explorer.core.tensor import Tensor

__version__ = "0.1.0"
__all__ = [
    "Cancelled",
    "Checkpoint",
    "CheckpointError",
    "ChoiceNeeded",
    "CutShort",
    "Progress",
    "Refused",
    "SourceChanged",
    "Tensor",
    "Unreachable",
    "Unreadable",
    "ValueNeeded",
    "WouldNotHold",
    "WriteFailed",
    "average",
    "check",
    "diff",
    "edit",
    "export",
    "export_many",
    "history",
    "info",
    "open",
]

# The window and the command line import this package too, and should load only what they use.
_IMPORTED_ON_USE = {
    "api.opening": ("open",),
    "api.reading": ("info", "check", "diff", "history"),
    "api.editing": ("edit",),
    "api.exporting": ("export", "export_many"),
    "api.averaging": ("average",),
    "core.checkpoint": ("Checkpoint",),
    "core.progress": ("Progress",),
    "core.tensor": ("Tensor",),
}


def __getattr__(name: str) -> Any:
    for module, names in _IMPORTED_ON_USE.items():
        if name in names:
            with paused_gc():
                return imported(f"explorer.{module}:{name}")
    # Not translated: it is for programmers.
    raise AttributeError(f"module 'explorer' has no attribute {name!r}")
