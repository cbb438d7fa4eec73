"""What the trainers that are built on Paddle have in common: their settings are in no file that they load."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from explorer.training.trainers.base import Trainer


class SavedOptimizer:
    def __init__(self, settings: dict[str, Any], decays: Callable[[str], bool]) -> None:
        # Its kind and its arguments, as the option `set` would give them.
        self.settings = settings
        # Whether the weight decay applies to the weight of this key.
        self.decays = decays


class PaddleTrainer(Trainer):
    # Where its config has "lr", "weight_decay" and the like.
    config_keys: ClassVar[Mapping[str, str]] = {}
    # Whether its config can give a scheduler that goes on from the saved rate, as Paddle's cosine does.
    may_keep_saved_rate: ClassVar[bool] = True

    def setting_to(self, key: str, value: Any) -> str | None:
        """What to add to the command that resumes. None if the setting's place is not known."""
        return f"-o {self.config_keys[key]}={value!r}" if key in self.config_keys else None

    def scaling_rate(self, factor: float, arguments: Mapping[str, Any]) -> str:
        """Not translated: code."""
        return f"# In the config, multiply {self.config_keys['lr']} by {factor!r}."

    def saved_optimizer(self, arguments: Mapping[str, Any]) -> SavedOptimizer | None:
        """The optimizer that it builds from these training arguments, if they settle that."""
        return None
