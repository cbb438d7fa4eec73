"""The spec of a checkpoint that was saved as a file for each rank."""

from explorer.core.messages import tr
from explorer.formats.spec import FormatSpec

TORCH_RANKS = FormatSpec(
    name="torch-ranks", title=tr("PyTorch, a file for each rank"), framework="torch", records_devices=True
)
