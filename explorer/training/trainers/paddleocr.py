"""PaddleOCR. It saves latest, best_accuracy and iter_epoch_N, each as .pdparams, .pdopt and .states."""

import re

from explorer.core.objects import fields_of
from explorer.formats.paddle.sets import OCR_METRICS_SUFFIX
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX
from explorer.training.trainers.paddle_sets import SavedSet, SetTrainer, numbers

_OWN_PREFIX = r"best_accuracy|iter_epoch_\d+"
_BEST = "best_model_dict"
# What it keeps among the scores.
_NO_SCORES = ("best_epoch", "start_epoch", "global_step", "is_float16", "fps")


class PaddleOCR(SetTrainer):
    name = "PaddleOCR"
    epoch_at = OCR_METRICS_SUFFIX, "epoch"
    may_average = False
    rate_key = "Optimizer.lr.learning_rate"

    @staticmethod
    def has_saved(saved: SavedSet) -> bool:
        if _BEST in saved.fields(OCR_METRICS_SUFFIX):
            return True
        return OPTIMIZER_SUFFIX in saved.names and bool(re.fullmatch(_OWN_PREFIX, saved.prefix.name))

    @property
    def counters(self) -> dict[str, float]:
        return super().counters | numbers([("step", self.top.get("global_step"))])

    @property
    def metrics(self) -> dict[str, float]:
        """They are those of the best evaluation so far, and so may be an earlier checkpoint's."""
        best = fields_of(self.top.get(_BEST)) or {}
        return numbers((f"best_{key}", value) for key, value in best.items() if key not in _NO_SCORES)
