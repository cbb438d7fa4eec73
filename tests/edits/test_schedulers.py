"""Edited rates must hold for real torch, under every scheduler."""

from collections import Counter
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.optim import lr_scheduler as schedule
from torch.optim.swa_utils import SWALR

import explorer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.schedulers.discovery import schedulers
from explorer.training.schedulers.forecast import forecast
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


def warm_up(optimizer):
    return schedule.LambdaLR(optimizer, lambda step: min(1, step / 10))


@pytest.mark.parametrize("edit", ["--lr-mult 1=5", "--set 1:initial_lr=0.5"])
def test_at_lr_zero_a_group_is_rescaled_by_its_start(edit, ckpt):
    before = resumed_rates(save_after(0, warm_up), warm_up)
    ckpt("edit", "in.pth", "-o", "out.pth", *edit.split())
    assert resumed_rates("out.pth", warm_up) == [before[0], times(2.5, before[1])]
    assert explorer.info("out.pth")["optimizers"][0]["groups"][1]["lr_mult"] == 5


@pytest.mark.parametrize("option", ["--lr-now", "--base-lr"])
def test_at_lr_zero_there_is_no_present_rate_to_scale(option, ckpt):
    assert "--peak-lr" in ckpt("edit", save_after(0, warm_up), "-o", "out.pth", option, "1", status=2).err


@pytest.mark.parametrize("steps", [0, 5])
@pytest.mark.parametrize("name", [name for name in ALL if name != "Plateau"])
def test_peak_lr_scales_the_schedule_to_the_rate_that_the_script_gave(name, steps):
    gave = 0.5 if "Cycl" in name else 0.1
    before = resumed_rates(save_after(steps, ALL[name]), ALL[name])
    explorer.edit("in.pth", "out.pth", peak_lr=3 * gave)
    assert resumed_rates("out.pth", ALL[name]) == [times(3, rates) for rates in before]


def test_peak_lr_is_refused_where_the_file_has_lost_the_peak():
    with pytest.raises(explorer.Refused, match="--lr-now"):
        explorer.edit(save_after(5, ALL["Plateau"]), "out.pth", peak_lr=1)


@pytest.mark.parametrize("name", ["Linear", "OneCycle", "WarmRestarts", "Sequential", "Lambda"])
def test_base_lr_asks_before_it_raises_a_peak_that_may_lie_ahead(name):
    with pytest.raises(explorer.ChoiceNeeded, match=r"--peak-lr 1 or --lr-now 1"):
        explorer.edit(save_after(5, ALL[name]), "out.pth", base_lr=1)


@pytest.mark.parametrize("name", ["Step", "MultiStep", "Cosine", "Polynomial", "Plateau"])
def test_base_lr_is_the_present_rate_once_the_peak_is_past(name):
    explorer.edit(save_after(5, ALL[name]), "out.pth", base_lr=1)
    assert resumed_rates("out.pth", ALL[name])[0][0] == 1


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


def test_a_rate_given_with_a_new_schedule_is_the_rate_now():
    explorer.edit(save_after(5, ALL["Cosine"]), "out.pth", lr_now=0.003, set={"T_max": 60})
    assert resumed_rates("out.pth", ALL["Cosine"])[0][0] == pytest.approx(0.003)


@pytest.mark.parametrize("name", WITH_FLOOR)
def test_a_multiplier_above_a_floor_gives_the_run_that_had_it_from_the_start(name):
    def configured(model):
        return two_groups(model, lr=0.5)

    expected = resumed_rates(save_after(5, ALL[name], groups=configured), ALL[name])
    explorer.edit(save_after(5, ALL[name]), "out.pth", lr_mult={1: 5})
    assert resumed_rates("out.pth", ALL[name]) == [times(1, rates) for rates in expected]


@pytest.mark.parametrize("name", [name for name in ALL if name not in ("SWA", "Plateau")])
@pytest.mark.parametrize("multipliers", [{0: 0.1}, {0: 0}, {1: 7}, {0: 0.5, 1: 0.5}, {0: 3, 1: 0.1}])
def test_multipliers_read_back_after_a_resume_and_setting_them_again_changes_nothing(name, multipliers):
    explorer.edit(save_after(5, ALL[name]), "out.pth", lr_mult=multipliers)
    model, optimizer, scheduler = start(ALL[name])
    saved = torch.load("out.pth")
    optimizer.load_state_dict(saved["optimizer"])
    scheduler.load_state_dict(saved["scheduler"])
    train(model, optimizer, 4, scheduler)
    for path in ("out.pth", save_run("later.pth", model, optimizer, scheduler)):
        groups = explorer.info(path)["optimizers"][0]["groups"]
        assert {number: groups[number]["lr_mult"] for number in multipliers} == pytest.approx(multipliers)
        assert explorer.edit(path, "again.pth", lr_mult=multipliers, dry_run=True).plan.edited.changes == []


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
