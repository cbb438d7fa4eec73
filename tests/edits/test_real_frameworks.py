"""Edits resumed by the real training frameworks. `make test-frameworks` installs them and runs these."""

import argparse
import copy
import importlib.util
import sys

import pytest
import torch

import explorer
from tests.support import Small, train, two_groups

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]


def assert_head_runs_at(factor, before, after):
    for old, new in zip(before, after, strict=True):
        assert new[0] == old[0]
        assert new[-1] == pytest.approx(old[-1] * factor, rel=1e-9)


def mmengine_run(paramwise):
    from mmengine import optim

    model = Small()
    config = {
        "optimizer": {"type": "SGD", "lr": 0.1, "momentum": 0.9, "weight_decay": 0.01},
        "paramwise_cfg": paramwise,
    }
    wrapper = optim.DefaultOptimWrapperConstructor(
        {"type": "OptimWrapper", "optimizer": config["optimizer"]}, paramwise
    )(model)
    schedulers = [
        optim.LinearLR(wrapper, 0.1, end=8),
        optim.CosineAnnealingLR(wrapper, 9, begin=8),
        optim.LinearMomentum(wrapper, 0.5, end=9),
    ]
    return model, wrapper, schedulers


def mmengine_rates(path, paramwise):
    model, wrapper, schedulers = mmengine_run(paramwise)
    saved = torch.load(path, weights_only=False)
    wrapper.load_state_dict(saved["optimizer"])
    for scheduler, state in zip(schedulers, saved["param_schedulers"], strict=True):
        scheduler.load_state_dict(state)
    rates, buffers = (
        [],
        [wrapper.optimizer.state[parameter]["momentum_buffer"] for parameter in model.parameters()],
    )
    for _ in range(20):
        rates.append([group["lr"] for group in wrapper.param_groups if isinstance(group["params"], list)])
        wrapper.optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    return rates, buffers


@pytest.mark.parametrize("paramwise", [None, {"custom_keys": {"backbone.2": {"decay_mult": 0.5}}}])
def test_mmengine_resumes_from_the_generated_paramwise_cfg(paramwise):
    model, wrapper, schedulers = mmengine_run(paramwise)
    for _ in range(5):
        train(model, wrapper.optimizer, 1)
        for scheduler in schedulers:
            scheduler.step()
    states = [scheduler.state_dict() for scheduler in schedulers]
    torch.save(
        {
            "meta": {},
            "state_dict": model.state_dict(),
            "message_hub": {},
            "optimizer": wrapper.state_dict(),
            "param_schedulers": states,
        },
        "in.pth",
    )
    scope = {}
    exec(explorer.edit("in.pth", "out.pth", lr_mult={"head.*": 3}, one_group_each=True).plan.code, scope)
    (before, old_buffers), (after, new_buffers) = (
        mmengine_rates("in.pth", paramwise),
        mmengine_rates("out.pth", scope["paramwise_cfg"]),
    )
    assert_head_runs_at(3, before, after)
    assert all(map(torch.equal, old_buffers, new_buffers))
    built = mmengine_run(scope["paramwise_cfg"])[1].optimizer.param_groups
    saved = torch.load("out.pth", weights_only=False)["optimizer"]["param_groups"]
    assert [(g["initial_lr"], g["weight_decay"]) for g in built] == [
        pytest.approx((g["initial_lr"], g["weight_decay"])) for g in saved
    ]


