"""The libraries and scripts that save checkpoints. Each is a module with a subclass of `Trainer`."""

from functools import cache, lru_cache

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
_OF_PADDLE_SETS = (".pd", ".states")
# These have nothing to say of a lone file, unless its name has one of their words. A listing skips them.
_WORDS_IN_NAMES = {
    "paddlenlp": (".pd", "_state.", "optimizer", "master_weights", "peft_model"),
    "paddleocr": _OF_PADDLE_SETS,
    "paddleclas": _OF_PADDLE_SETS,
    "paddledetection": _OF_PADDLE_SETS,
    "accelerate": ("sampler", "random_states", "custom_checkpoint"),
    "verl": (),
    "torchtitan": (),
    "stable_baselines": ("policy.",),
    "speechbrain": (".ckpt", ".yaml"),
}


@cache
def all_trainers() -> tuple[type[Trainer], ...]:
    return tuple(map(_trainer, _TRAINERS))


def trainers_for(checkpoint: Checkpoint) -> tuple[type[Trainer], ...]:
    """Those that may have something to say of it."""
    if checkpoint.parts or checkpoint.folder:
        return all_trainers()
    return _trainers_for_file(checkpoint.name.lower())


@lru_cache(maxsize=8)
def _trainers_for_file(name: str) -> tuple[type[Trainer], ...]:
    def is_concerned(entry: str) -> bool:
        words = _WORDS_IN_NAMES.get(entry.partition(":")[0])
        return words is None or any(word in name for word in words)

    return tuple(map(_trainer, filter(is_concerned, _TRAINERS)))


def _trainer(entry: str) -> type[Trainer]:
    found: type[Trainer] = imported(f"{__name__}.{entry}")
    return found


@per_checkpoint
def trainer_of(checkpoint: Checkpoint) -> Trainer:
    tops = top_levels(checkpoint)
    for trainer in trainers_for(checkpoint):
        if found := trainer.found_in(checkpoint, tops):
            return found
    return Trainer({})
