"""Trains tiny models in the real PaddleNLP, PaddleDetection and PaddleOCR. Run it with a JSON file of jobs.

These libraries pin versions that conflict with the other frameworks', so they are installed without their
dependencies. What they import for downloads, data sets and plots is stood in for; training is their own.
"""

import json
import logging
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import paddle
from paddle import nn

UNUSED = [
    *("aistudio_sdk", "albucore", "albumentations", "datasets", "huggingface_hub", "imgaug", "jieba", "lmdb"),
    *("multiprocess", "omegaconf", "pandas", "pkg_resources", "pyarrow", "pyclipper", "pycocotools"),
    *("rapidfuzz", "scipy", "sentencepiece", "seqeval", "shapely", "skimage", "sklearn", "terminaltables"),
    *("fastapi", "ppocr.modeling"),
]


class StandIn(MagicMock):
    """A module whose capitalised names are classes, so that they can be derived from."""

    def __getattr__(self, name):
        if name[0].isupper():
            setattr(self, name, type(name, (Exception,), {"__init__": lambda *_, **__: None}))
            return vars(self)[name]
        return super().__getattr__(name)


class StandIns:
    def find_spec(self, name, path=None, target=None):
        is_unused = any(f"{name}.".startswith(f"{one}.") for one in UNUSED)
        return ModuleSpec(name, self, is_package=True) if is_unused else None

    def create_module(self, spec):
        return StandIn(__path__=[], __version__="99.0")

    def exec_module(self, module):
        pass


def noting_rates(optimizer):
    rates, step = [], optimizer.step
    optimizer.step = lambda: (rates.append(optimizer.get_lr()), step())
    return rates


def paddlenlp(out, resume=None, lora=False, **arguments):
    from paddlenlp.peft import LoRAConfig, LoRAModel
    from paddlenlp.trainer import Trainer, TrainingArguments
    from paddlenlp.transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"vocab_size": 37, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
    model = LlamaForCausalLM(LlamaConfig(**sizes, num_attention_heads=2, num_key_value_heads=2))
    if lora:
        model = LoRAModel(
            model, LoRAConfig(target_modules=[".*q_proj.*", ".*up_proj.*"], r=2, dtype="float32")
        )
        model.mark_only_lora_as_trainable()
    rows = np.random.default_rng(0).integers(1, 37, (32, 6))
    usual = {"max_steps": 6, "save_steps": 2, "learning_rate": 0.01, "warmup_steps": 1, "weight_decay": 0.1}
    fixed = {"device": "cpu", "report_to": [], "disable_tqdm": True, "per_device_train_batch_size": 2}
    settings = TrainingArguments(out, adam_beta2=0.98, **fixed, **usual | arguments)
    trainer = Trainer(model, args=settings, train_dataset=[{"input_ids": row, "labels": row} for row in rows])
    trainer.create_optimizer_and_scheduler(settings.max_steps)
    rates = noting_rates(trainer.optimizer)
    trainer.train(resume_from_checkpoint=resume)
    return model, rates


class Detector(nn.Layer):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.AdaptiveAvgPool2D(1))
        self.head = nn.Linear(4, 2)

    def load_meanstd(self, transforms):
        pass

    def forward(self, batch):
        return {"loss": self.head(self.backbone(batch["image"]).flatten(1)).square().mean()}


class Batches(list):
    dataset = MagicMock(need_reset=False)


def images(count):
    return np.random.default_rng(0).normal(size=(count, 2, 3, 32, 32)).astype("float32")


def detection(out, resume=None, base_lr=0.1):
    from ppdet.core.workspace import load_config
    from ppdet.engine import Trainer, trainer
    from ppdet.optimizer.optimizer import LinearWarmup, PiecewiseDecay

    Path("detector.yml").write_text("architecture: Detector\nmetric: none\n")
    config = load_config("detector.yml")
    config.update(epoch=3, snapshot_epoch=1, log_iter=100, use_ema=True, worker_num=0, model=Detector())
    config.update(save_dir=".", filename=out, use_gpu=False, TestReader={"sample_transforms": []})
    config["TrainReader"]["batch_size"] = 2
    config["LearningRate"].update(
        base_lr=base_lr, schedulers=[PiecewiseDecay(0.1, [2]), LinearWarmup(2, 0.1)]
    )
    config["OptimizerBuilder"].update(optimizer={"type": "Momentum", "momentum": 0.9}, regularizer=None)

    create = trainer.create
    batches = Batches({"image": paddle.to_tensor(one)} for one in images(3))
    data = {"TrainDataset": MagicMock, "TrainReader": lambda *_: batches}
    trainer.create = lambda name: data.get(name) or create(name)
    running = Trainer(config)
    trainer.create = create
    if resume:
        running.resume_weights(resume)
    rates = noting_rates(running.optimizer)
    running.train()
    return running.model, rates


def ocr(out, resume=None, learning_rate=0.01):
    """The package has the loop that trains, saves and resumes, but no models, losses or optimizers."""
    from ppocr.utils.save_load import load_model
    from tools import program

    config = {
        "Global": {"epoch_num": 3, "save_model_dir": out, "save_epoch_step": 1, "checkpoints": resume}
        | {"log_smooth_window": 5, "print_batch_step": 100, "eval_batch_step": [0, 2], "distributed": False},
        "Architecture": {"model_type": "cls", "algorithm": "CLS"},
        "Loss": {"name": "ClsLoss"},
        "profiler_options": None,
    }
    model = nn.Sequential(*Detector().backbone, nn.Flatten(), nn.Linear(4, 2))
    cosine = paddle.optimizer.lr.CosineAnnealingDecay(learning_rate, 6)
    scheduler = paddle.optimizer.lr.LinearWarmup(cosine, 2, 0.0, learning_rate)
    optimizer = paddle.optimizer.Adam(scheduler, parameters=model.parameters())
    best = load_model(config, model, optimizer, "cls")
    batches = Batches([paddle.to_tensor(one), paddle.to_tensor([0, 1])] for one in images(2))
    scores = iter([0.5, 0.75, 0.25])
    metric = MagicMock(main_indicator="acc", get_metric=lambda: {"acc": next(scores)})

    def loss(scores, batch):
        return {"loss": nn.functional.cross_entropy(scores, batch[1])}

    rates = noting_rates(optimizer)
    program.train(
        *(config, batches, batches, paddle.CPUPlace(), model, loss, optimizer, scheduler),
        *(MagicMock(), metric, best, logging.getLogger("ocr"), len(batches)),
    )
    return model, rates


def main(jobs):
    """Each job leaves OUT.json with the rate of each step, and OUT.npz with the last weights."""
    sys.meta_path.insert(0, StandIns())
    # PaddleOCR imports its own folders as if they were at the top.
    sys.path += find_spec("paddleocr").submodule_search_locations
    for job in json.loads(Path(jobs).read_text()):
        with paddle.utils.unique_name.guard():
            paddle.seed(0)
            model, rates = globals()[job.pop("library")](**job)
        Path(f"{job['out']}.json").write_text(json.dumps(rates))
        np.savez(job["out"], **{key: value.numpy() for key, value in model.state_dict().items()})


if __name__ == "__main__":
    main(sys.argv[1])
