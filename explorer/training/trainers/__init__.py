"""The libraries and scripts that lay checkpoints out, and what each does on resuming."""

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.training.counters import top_levels
from explorer.training.trainers.base import Trainer
from explorer.training.trainers.deepspeed import DeepSpeed
from explorer.training.trainers.lightning import Lightning
from explorer.training.trainers.obedient import BasicSR, Detectron2, HuggingFace
from explorer.training.trainers.openmmlab import Mmcv, Mmengine
from explorer.training.trainers.overruling import Fairseq, NanoGpt, Ultralytics
from explorer.training.trainers.timm import Timm

# The first whose marks are all there wins.
_TRAINERS = (
    *(Lightning, Mmengine, Mmcv, Ultralytics, Timm, BasicSR),
    *(Detectron2, HuggingFace, DeepSpeed, NanoGpt, Fairseq),
)


@per_checkpoint
def trainer_of(checkpoint: Checkpoint) -> Trainer:
    tops = top_levels(checkpoint)
    found = (kind(top) for kind in _TRAINERS for top in tops if kind.marks <= top.keys())
    return next(found, Trainer({}))
