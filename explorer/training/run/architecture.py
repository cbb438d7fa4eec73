"""What a checkpoint's own settings call its model."""

from explorer.core.checkpoint import Checkpoint
from explorer.training.run.settings import CONFIG, Settings
from explorer.training.trainers.base import top_levels

# The most telling first: those of transformers, timm and diffusers, and of torchvision's and timm's scripts.
_KEYS = ("architectures", "architecture", "_class_name", "model_type", "arch")
_MAX_LENGTH = 60


def architecture_of(checkpoint: Checkpoint, settings: list[Settings]) -> str:
    """Such as LlamaForCausalLM. It is empty if nothing says, and is never guessed from the keys."""
    configs = [one.values for one in settings if one.name in (CONFIG, "model_index.json")]
    for place in (*configs, *top_levels(checkpoint)):
        for key in _KEYS:
            value = place.get(key)
            name = value[0] if type(value) is list and value else value
            if type(name) is str and 0 < len(name) <= _MAX_LENGTH:
                return name
    return ""
