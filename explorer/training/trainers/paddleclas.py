"""PaddleClas. Its .pdopt is a list of optimizers, and its .pdstates has the epoch and the metric."""

from typing import ClassVar

from explorer.formats.paddle.specs import METRICS_SUFFIX, OPTIMIZER_SUFFIX
from explorer.training.trainers.paddle_sets import SavedSet, SetTrainer


class PaddleClas(SetTrainer):
    name = "PaddleClas"
    epoch_at = METRICS_SUFFIX, "epoch"
    config_keys: ClassVar = {"lr": "Optimizer.lr.learning_rate"}

    @staticmethod
    def has_saved(saved: SavedSet) -> bool:
        has_metric = {"metric", "epoch"} <= saved.fields(METRICS_SUFFIX).keys()
        return has_metric and type(saved.roots.get(OPTIMIZER_SUFFIX)) is list
