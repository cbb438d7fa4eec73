"""BasicSR's runs, with their states and their models in two folders."""

from pathlib import Path

import pytest
import torch
from torch.optim.lr_scheduler import CosineAnnealingWarmRestarts

import explorer
from explorer.training.files.companions import with_companions
from tests.training.runs import parts


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_basicsr_halves_find_each_other_whatever_the_case_of_their_suffixes(case):
    model, optimizer, _ = parts()
    weights, state = Path("models/net_g_5" + case(".pth")), Path("training_states/5" + case(".state"))
    for path, saved in ((weights, {"params": model}), (state, {"optimizers": [optimizer]})):
        path.parent.mkdir()
        torch.save(saved, path)
    assert explorer.info(state)["optimizers"][0]["groups"][1]["params"] == ["head.weight", "head.bias"]
    assert list(with_companions(explorer.open(weights)).parts) == [weights.name, state.name]


@pytest.fixture
def basicsr_state():
    runs = [parts(scheduler=lambda optimizer: CosineAnnealingWarmRestarts(optimizer, 5)) for _ in range(2)]
    for folder in ("models", "training_states"):
        Path(folder).mkdir()
    torch.save({"params": runs[0][0]}, "models/net_g_500.pth")
    torch.save({"params": {"other.weight": torch.ones(2)}}, "models/net_g_1500.pth")
    _, optimizers, schedulers = map(list, zip(*runs, strict=True))
    state = "training_states/500.state"
    torch.save({"epoch": 1, "iter": 500, "optimizers": optimizers, "schedulers": schedulers}, state)
    return state


def test_basicsr_schedulers_go_with_their_optimizers_by_position(basicsr_state):
    explorer.edit(basicsr_state, "out.state", optimizer="optimizers/1", lr_mult={"head.*": 2})
    assert [one["base_lrs"] for one in torch.load("out.state")["schedulers"]] == [[0.1, 0.1], [0.1, 0.2]]


def test_a_basicsr_state_is_named_from_the_models_of_its_step(basicsr_state):
    assert explorer.info(basicsr_state)["optimizers"][0]["groups"][1]["params"] == [
        "head.weight",
        "head.bias",
    ]


def test_a_broken_basicsr_model_is_reported_and_names_nothing(basicsr_state):
    Path("models/net_g_500.pth").write_bytes(b"broken")
    found = explorer.info(basicsr_state)
    assert found["optimizers"][0]["groups"][1]["params"] == [None, None]
    assert "net_g_500.pth" in found["unread"][0]["reason"]
