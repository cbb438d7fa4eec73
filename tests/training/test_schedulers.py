"""Edited rates must hold for real torch, under every scheduler."""

import pytest
import torch
from torch.optim import lr_scheduler as schedule
from torch.optim.swa_utils import SWALR

import explorer
from explorer.training.forecast import forecast
from explorer.training.optimizers import optimizers
from explorer.training.schedulers import schedulers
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
    scheduler.step(*[1.0] * isinstance(scheduler, schedule.ReduceLROnPlateau))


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


@pytest.mark.parametrize("factor", [0.3, 10])
@pytest.mark.parametrize("group", [0, 1])
@pytest.mark.parametrize("name", SCHEDULERS)
def test_one_group_resumes_at_exactly_k_times_and_the_other_is_unchanged(name, group, factor):
    before = resumed_rates(save_after(5, ALL[name]), ALL[name])
    report = explorer.edit("in.pth", "out.pth", lr_mult={group: factor * before[group][0] / before[0][0]})
    after = resumed_rates("out.pth", ALL[name])
    assert after[group] == times(factor, before[group])
    assert after[1 - group] == before[1 - group]
    assert [verdict.holds for verdict in report.plan.edited.verdicts] == ["yes"]


@pytest.mark.parametrize("name", ALL)
def test_base_lr_moves_every_group_exactly_even_with_a_shared_floor(name):
    before = resumed_rates(save_after(5, ALL[name]), ALL[name])
    explorer.edit("in.pth", "out.pth", base_lr=before[0][0] * 0.3)
    assert resumed_rates("out.pth", ALL[name]) == [times(0.3, rates) for rates in before]


@pytest.mark.parametrize("name", WITH_FLOOR)
def test_one_group_under_a_shared_floor_is_called_approximate(name, ckpt):
    before = resumed_rates(save_after(5, ALL[name]), ALL[name])
    assert (
        "Approximately. All groups share the scheduler's eta_min"
        in ckpt("edit", "in.pth", "-o", "out.pth", "--lr-mult", "1=5").out
    )
    assert resumed_rates("out.pth", ALL[name])[0] == before[0]


@pytest.mark.parametrize(
    "name", [name for name in SCHEDULERS if name not in ("OneCycle", "Cyclic", "Plateau")]
)
def test_a_split_group_follows_the_schedule_at_its_multiplier(name):
    def one_group(model):
        return model.parameters()

    (before,) = resumed_rates(save_after(5, ALL[name], groups=one_group), ALL[name], groups=one_group)
    explorer.edit("in.pth", "out.pth", lr_mult={"head.*": 10})
    assert resumed_rates("out.pth", ALL[name]) == [before, times(10, before)]


@pytest.mark.parametrize("name", ALL)
def test_forecast_is_what_torch_does_or_absent(name):
    real = resumed_rates(save_after(5, ALL[name]), ALL[name])
    with explorer.open("in.pth") as checkpoint:
        ours = [forecast(schedulers(checkpoint), group, 20) for group in optimizers(checkpoint)[0].groups]
    undetermined = name in ("Multiplicative", "Lambda", "Plateau", "SWA")
    assert ours == ([None, None] if undetermined else [times(1, rates) for rates in real])


def test_at_lr_zero_a_multiplier_is_explained_and_initial_lr_rescales(ckpt):
    def warm_up(optimizer):
        return schedule.LambdaLR(optimizer, lambda step: min(1, step / 10))

    before = resumed_rates(save_after(0, warm_up), warm_up)
    assert explorer.info("in.pth")["optimizers"][0]["groups"][1]["lr_mult"] is None
    assert "base lr is 0" in ckpt("edit", "in.pth", "-o", "out.pth", "--lr-mult", "1=5", status=2).err
    ckpt("edit", "in.pth", "-o", "out.pth", "--set", "1:initial_lr=0.5")
    assert resumed_rates("out.pth", warm_up) == [before[0], times(2.5, before[1])]


