"""The window's filter, over an optimizer's parameters."""

from explorer.core.checkpoint import Checkpoint
from explorer.documents.optimizer.descriptions import shown_name
from explorer.training.naming.names import namings
from explorer.training.optimizers.base import Optimizer
from explorer.training.selecting.filtering import typed_filter


def filtered_slots(checkpoint: Checkpoint, optimizer: Optimizer, query: str) -> list[int] | None:
    """Those whose name, or whose group's name, meets the query. None if it asks nothing."""
    wanted = typed_filter(query, checkpoint)
    if wanted is None:
        return None
    naming, found = namings(checkpoint)[optimizer], []
    for position, (slot, name) in enumerate(zip(optimizer.slots, naming.names, strict=True)):
        shown = f"{shown_name(naming, position)} {optimizer.groups[slot.group].name or ''}"
        if wanted(shown.lower(), name.weight.path if name and name.weight else ""):
            found.append(position)
    return found
