"""The checkpoint to resume from."""

import math
import os
from pathlib import Path

import pytest
import torch

import explorer
from tests.analysis.runs import basicsr_run
from tests.support import Small, save_run


@pytest.fixture
def spoiled():
    model = basicsr_run(500, 9000, 10000)
    os.truncate("training_states/10000.state", 900)
    model.head.bias.data[0] = math.nan
    torch.save({"params": model.state_dict()}, "models/net_g_9000.pth")
    return explorer.history(".")


def test_auto_resume_takes_the_highest_state_though_it_is_cut(spoiled):
    assert spoiled.latest == "training_states/10000.state"


def test_the_latest_sound_checkpoint_is_found_behind_a_cut_one_and_a_nan(spoiled):
    assert spoiled.latest_sound == "training_states/500.state"


def test_each_unsound_checkpoint_says_what_is_wrong_with_it(spoiled):
    assert "NaN" in spoiled.checkpoints[1]["problem"]
    assert "cut short" in spoiled.checkpoints[2]["problem"]


def sound_epoch(growths, key="backbone.2.weight", start=None):
    Path("run").mkdir()
    torch.manual_seed(0)
    model = Small()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    weight = model.get_parameter(key).data
    if start is not None:
        weight.fill_(start)
    for epoch, growth in enumerate(growths, 1):
        weight *= growth
        save_run(f"run/epoch_{epoch}.pth", model, optimizer)
    return explorer.history("run").latest_sound


@pytest.mark.parametrize(
    ("growths", "epoch"),
    [
        ((1, 1.01, 1.01, 1e11, float("nan")), 3),
        ((1, 1.01, 1e3), 2),
        ((1, 1.01, 8, 8, 8), 2),
        ((1, 2, 2, 2), 4),
    ],
)
def test_the_checkpoint_to_resume_is_from_before_the_weights_blew_up(growths, epoch):
    assert sound_epoch(growths) == f"epoch_{epoch}.pth"


@pytest.mark.parametrize(("key", "growth"), [("head.weight", 1e5), ("head.bias", 1e8)])
def test_what_started_near_zero_may_grow(key, growth):
    assert sound_epoch((1, growth), key, start=1e-6) == "epoch_2.pth"