@pytest.mark.parametrize(
    ("arguments", "holds"), [({"sched": "cosine", "layer_decay": None}, "yes"), ({}, "depends")]
)
def test_timm_resumes_at_the_multiplier_through_warm_up_and_floor(arguments, holds, monkeypatch):
    # timm's schedulers need only torch, but its package imports torchvision, which has no CPU build to match.
    monkeypatch.setitem(
        sys.modules, "timm", importlib.util.module_from_spec(importlib.util.find_spec("timm"))
    )
    from timm.scheduler import CosineLRScheduler

    def rates(path):
        model = Small()
        optimizer = torch.optim.SGD(two_groups(model), 0.1, 0.9)
        if path:
            optimizer.load_state_dict(torch.load(path, weights_only=False)["optimizer"])
        scheduler, found = CosineLRScheduler(optimizer, 20, lr_min=0.01, warmup_t=8, warmup_lr_init=0.001), []
        for epoch in range(5, 25) if path else range(6):
            scheduler.step(epoch)
            found.append([group["lr"] for group in optimizer.param_groups])
        root = {
            "epoch": 4,
            "arch": "small",
            "state_dict": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "version": 2,
        }
        return found, root | {"args": argparse.Namespace(**arguments)}

    torch.save(rates(None)[1], "in.pth.tar")
    report = explorer.edit("in.pth.tar", "out.pth.tar", lr_mult={1: 3})
    assert [verdict.holds for verdict in report.plan.edited.verdicts] == [holds]
    assert_head_runs_at(3, rates("in.pth.tar")[0], rates("out.pth.tar")[0])


def test_transformers_trainer_resumes_an_edited_folder():
    import transformers

    def rates(output, resume=None):
        found = []

        class Record(transformers.TrainerCallback):
            def on_step_begin(self, *args, optimizer, **kwargs):
                found.append([group["lr"] for group in optimizer.param_groups])

        model = transformers.GPT2LMHeadModel(
            transformers.GPT2Config(vocab_size=9, n_embd=4, n_layer=2, n_head=1, n_positions=5)
        )
        arguments = transformers.TrainingArguments(
            output,
            max_steps=25,
            save_steps=5,
            warmup_steps=8,
            lr_scheduler_type="cosine",
            report_to=[],
            use_cpu=True,
        )
        data = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 8
        transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Record]).train(
            resume_from_checkpoint=resume
        )
        return found

    before = rates("run")[5:]
    explorer.edit("run/checkpoint-5", "edited", lr_mult={1: 3})
    assert_head_runs_at(3, before, rates("resumed", "edited"))


def test_accelerate_resumes_an_edited_folder():
    from accelerate import Accelerator

    def rates(resume=None):
        accelerator, model = Accelerator(cpu=True), Small()
        optimizer = torch.optim.AdamW(two_groups(model), 0.1)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step))
        model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)
        if resume:
            accelerator.load_state(resume)
        else:
            train(model, optimizer, 3, scheduler)
            accelerator.save_state("saved")
        found = []
        for _ in range(5):
            found.append([group["lr"] for group in optimizer.param_groups])
            train(model, optimizer, 1, scheduler)
        return found

    before = rates()
    assert explorer.check("saved").summary == "No errors."
    explorer.edit("saved", "edited", lr_mult={1: 3})
    assert_head_runs_at(3, before, rates("edited"))


def test_lightning_resumes_with_the_edited_rate_and_counters():
    import lightning

    seen = []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Small()

        def training_step(self, batch):
            seen.append(
                (
                    self.current_epoch,
                    self.global_step,
                    [group["lr"] for group in self.optimizers().param_groups],
                )
            )
            return self.net(batch).sum()

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(two_groups(self.net), 0.1)
            return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.9**epoch)]

    def fit(epochs, resume=None):
        seen.clear()
        trainer = lightning.Trainer(
            max_epochs=epochs, logger=False, enable_checkpointing=False, enable_progress_bar=False
        )
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(4, 4), batch_size=4), ckpt_path=resume)
        return trainer, copy.deepcopy(seen)

    fit(5)[0].save_checkpoint("in.ckpt")
    explorer.edit("in.ckpt", "out.ckpt", lr_mult={"net.head.*": 3}, set={"epoch": 2, "global_step": 100})
    before, after = fit(25, "in.ckpt")[1], fit(22, "out.ckpt")[1]
    assert (before[0][:2], after[0][:2]) == ((5, 5), (2, 100))
    assert_head_runs_at(3, [row[2] for row in before], [row[2] for row in after])
