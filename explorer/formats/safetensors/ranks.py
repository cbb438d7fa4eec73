"""The files in which HuggingFaceStorageWriter leaves each rank's pieces of the tensors."""

import re

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr

RANK_PREFIX = "shard-"
JOIN_PIECES = tr(
    "Join the pieces with torch.distributed.checkpoint's HuggingFaceStorageReader, or save with "
    "enable_consolidation=True."
)


def holds_pieces(checkpoint: Checkpoint) -> bool:
    """Whole tensors have this entry too, as does the first rank, with offsets of 0. Only the name differs."""
    pieces = checkpoint.metadata.get("DCP_SHARDING_INFO", "")
    is_later_rank = re.search(r'"saved_offsets": \[[0, ]*[1-9]', pieces) is not None
    return bool(pieces) and (checkpoint.name.startswith(RANK_PREFIX) or is_later_rank)
