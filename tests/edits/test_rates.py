"""Edited rates must hold for real torch, under every scheduler."""

import pytest
import torch
from torch import optim
from torch.optim import lr_scheduler as schedule

import explorer
from tests.support import Small, save_run, train, two_groups
from tests.training.runs import saved
from tests.training.schedules import ALL, SCHEDULERS, WITH_FLOOR, resumed_rates, save_after, times, warm_up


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


@pytest.mark.parametrize("name", ["Linear", "OneCycle", "WarmRestarts", "Sequential", "Lambda"])
def test_base_lr_asks_before_it_raises_a_peak_that_may_lie_ahead(name):
    with pytest.raises(explorer.ChoiceNeeded, match=r"--peak-lr 1 or --lr-now 1"):
        explorer.edit(save_after(5, ALL[name]), "out.pth", base_lr=1)


@pytest.mark.parametrize("name", ["Step", "MultiStep", "Cosine", "Polynomial", "Plateau"])
def test_base_lr_is_the_present_rate_once_the_peak_is_past(name):
    explorer.edit(save_after(5, ALL[name]), "out.pth", base_lr=1)
    assert resumed_rates("out.pth", ALL[name])[0][0] == 1


@pytest.mark.parametrize("name", WITH_FLOOR)
def test_one_group_under_a_shared_floor_is_called_approximate(name, ckpt):
    said = ckpt("edit", save_after(5, ALL[name]), "-o", "out.pth", "--lr-mult", "1=5").out
    assert "Approximately. All groups share the scheduler's eta_min" in said


@pytest.mark.parametrize("name", WITH_FLOOR)
def test_one_group_under_a_shared_floor_leaves_the_other_unchanged(name):
    before = resumed_rates(save_after(5, ALL[name]), ALL[name])
    explorer.edit("in.pth", "out.pth", lr_mult={1: 5})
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


@pytest.mark.parametrize("edit", ["--lr-mult 1=5", "--set 1:initial_lr=0.5"])
def test_at_lr_zero_a_group_is_rescaled_by_its_start(edit, ckpt):
    before = resumed_rates(save_after(0, warm_up), warm_up)
    ckpt("edit", "in.pth", "-o", "out.pth", *edit.split())
    assert resumed_rates("out.pth", warm_up) == [before[0], times(2.5, before[1])]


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


def test_a_group_at_a_multiplier_of_zero_stays_frozen():
    explorer.edit(save_after(5, ALL["WarmRestarts"]), "frozen.pth", lr_mult={1: 0})
    assert not any(resumed_rates("frozen.pth", ALL["WarmRestarts"])[1])


def test_a_frozen_group_can_be_thawed():
    make = ALL["WarmRestarts"]
    before = resumed_rates(save_after(5, make), make)
    explorer.edit("in.pth", "frozen.pth", lr_mult={1: 0})
    explorer.edit("frozen.pth", "thawed.pth", lr_mult={1: 2})
    assert resumed_rates("thawed.pth", make)[1] == times(1, before[1])


def test_a_rate_held_in_a_tensor_stays_a_tensor():
    def groups(model):
        return two_groups(model, lr=torch.tensor(0.25, dtype=torch.float64))

    before = resumed_rates(save_after(5, ALL["Lambda"], groups=groups), ALL["Lambda"], groups=groups)
    explorer.edit("in.pth", "out.pth", lr_mult={1: 5})
    assert isinstance(torch.load("out.pth")["optimizer"]["param_groups"][1]["lr"], torch.Tensor)
    assert resumed_rates("out.pth", ALL["Lambda"], groups=groups)[1] == times(2, before[1])


@pytest.mark.parametrize("name", WITH_FLOOR)
def test_a_multiplier_above_a_floor_gives_the_run_that_had_it_from_the_start(name):
    def configured(model):
        return two_groups(model, lr=0.5)

    expected = resumed_rates(save_after(5, ALL[name], groups=configured), ALL[name])
    explorer.edit(save_after(5, ALL[name]), "out.pth", lr_mult={1: 5})
    assert resumed_rates("out.pth", ALL[name]) == [times(1, rates) for rates in expected]


@pytest.fixture
def scheduler_as_object():
    """The scheduler brings its own copy of the optimizer along."""
    model = Small()
    optimizer = torch.optim.SGD(two_groups(model), 0.1, momentum=0.9)
    scheduler = schedule.CosineAnnealingWarmRestarts(optimizer, 5)
    train(model, optimizer)
    return saved({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "scheduler": scheduler})


def test_a_scheduler_saved_as_an_object_is_edited_with_both_copies_of_its_optimizer(
    scheduler_as_object, ckpt
):
    assert "Will it hold? Yes" in ckpt("edit", scheduler_as_object, "-o", "out.pth", "--lr-mult", "1=5").out
    out = torch.load("out.pth", weights_only=False)
    for groups in (out["optimizer"]["param_groups"], out["scheduler"].optimizer.param_groups):
        assert [group["lr"] for group in groups] == out["scheduler"].base_lrs == [0.1, 0.5]


def test_an_optimizer_with_a_copy_in_its_scheduler_cannot_be_regrouped(scheduler_as_object, ckpt):
    assert "own copy" in ckpt("edit", scheduler_as_object, "-o", "no.pth", "--split", "*.bias", status=2).err


def test_added_initial_lr_lets_a_scheduler_start_midway():
    model = Small()
    optimizer = optim.SGD(model.parameters(), 0.1)
    explorer.edit(save_run("in.pth", model, optimizer), "out.pth", add_initial_lr=True)
    optimizer.load_state_dict(torch.load("out.pth")["optimizer"])
    assert optim.lr_scheduler.StepLR(optimizer, 3, last_epoch=4).base_lrs == [0.1]


def test_rprop_rate_is_refused_with_code_that_works():
    model = Small()
    optimizer = optim.Rprop(model.parameters(), 0.01)
    train(model, optimizer, 1)
    with pytest.raises(explorer.WouldNotHold) as refusal:
        explorer.edit(save_run("in.pth", model, optimizer), "out.pth", base_lr=0.1)
    exec(refusal.value.code, {"optimizer": optimizer})
    assert optimizer.state[model.head.bias]["step_size"].tolist() == pytest.approx([0.1] * 3)
