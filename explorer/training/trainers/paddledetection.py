"""PaddleDetection. It saves N.pdparams and N.pdopt after epoch N, counting from 0, and with EMA N.pdema."""

from explorer.core.objects import fields_of
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX, PADDLE_SCHEDULER, RAW_SUFFIX
from explorer.training.trainers.paddle_sets import SavedSet, SetTrainer, numbers


class PaddleDetection(SetTrainer):
    name = "PaddleDetection"
    epoch_at = OPTIMIZER_SUFFIX, "last_epoch"
    rate_key = "LearningRate.base_lr"

    @staticmethod
    def has_saved(saved: SavedSet) -> bool:
        """PaddleClas has a .pdema too, and is asked first."""
        keys = saved.fields(OPTIMIZER_SUFFIX).keys()
        return {"last_epoch", PADDLE_SCHEDULER} <= keys or RAW_SUFFIX in saved.names

    @property
    def counters(self) -> dict[str, float]:
        """Its scheduler takes a step with each batch."""
        schedule = fields_of(self.top.get(PADDLE_SCHEDULER)) or {}
        return super().counters | numbers([("step", schedule.get("last_epoch"))])
