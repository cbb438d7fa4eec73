"""PaddleClas. Its .pdopt is a list of optimizers, and its .pdstates has the epoch and the metric."""

import re

from explorer.formats.paddle.specs import METRICS_SUFFIX, OPTIMIZER_SUFFIX
from explorer.training.trainers.paddle_sets import SavedSet, SetTrainer

_PREFIX = r"latest|best_model|epoch_\d+"


class PaddleClas(SetTrainer):
    name = "PaddleClas"
    epoch_at = METRICS_SUFFIX, "epoch"
    rate_key = "Optimizer.lr.learning_rate"

    @staticmethod
    def has_saved(saved: SavedSet) -> bool:
        if type(saved.roots.get(OPTIMIZER_SUFFIX)) is not list:
            return False
        return "metric" in saved.fields(METRICS_SUFFIX) or bool(re.fullmatch(_PREFIX, saved.prefix.name))
