"""An edited schedule goes on as a run that had the new setting from its start."""

from collections import Counter
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.optim import lr_scheduler as schedule

import explorer
from tests.training.schedules import ALL, resumed_rates, save_after, times


def sequence(optimizer, _milestones=(8,), T_max=9, T_0=3, total_iters=8):
    stages = [
        schedule.LinearLR(optimizer, 0.1, total_iters=total_iters),
        schedule.CosineAnnealingLR(optimizer, T_max, 0.001),
        schedule.CosineAnnealingWarmRestarts(optimizer, T_0),
    ]
    return schedule.SequentialLR(optimizer, stages[: len(_milestones) + 1], list(_milestones))


def chain(optimizer, T_max=30, total_iters=8):
    warming = schedule.LinearLR(optimizer, 0.1, total_iters=total_iters)
    return schedule.ChainedScheduler([warming, schedule.CosineAnnealingLR(optimizer, T_max, 0.001)])


COUNTS, SHARES = st.integers(1, 30), st.sampled_from([0.1, 0.25, 0.5, 0.9])


FLOORS = st.sampled_from([0.0, 0.001, 0.02])


LENGTHS = st.integers(45, 90)


# Each scheduler, and the settings that it may be built with.
CONFIGURABLE = {
    "Step": (schedule.StepLR, {"step_size": COUNTS, "gamma": SHARES}),
    "MultiStep": (schedule.MultiStepLR, {"milestones": st.lists(COUNTS, min_size=1), "gamma": SHARES}),
    "Exponential": (schedule.ExponentialLR, {"gamma": SHARES}),
    "Constant": (schedule.ConstantLR, {"factor": SHARES, "total_iters": COUNTS}),
    "Linear": (schedule.LinearLR, {"start_factor": SHARES, "end_factor": SHARES, "total_iters": COUNTS}),
    "Polynomial": (schedule.PolynomialLR, {"total_iters": COUNTS, "power": st.sampled_from([0.9, 2.0])}),
    "Cosine": (schedule.CosineAnnealingLR, {"T_max": COUNTS, "eta_min": FLOORS}),
    "Restarts": (
        schedule.CosineAnnealingWarmRestarts,
        {"T_0": COUNTS, "T_mult": st.integers(1, 3), "eta_min": FLOORS},
    ),
    "OneCycle": (partial(schedule.OneCycleLR, max_lr=[0.5, 1.0]), {"total_steps": LENGTHS}),
    "ThreePhase": (partial(schedule.OneCycleLR, max_lr=0.5, three_phase=True), {"total_steps": LENGTHS}),
    "Cyclic": (
        partial(schedule.CyclicLR, base_lr=0.01, max_lr=0.5, step_size_up=4),
        {"gamma": SHARES, "mode": st.sampled_from(["triangular", "triangular2", "exp_range"])},
    ),
    "Sequential": (
        sequence,
        {
            "_milestones": st.lists(COUNTS, min_size=2, max_size=2, unique=True).map(sorted),
            "T_max": COUNTS,
            "T_0": COUNTS,
            "total_iters": COUNTS,
        },
    ),
    "Chained": (chain, {"T_max": LENGTHS, "total_iters": COUNTS}),
}


@pytest.mark.parametrize("name", CONFIGURABLE)
@settings(max_examples=12)
@given(data=st.data())
def test_an_edited_schedule_gives_the_rates_of_a_run_configured_that_way(name, data):
    kind, choices = CONFIGURABLE[name]
    old, new = (data.draw(st.fixed_dictionaries(choices)) for _ in range(2))
    steps = data.draw(st.integers(0, 20))
    expected = resumed_rates(save_after(steps, partial(kind, **new)), partial(kind, **new))
    report = explorer.edit(save_after(steps, partial(kind, **old)), "out.pth", set=new, force=True)
    assert resumed_rates("out.pth", partial(kind, **old)) == [
        pytest.approx(rates, rel=1e-7, abs=1e-12) for rates in expected
    ]
    assert {verdict.holds for verdict in report.plan.edited.verdicts} <= {"yes"}


@pytest.mark.parametrize("name", ["Step", "Cosine", "WarmRestarts", "OneCycleLinear", "Sequential"])
@pytest.mark.parametrize("step", [2, 9, 17])
def test_moving_the_schedulers_position_moves_the_rate_with_it(name, step):
    expected = resumed_rates(save_after(step, ALL[name]), ALL[name])
    explorer.edit(save_after(10, ALL[name]), "out.pth", set={"scheduler/last_epoch": step})
    assert resumed_rates("out.pth", ALL[name]) == [times(1, rates) for rates in expected]


def test_milestones_stay_a_counter():
    explorer.edit(save_after(3, ALL["MultiStep"]), "out.pth", set={"milestones": "3,7,12"})
    assert torch.load("out.pth")["scheduler"]["milestones"] == Counter([3, 7, 12])


def test_milestones_are_shown_as_the_list_that_scripts_use(ckpt):
    path = save_after(0, partial(schedule.MultiStepLR, milestones=[2, 4]))
    assert "[6, 7]" in ckpt("edit", path, "-o", "out.pth", "--set", "milestones=6,7").out


def test_a_rate_given_with_a_new_schedule_is_the_rate_now():
    explorer.edit(save_after(5, ALL["Cosine"]), "out.pth", lr_now=0.003, set={"T_max": 60})
    assert resumed_rates("out.pth", ALL["Cosine"])[0][0] == pytest.approx(0.003)


def test_a_plateaus_floors_go_by_the_min_lr_that_scripts_use(ckpt):
    ckpt("edit", save_after(0, schedule.ReduceLROnPlateau), "-o", "out.pth", "--set", "min_lr=1e-5")
    assert torch.load("out.pth")["scheduler"]["min_lrs"] == [1e-5, 1e-5]
