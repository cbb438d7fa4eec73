"""Each of torch's schedulers, and the rates that it gives after a resume."""

import pytest
import torch
from torch.optim import lr_scheduler as schedule
from torch.optim.swa_utils import SWALR

from tests.support import Small, save_run, train, two_groups

SCHEDULERS = {
    "Step": lambda o: schedule.StepLR(o, 4, 0.5),
    "MultiStep": lambda o: schedule.MultiStepLR(o, [3, 9, 9, 15], 0.5),
    "Exponential": lambda o: schedule.ExponentialLR(o, 0.9),
    "Linear": lambda o: schedule.LinearLR(o, 0.1, total_iters=12),
    "Constant": lambda o: schedule.ConstantLR(o, 0.5, 10),
    "Polynomial": lambda o: schedule.PolynomialLR(o, 22, 2),
    "Multiplicative": lambda o: schedule.MultiplicativeLR(o, lambda step: 0.95),
    "Lambda": lambda o: schedule.LambdaLR(o, lambda step: 1 / (1 + step)),
    "Cosine": lambda o: schedule.CosineAnnealingLR(o, 12),
    "WarmRestarts": lambda o: schedule.CosineAnnealingWarmRestarts(o, 4, 2),
    "OneCycle": lambda o: schedule.OneCycleLR(o, [0.5, 1.0], total_steps=40),
    "OneCycleLinear": lambda o: schedule.OneCycleLR(
        o, 0.5, total_steps=40, anneal_strategy="linear", three_phase=True
    ),
    "Cyclic": lambda o: schedule.CyclicLR(o, [0.01, 0.02], [0.5, 1.0], 4, mode="triangular2"),
    "Plateau": lambda o: schedule.ReduceLROnPlateau(o, factor=0.5, patience=2, min_lr=[0.01, 0.02]),
    "SWA": lambda o: SWALR(o, 0.01, 12),
    "Chained": lambda o: schedule.ChainedScheduler(
        [schedule.LinearLR(o, 0.1, total_iters=8), schedule.ExponentialLR(o, 0.9)]
    ),
    "Sequential": lambda o: schedule.SequentialLR(
        o,
        [
            schedule.LinearLR(o, 0.1, total_iters=8),
            schedule.CosineAnnealingLR(o, 9),
            schedule.ConstantLR(o, 0.5, 4),
        ],
        [8, 16],
    ),
}


WITH_FLOOR = {
    "CosineFloor": lambda o: schedule.CosineAnnealingLR(o, 12, 0.01),
    "RestartsFloor": lambda o: schedule.CosineAnnealingWarmRestarts(o, 4, 2, 0.01),
}


ALL = SCHEDULERS | WITH_FLOOR


def step(optimizer, scheduler):
    optimizer.step()
    if isinstance(scheduler, schedule.ReduceLROnPlateau):
        scheduler.step(1.0)
    else:
        scheduler.step()


def start(make, groups=lambda model: two_groups(model, lr=0.2)):
    model = Small()
    optimizer = torch.optim.SGD(groups(model), lr=0.1, momentum=0.9)
    return model, optimizer, make(optimizer)


def save_after(steps, make, **how):
    model, optimizer, scheduler = start(make, **how)
    train(model, optimizer, 1)
    for _ in range(steps):
        step(optimizer, scheduler)
    return save_run("in.pth", model, optimizer, scheduler)


def resumed_rates(path, make, **how):
    """Each group's rates over 20 steps."""
    _, optimizer, scheduler = start(make, **how)
    saved = torch.load(path, weights_only=False)
    optimizer.load_state_dict(saved["optimizer"])
    scheduler.load_state_dict(saved["scheduler"])
    rates = []
    for _ in range(21):
        rates.append([float(group["lr"]) for group in optimizer.param_groups])
        step(optimizer, scheduler)
    return list(zip(*rates, strict=True))


def times(factor, rates):
    return pytest.approx([factor * rate for rate in rates], rel=1e-9, abs=1e-15)


def warm_up(optimizer):
    return schedule.LambdaLR(optimizer, lambda step: min(1, step / 10))
