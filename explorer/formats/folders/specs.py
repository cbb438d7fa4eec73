"""The specs of the checkpoints that are made of several files, and the names that give them away."""

import re

from explorer.core.messages import tr
from explorer.formats.spec import FormatSpec

INDEX_SUFFIX = ".index.json"
SHARD_NAME = re.compile(r"-\d{5}-of-\d{5}(\.(fp|bf)\d+)?\.\w+$")
DISTRIBUTED_INDEX = ".metadata"
DISTRIBUTED_INDEX_CLASS = "torch.distributed.checkpoint.metadata.Metadata"
DISTRIBUTED_SUFFIX = ".distcp"

SHARDED = FormatSpec(name="sharded", title=tr("Shards"), suffixes=(INDEX_SUFFIX,), is_general_purpose=True)
TRAINER_FOLDER = FormatSpec(
    name="folder", title=tr("Hugging Face folder"), framework="torch", trainer="Hugging Face"
)
PADDLE_PAIR = FormatSpec(name="folder", title=tr("Paddle folder"), framework="paddle")
PADDLE_SET = FormatSpec(name="folder", title=tr("Set of Paddle files"), framework="paddle")
TORCH_DISTRIBUTED = FormatSpec(
    name="torch-distributed", title=tr("PyTorch distributed"), framework="torch", records_devices=True
)
