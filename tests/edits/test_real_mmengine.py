"""Edits resumed by mmengine's own Runner."""

import os
import uuid
from unittest import mock

import pytest
import torch

import explorer
from tests.support import Small

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

EPOCHS, SAVED = 12, "run/epoch_5.pth"


def run(schedulers, epochs=EPOCHS, resume=None, lr=0.1, backbone=0.1, **more):
    """The backbone's and the head's rate, and the first beta, at each of two iterations an epoch."""
    from mmengine.model import BaseModel
    from mmengine.runner import Runner

    seen = {}

    class Model(BaseModel):
        def __init__(self):
            super().__init__()
            self.net = Small()

        def forward(self, x, mode="loss"):
            first, *_, last = runner.optim_wrapper.optimizer.param_groups
            seen[runner.iter] = [first["lr"], last["lr"], last["betas"][0]]
            return {"loss": self.net(x).square().mean()}

    runner = Runner(
        Model(),
        "resumed" if resume else "run",
        torch.utils.data.DataLoader([{"x": torch.randn(4)} for _ in range(4)], batch_size=2),
        train_cfg={"by_epoch": True, "max_epochs": epochs},
        optim_wrapper={
            "optimizer": {"type": "AdamW", "lr": lr},
            "paramwise_cfg": {"custom_keys": {"backbone": {"lr_mult": backbone}}},
        },
        param_scheduler=[dict(one) for one in schedulers],
        log_level="ERROR",
        resume=bool(resume),
        load_from=resume,
        experiment_name=uuid.uuid4().hex,
        **more,
    )
    with (
        mock.patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"),
        mock.patch("mmengine.runner.runner.collect_env", dict),
    ):
        runner.train()
    return [value for step, values in seen.items() if step >= 10 for value in values]


WARM_UP = {"type": "LinearLR", "start_factor": 0.1, "by_epoch": False, "end": 5}
COSINE = {"type": "CosineAnnealingLR", "T_max": 12, "eta_min": 1e-3, "end": 12}


@pytest.mark.parametrize(
    ("kind", "old", "new", "typed"),
    [
        ("MultiStepLR", {"milestones": [3], "end": 4}, {"milestones": [2, 8]}, "milestones"),
        ("StepLR", {"step_size": 2}, {"step_size": 3}, "step_size"),
        ("CosineAnnealingLR", {"T_max": 5, "end": 5}, {"T_max": 12}, "T_max"),
        ("CosineAnnealingLR", {"begin": 2, "end": 6}, {"begin": 2, "end": 12}, "end"),
        ("CosineAnnealingLR", {"eta_min_ratio": 0.1, "end": 12}, {"eta_min": 0.004, "end": 12}, "eta_min"),
        (
            "PolyLR",
            {"power": 0.9, "eta_min": 1e-3, "end": 6},
            {"power": 0.9, "eta_min": 1e-3, "end": 12},
            "end",
        ),
        ("ConstantLR", {"factor": 0.5, "end": 3}, {"factor": 0.5, "end": 9}, "end"),
        (
            "OneCycleLR",
            {"eta_max": 0.5, "total_steps": 7},
            {"eta_max": 0.5, "total_steps": 12},
            "total_steps",
        ),
        ("OneCycleLR", {"eta_max": 0.5, "total_steps": 12}, {"eta_max": 0.2, "total_steps": 12}, "eta_max"),
        (
            "CosineRestartLR",
            {"periods": [2, 4], "restart_weights": [1, 0.5], "eta_min": 0},
            {"periods": [4, 8], "restart_weights": [1, 0.5], "eta_min": 0},
            "periods",
        ),
        ("CosineAnnealingMomentum", {"T_max": 6, "eta_min": 0.5}, {"T_max": 12, "eta_min": 0.5}, "T_max"),
    ],
)
def test_an_edited_schedule_resumes_as_a_run_configured_that_way(kind, old, new, typed):
    warm_up = [] if kind == "OneCycleLR" else [WARM_UP]
    configured = [*warm_up, {"type": kind, **new}]
    expected = run(configured)
    run([*warm_up, {"type": kind, **old}], epochs=6)
    report = explorer.edit(SAVED, "edited.pth", set={f"param_schedulers/{len(warm_up)}/{typed}": new[typed]})
    assert run(configured, resume="edited.pth") == pytest.approx(expected, rel=1e-6)
    assert [verdict.holds for verdict in report.plan.edited.verdicts] == ["yes"]


def test_a_multiplier_resumes_as_configured():
    expected = run([WARM_UP, COSINE], backbone=0.3)
    run([WARM_UP, COSINE], epochs=5)
    explorer.edit(SAVED, "edited.pth", lr_mult={"net.backbone": 0.3})
    assert run([WARM_UP, COSINE], resume="edited.pth") == pytest.approx(expected, rel=1e-6)


def test_a_multiplier_reads_back_from_the_resumed_runs_checkpoint():
    run([WARM_UP, COSINE], epochs=5)
    explorer.edit(SAVED, "edited.pth", lr_mult={"net.backbone": 0.3})
    run([WARM_UP, COSINE], resume="edited.pth")
    groups = explorer.info("resumed/epoch_9.pth")["optimizers"][0]["groups"]
    assert [group["lr_mult"] for group in groups] == [0.3] * 6 + [1] * 2


def test_the_peak_is_the_lr_of_the_config():
    schedulers = [WARM_UP, {"type": "MultiStepLR", "milestones": [3, 8]}]
    expected = run(schedulers, lr=0.02)
    run(schedulers)
    explorer.edit(SAVED, "edited.pth", peak_lr=0.02)
    assert run(schedulers, resume="edited.pth") == pytest.approx(expected)


def test_a_new_beta_outlasts_a_momentum_scheduler():
    schedulers = [{"type": "LinearMomentum", "start_factor": 0.5, "end": 3}]
    run(schedulers, epochs=5)
    explorer.edit(SAVED, "edited.pth", set={"betas": (0.7, 0.999)})
    assert set(run(schedulers, resume="edited.pth")[2::3]) == {0.7}


def test_the_raw_weights_of_an_ema_run_are_those_that_the_optimizer_trains():
    run([WARM_UP], epochs=5, custom_hooks=[{"type": "EMAHook"}])
    raw = torch.load(SAVED, weights_only=False)["ema_state_dict"]["module.net.head.bias"]
    layer = explorer.info(SAVED, layers=True)["optimizers"][0]["layers"][-1]
    assert layer["weight_norm"] == pytest.approx(raw.norm().item())
