"""The spec of a checkpoint that was saved as a file for each rank, and the marks of such files."""

from explorer.core.messages import tr
from explorer.formats.spec import FormatSpec

SHARDED_CLASSES = ("DTensor", "ShardedTensor")
# What accelerate calls the model's files.
FSDP_MODEL = "pytorch_model_fsdp"
FLAT_PARAMETER = "_flat_param"
SAVE_WHOLE = tr("Save a full state_dict, or save with torch.distributed.checkpoint and open that folder.")

TORCH_RANKS = FormatSpec(
    name="torch-ranks", title=tr("PyTorch, a file for each rank"), framework="torch", records_devices=True
)
