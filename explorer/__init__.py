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

if TYPE_CHECKING:
    from explorer.api import (
        Checkpoint,
        Progress,
        Tensor,
        check,
        diff,
        edit,
        export,
        export_many,
        history,
        info,
        open,
    )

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
    "check",
    "diff",
    "edit",
    "export",
    "export_many",
    "history",
    "info",
    "open",
]


def __getattr__(name: str) -> Any:
    # The window and the command line import this package too, and should load only what they use.
    if name not in __all__:
        raise AttributeError(f"module 'explorer' has no attribute {name!r}")
    from explorer import api

    return getattr(api, name)