def test_a_frozen_group_can_be_thawed():
    make = ALL["WarmRestarts"]
    before = resumed_rates(save_after(5, make), make)
    explorer.edit("in.pth", "frozen.pth", lr_mult={1: 0})
    assert not any(resumed_rates("frozen.pth", make)[1])
    explorer.edit("frozen.pth", "thawed.pth", lr_mult={1: 2})
    assert resumed_rates("thawed.pth", make)[1] == times(1, before[1])


def test_a_rate_held_in_a_tensor_stays_a_tensor():
    def groups(model):
        return two_groups(model, lr=torch.tensor(0.25, dtype=torch.float64))

    before = resumed_rates(save_after(5, ALL["Lambda"], groups=groups), ALL["Lambda"], groups=groups)
    explorer.edit("in.pth", "out.pth", lr_mult={1: 5})
    assert isinstance(torch.load("out.pth")["optimizer"]["param_groups"][1]["lr"], torch.Tensor)
    assert resumed_rates("out.pth", ALL["Lambda"], groups=groups)[1] == times(2, before[1])


@pytest.mark.parametrize(
    ("name", "setting", "as_if"),
    [
        ("MultiStep", "milestones=3,7,12", lambda o: schedule.MultiStepLR(o, [3, 7, 12], 0.5)),
        ("Step", "scheduler/step_size=6", None),
        ("OneCycle", "total_steps=80", lambda o: schedule.OneCycleLR(o, [0.5, 1.0], total_steps=80)),
        ("WarmRestarts", "T_0=9", lambda o: schedule.CosineAnnealingWarmRestarts(o, 9, 2)),
    ],
)
def test_scheduler_settings_take_effect_as_if_the_script_had_them(name, setting, as_if, ckpt):
    as_if = as_if or (lambda o: schedule.StepLR(o, 6, 0.5))
    expected = resumed_rates(save_after(3, as_if), as_if)
    ckpt("edit", save_after(3, ALL[name]), "-o", "out.pth", "--set", setting)
    assert resumed_rates("out.pth", ALL[name])[0][1:] == times(1, expected[0][1:])
    assert type(torch.load("out.pth")["scheduler"].get("milestones")) is type(
        torch.load("in.pth")["scheduler"].get("milestones")
    )


def test_cycled_momentum_is_not_saved_as_if_it_would_hold(ckpt):
    error = ckpt(
        "edit", save_after(5, ALL["OneCycle"]), "-o", "out.pth", "--set", "momentum=0.5", status=2
    ).err
    assert "cycle_momentum = False" in error


def test_a_scheduler_saved_as_an_object_is_edited_with_both_copies_of_its_optimizer(ckpt):
    model = Small()
    optimizer = torch.optim.SGD(two_groups(model), 0.1, momentum=0.9)
    scheduler = schedule.CosineAnnealingWarmRestarts(optimizer, 5)
    train(model, optimizer)
    torch.save(
        {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "scheduler": scheduler}, "in.pth"
    )
    assert "Will it hold? Yes" in ckpt("edit", "in.pth", "-o", "out.pth", "--lr-mult", "1=5").out
    saved = torch.load("out.pth", weights_only=False)
    for groups in (saved["optimizer"]["param_groups"], saved["scheduler"].optimizer.param_groups):
        assert [group["lr"] for group in groups] == saved["scheduler"].base_lrs == [0.1, 0.5]
    assert "own copy" in ckpt("edit", "in.pth", "-o", "no.pth", "--split", "*.bias", status=2).err


def test_scheduler_settings_go_by_the_names_and_spellings_that_scripts_use(ckpt):
    model = Small()
    optimizer = torch.optim.SGD(two_groups(model), 0.1)
    save_run("a.pth", model, optimizer, schedule.ReduceLROnPlateau(optimizer))
    ckpt("edit", "a.pth", "-o", "out.pth", "--set", "min_lr=1e-5")
    assert torch.load("out.pth")["scheduler"]["min_lrs"] == [1e-5, 1e-5]
    save_run("b.pth", model, optimizer, schedule.MultiStepLR(optimizer, [2, 4]))
    assert "[6, 7]" in ckpt("edit", "b.pth", "-o", "b2.pth", "--set", "milestones=6,7").out
