"""MOVED: use the functions of explorer.formats.registry, and delete this module."""

from explorer.formats import registry
from explorer.formats.paddle import specs as paddle
from explorer.formats.pytorch import specs as pytorch
from explorer.formats.safetensors import specs as safetensors

TORCH = pytorch.TORCH.suffixes  # MOVED
PADDLE = paddle.PADDLE.suffixes  # MOVED
SAFETENSORS = safetensors.SAFETENSORS.suffixes  # MOVED
OTHERS = registry.general_suffixes()  # MOVED
