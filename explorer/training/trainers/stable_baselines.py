"""stable-baselines3, once its zip is unpacked."""

from collections.abc import Iterable

from explorer.core.paths import Location
from explorer.training.trainers.base import Trainer

_FILES = ("policy.pth", "policy.optimizer.pth")


class StableBaselines(Trainer):
    name = "stable-baselines3"

    @staticmethod
    def companion_paths(path: Location) -> Iterable[Location]:
        return map(path.with_name, _FILES) if path.name in _FILES else ()
