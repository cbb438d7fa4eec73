"""A training run on disk."""

import argparse
import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from explorer import Progress
from tests.support import Small, train, two_groups


def basicsr_run(*steps):
    model = Small()
    optimizer = torch.optim.Adam(model.head.parameters(), 0.1)
    for folder in ("models", "training_states"):
        Path(folder).mkdir(exist_ok=True)
    for step in steps:
        train(model, optimizer)
        torch.save({"params": model.state_dict()}, f"models/net_g_{step}.pth")
        torch.save(
            {"iter": step, "psnr": step / 100, "optimizers": [optimizer.state_dict()], "schedulers": []},
            f"training_states/{step}.state",
        )
    return model


def _at_each_step(steps, processes=1, is_constant=False):
    torch.manual_seed(0)
    model = Small()
    optimizer = torch.optim.AdamW(two_groups(model, lr=0.2), 0.1)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: 1 if is_constant else 1 / (1 + step)
    )
    for step in range(1, max(steps) + 1):
        train(model, optimizer, 1, seed=step)
        for _ in range(processes):
            scheduler.step()
        if step in steps:
            yield step, model.state_dict(), optimizer.state_dict(), scheduler.state_dict()


def trainer_run(*steps, processes=1, is_constant=False, **arguments):
    """As the Hugging Face Trainer saves it, in run/. Returns the last checkpoint."""
    for step, weights, optimizer, scheduler in _at_each_step(steps, is_constant=is_constant):
        folder = Path(f"run/checkpoint-{step}")
        folder.mkdir(parents=True)
        save_file(weights, folder / "model.safetensors")
        torch.save(optimizer, folder / "optimizer.pt")
        torch.save(scheduler, folder / "scheduler.pt")
        saved = argparse.Namespace(distributed_state={"num_processes": processes}, **arguments)
        torch.save(saved, folder / "training_args.bin")
        for rank in range(processes):
            torch.save(
                {"cpu": rank}, folder / ("rng_state.pth" if processes == 1 else f"rng_state_{rank}.pth")
            )
        write_trainer_state(folder, step)
    return folder


def write_trainer_state(folder, step, log=None):
    log = log or [{"step": step, "total_flos": 1e9, "loss": 1 / step}]
    (folder / "trainer_state.json").write_text(json.dumps({"global_step": step, "log_history": log}))


def accelerate_run(*steps, processes=1):
    """As save_state saves it with automatic names, in run/. Returns the last checkpoint."""
    for number, (_, weights, optimizer, scheduler) in enumerate(_at_each_step(steps, processes)):
        folder = Path(f"run/checkpoints/checkpoint_{number}")
        folder.mkdir(parents=True)
        save_file(weights, folder / "model.safetensors")
        torch.save(optimizer, folder / "optimizer.bin")
        torch.save(scheduler, folder / "scheduler.bin")
        for rank in range(processes):
            torch.save({"step": 0}, folder / f"random_states_{rank}.pkl")
    return folder


def read_the_rest(run):
    while reading := run.next_reading():
        reading(Progress())
