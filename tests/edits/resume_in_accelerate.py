"""Each rank trains, saves, and resumes an edited copy: with accelerate, and with the Trainer.

It writes the rates of the run that went on, and of the resumed one, to rates-RANK.json.
"""

import json
import os
from pathlib import Path

import torch
import transformers
from accelerate import Accelerator
from accelerate.utils import ProjectConfiguration

import explorer

# By the run's folder: how the script gives each of its schedulers to accelerate.
RUNS = {"two": ["prepared", "prepared and registered"], "one": ["registered"]}


class Epochs:
    def state_dict(self):
        return {"epoch": 1}

    def load_state_dict(self, state):
        pass


def accelerate_rates(run, resume=None):
    accelerator = Accelerator(
        cpu=True, project_config=ProjectConfiguration(run, automatic_checkpoint_naming=True)
    )
    accelerator.scaler = torch.amp.GradScaler("cpu")
    runs = []
    for number, given in enumerate(RUNS[run]):
        model = torch.nn.Linear(2, 2 + number)
        optimizer = torch.optim.AdamW([{"params": model.weight}, {"params": model.bias}], 0.1 * (number + 1))
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 40)
        model, optimizer = accelerator.prepare(model, optimizer)
        scheduler = accelerator.prepare(scheduler) if "prepared" in given else scheduler
        if "registered" in given:
            accelerator.register_for_checkpointing(scheduler)
        runs.append((model, optimizer, scheduler))
    accelerator.register_for_checkpointing(Epochs())

    def steps(count):
        for _ in range(count):
            yield [[group["lr"] for group in optimizer.param_groups] for _, optimizer, _ in runs]
            for model, optimizer, scheduler in runs:
                accelerator.backward(model(torch.ones(1, 2)).sum())
                optimizer.step()
                scheduler.step()

    if resume:
        accelerator.load_state(resume)
    else:
        list(steps(3))
        accelerator.save_state()
    return list(steps(5))


def trainer_rates(output, resume=None):
    found = []

    class Record(transformers.TrainerCallback):
        def on_step_begin(self, *args, optimizer, **kwargs):
            found.append([group["lr"] for group in optimizer.param_groups])

    config = transformers.GPT2Config(vocab_size=9, n_embd=4, n_layer=1, n_head=1, n_positions=5)
    arguments = transformers.TrainingArguments(
        output, max_steps=8, save_steps=3, warmup_steps=4, learning_rate=0.01, report_to=[], use_cpu=True
    )
    data = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 16
    model = transformers.GPT2LMHeadModel(config)
    transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Record]).train(resume)
    return found


def edit():
    verdicts = []
    for source, out, options in (
        ("two/checkpoints/checkpoint_0", "first", {"optimizer": "optimizer.bin", "peak_lr": 0.2}),
        ("first", "edited two", {"optimizer": "optimizer_1.bin", "lr_mult": {1: 3}}),
        ("one/checkpoints/checkpoint_0", "edited one", {"peak_lr": 0.05}),
        ("trained/checkpoint-3", "checkpoint-3", {"peak_lr": 0.05}),
    ):
        verdicts += [verdict.holds for verdict in explorer.edit(source, out, **options).plan.edited.verdicts]
    Path("verdicts.json").write_text(json.dumps(verdicts))


if __name__ == "__main__":
    before = {run: accelerate_rates(run) for run in RUNS} | {"trainer": trainer_rates("trained")[3:]}
    everyone = Accelerator(cpu=True)
    everyone.wait_for_everyone()
    if everyone.is_main_process:
        edit()
    everyone.wait_for_everyone()
    after = {run: accelerate_rates(run, f"edited {run}") for run in RUNS}
    after["trainer"] = trainer_rates("resumed", "checkpoint-3")
    Path(f"rates-{os.environ['RANK']}.json").write_text(json.dumps([before, after]))
