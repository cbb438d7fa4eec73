"""Optimizer state that could not take a step."""

import math

import pytest
import torch

from tests.analysis.health.checking import adam_run, findings
from tests.support import Small, train


@pytest.mark.parametrize("extra_buffer", [False, True])
def test_state_that_does_not_fit_its_weight_is_an_error(extra_buffer):
    run = adam_run()
    run["model"] = Small(classes=10).state_dict() | ({"scale": torch.ones(9)} if extra_buffer else {})
    assert sorted(finding["message"].split(" has")[0] for finding in findings(run)) == [
        "The state of head.bias",
        "The state of head.weight",
    ]


def test_an_optimizer_that_also_trains_something_outside_the_model_is_healthy():
    model, outside = Small(), torch.nn.Linear(9, 9)
    optimizer = torch.optim.Adam([*model.parameters(), *outside.parameters()])
    train(torch.nn.Sequential(model, outside), optimizer)
    assert findings({"model": model.state_dict(), "optimizer": optimizer.state_dict()}) == []


def test_one_buffer_of_another_shape_is_an_error():
    run = adam_run()
    run["optimizer"]["state"][7]["exp_avg_sq"] = torch.ones(9)
    assert [finding["path"] for finding in findings(run)] == ["optimizer/state/7/exp_avg_sq"]


def test_a_rate_of_nan_is_an_error():
    run = adam_run()
    run["optimizer"]["param_groups"][0]["lr"] = math.nan
    assert [finding["message"] for finding in findings(run)] == ["The lr of group 0 is nan."]
