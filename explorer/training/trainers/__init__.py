"""The libraries and scripts that save checkpoints. Each is a module with a subclass of `Trainer`."""

from functools import cache

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.speed import imported
from explorer.training.trainers.base import Trainer, top_levels

# Module and class. Where a checkpoint has the marks of several, the first wins.
_TRAINERS = (
    "lightning:Lightning",
    "mmengine:Mmengine",
    "mmcv:Mmcv",
    "ultralytics:Ultralytics",
    "timm:Timm",
    "basicsr:BasicSR",
    "detectron2:Detectron2",
    "paddlenlp:PaddleNLP",
    "paddleocr:PaddleOCR",
    "paddleclas:PaddleClas",
    "paddledetection:PaddleDetection",
    "hugging_face:HuggingFace",
    "accelerate:Accelerate",
    "deepspeed:DeepSpeed",
    "fsdp:Fsdp",
    "verl:Verl",
    "torchtitan:Torchtitan",
    "megatron:Megatron",
    "nanogpt:NanoGpt",
    "fairseq:Fairseq",
    "stable_baselines:StableBaselines",
    "speechbrain:SpeechBrain",
)


@cache
def all_trainers() -> tuple[type[Trainer], ...]:
    return tuple(imported(f"{__name__}.{entry}") for entry in _TRAINERS)


@per_checkpoint
def trainer_of(checkpoint: Checkpoint) -> Trainer:
    tops = top_levels(checkpoint)
    for trainer in all_trainers():
        if found := trainer.found_in(checkpoint, tops):
            return found
    return Trainer({})
