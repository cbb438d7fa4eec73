"""A small checkpoint in each layout that has several files, written by the library that owns the layout."""

import argparse
import json
import warnings
from pathlib import Path

import paddle
import torch
from safetensors.torch import save_file

from tests.support import Small, train


def _run():
    torch.manual_seed(0)
    model = Small()
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step))
    train(model, optimizer, 2, scheduler)
    return model.state_dict(), optimizer.state_dict(), scheduler.state_dict()


def _write_json(path, **fields):
    path.write_text(json.dumps(fields))


def _model(folder):
    save_file(_run()[0], folder / "model.safetensors", {"format": "pt", "note": "first"})
    _write_json(folder / "config.json", hidden_size=6, layers=[1, 2])
    (folder / "vocab.txt").write_text("a\nb\n")


def _shards(folder):
    weights, holders = list(_run()[0].items()), {}
    for number, part in enumerate((dict(weights[:5]), dict(weights[5:])), 1):
        name = f"model-{number:05}-of-00002.safetensors"
        save_file(part, folder / name, {"format": "pt"})
        holders |= dict.fromkeys(part, name)
    _write_json(folder / "model.safetensors.index.json", metadata={"total_size": 400}, weight_map=holders)
    _write_json(folder / "config.json", hidden_size=6)


def _trainer(folder):
    _model(folder)
    _, optimizer, scheduler = _run()
    torch.save(optimizer, folder / "optimizer.pt")
    torch.save(scheduler, folder / "scheduler.pt")
    torch.save({"cpu": torch.arange(64, dtype=torch.uint8)}, folder / "rng_state.pth")
    torch.save(argparse.Namespace(learning_rate=1e-3), folder / "training_args.bin")
    _write_json(folder / "trainer_state.json", global_step=2, log_history=[{"loss": 0.5}])


def _accelerate(folder):
    weights, optimizer, scheduler = _run()
    for name in ("model.safetensors", "model_1.safetensors"):
        save_file(weights, folder / name)
    for name in ("optimizer.bin", "optimizer_1.bin"):
        torch.save(optimizer, folder / name)
    torch.save(scheduler, folder / "scheduler.bin")
    torch.save({"step": 2, "seed": torch.arange(64, dtype=torch.uint8)}, folder / "random_states_0.pkl")
    torch.save({"shadow": torch.ones(9)}, folder / "custom_checkpoint_0.pkl")


def _adapter(folder):
    save_file({"q.lora_A.weight": torch.ones(2, 4)}, folder / "adapter_model.safetensors")
    _write_json(folder / "adapter_config.json", lora_alpha=8)
    (folder / "second").mkdir()
    save_file({"q.lora_A.weight": torch.ones(2, 4)}, folder / "second/adapter_model.safetensors")


def _distributed(folder):
    from torch.distributed import checkpoint

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        writer = checkpoint.FileSystemWriter(folder, single_file_per_rank=False)
        checkpoint.save(
            {"model": {"a.weight": torch.ones(8), "b.weight": torch.ones(8)}, "lr": 0.1},
            storage_writer=writer,
        )
    _write_json(folder / "config.json", hidden_size=6)


def _paddle(folder):
    with paddle.utils.unique_name.guard():
        model = paddle.nn.Linear(3, 4)
        scheduler = paddle.optimizer.lr.StepDecay(0.1, 5)
        optimizer = paddle.optimizer.Adam(scheduler, parameters=model.parameters())
        model(paddle.ones([1, 3])).sum().backward()
        optimizer.step()
        scheduler.step()
    paddle.save(scheduler.state_dict(), str(folder / "scheduler.pdparams"))
    paddle.save(model.state_dict(), str(folder / "model_state.pdparams"))
    paddle.save(optimizer.state_dict(), str(folder / "optimizer.pdopt"))
    _write_json(folder / "trainer_state.json", global_step=1)


def _inference(folder):
    paddle.jit.save(paddle.nn.Linear(3, 4), str(folder / "model"), [paddle.static.InputSpec([None, 3])])


LAYOUTS = {
    "model": _model,
    "shards": _shards,
    "trainer": _trainer,
    "accelerate": _accelerate,
    "adapter": _adapter,
    "distributed": _distributed,
    "paddle": _paddle,
    "inference": _inference,
}


def saved(layout, name="a"):
    folder = Path(name)
    folder.mkdir(parents=True)
    LAYOUTS[layout](folder)
    return folder
