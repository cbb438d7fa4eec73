"""Folders of diffusers, transformers and SpeechBrain, written without those libraries."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from tests.support import Small, train, two_groups


def write_json(path, fields):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(fields))


def read_json(path):
    return json.loads(Path(path).read_text())


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def layers(value=1.0, dtype=torch.float32):
    return {f"layer{number}.weight": torch.full((8, 8), value + number, dtype=dtype) for number in range(3)}


def language_model(folder, **config):
    folder = Path(folder)
    write_json(folder / "config.json", {"model_type": "llama", "dtype": "float32", **config})
    write_json(folder / "generation_config.json", {"eos_token_id": 2})
    write_json(folder / "tokenizer.json", {"version": "1.0"})
    (folder / "merges.txt").write_text("a b\n")
    save_file(layers(), folder / "model.safetensors", {"format": "pt"})
    return folder


def diffusion_model(folder, *variants):
    """A variant's weights start at its length, so the plain ones at 0."""
    folder = Path(folder)
    write_json(folder / "config.json", {"_class_name": "UNet2DModel"})
    for variant in variants or [""]:
        name = ".".join(filter(None, ["diffusion_pytorch_model", variant, "safetensors"]))
        save_file(layers(float(len(variant))), folder / name, {"format": "pt"})
    return folder


def pipeline(folder, *variants):
    folder = Path(folder)
    index = {
        "_class_name": "StableDiffusionPipeline",
        "requires_safety_checker": False,
        "safety_checker": [None, None],
        "scheduler": ["diffusers", "DDIMScheduler"],
        "text_encoder": ["transformers", "CLIPTextModel"],
        "tokenizer": ["transformers", "CLIPTokenizer"],
        "unet": ["diffusers", "UNet2DModel"],
    }
    write_json(folder / "model_index.json", index)
    write_json(folder / "scheduler/scheduler_config.json", {"_class_name": "DDIMScheduler"})
    write_json(folder / "tokenizer/vocab.json", {"a": 0})
    write_json(folder / "text_encoder/config.json", {"model_type": "clip_text_model", "dtype": "float32"})
    torch.save(layers(7.0), folder / "text_encoder/pytorch_model.bin")
    diffusion_model(folder / "unet", *variants)
    return folder


def scheduled_run():
    model = Small()
    optimizer = torch.optim.AdamW(two_groups(model), 0.1)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step))
    train(model, optimizer, 1, scheduler)
    return model, optimizer, scheduler


def speechbrain(folder, scheduler=None):
    folder, model = Path(folder), Small()
    folder.mkdir(parents=True)
    optimizer = torch.optim.Adam(two_groups(model), 0.1)
    train(model, optimizer)
    torch.save(model.state_dict(), folder / "model.ckpt")
    torch.save(optimizer.state_dict(), folder / "optimizer.ckpt")
    if scheduler:
        torch.save(scheduler, folder / "lr_annealing.ckpt")
    (folder / "CKPT.yaml").write_text(
        "# yamllint disable\nWER: 12.5\nend-of-epoch: true\nunixtime: 1700000000.5\n"
    )
    (folder / "brain.ckpt").write_text("avg_train_loss: 0.0\noptimizer_step: 2\nstep: 0\n")
    (folder / "counter.ckpt").write_text("1")
    (folder / "dataloader-TRAIN.ckpt").write_text("None")
    return folder
