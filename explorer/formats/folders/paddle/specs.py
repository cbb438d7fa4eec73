"""The specs of Paddle's checkpoints in several files, and the names that give them away."""

from explorer.core.messages import tr
from explorer.formats.spec import FormatSpec

# The index and the ranks' files of paddle.distributed.save_state_dict. The last number counts the saves.
INDEX_NAME = r"(?P<save>\d{1,18})\.metadata"
RANK_NAME = r"\d+_(?P<save>\d{1,18})\.(distcp|safetensors)"

PADDLE_DISTRIBUTED = FormatSpec(name="paddle-distributed", title=tr("Paddle distributed"), framework="paddle")
PADDLENLP_FOLDER = FormatSpec(
    name="folder", title=tr("PaddleNLP folder"), framework="paddle", trainer="PaddleNLP"
)
