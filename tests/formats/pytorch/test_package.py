"""The archives of torch.package."""

import pytest
import torch
from torch import nn

import explorer
from tests.formats.makers import (
    save_package,
    side_data,
)
from tests.support import (
    assert_same,
)


def test_clean_weights_of_a_package_load_strictly():
    save_package("in.pt", model := nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)))
    explorer.export("in.pt", "out.pt", weights_only=True)
    assert_same(dict(torch.load("out.pt")), dict(model.state_dict()))


def test_a_packages_pickles_share_storages():
    save_package("in.pt")
    checkpoint = explorer.open("in.pt")
    weight = checkpoint["net/model.pkl/_modules/0/_parameters/weight"]
    assert checkpoint["net/extra/first"].storage is weight.storage


def test_a_packages_text_is_side_data():
    save_package("in.pt")
    assert side_data("in.pt") == ["config/notes.txt", ".data/extern_modules"]


@pytest.fixture
def traced_model():
    save_package("in.pt", model := torch.fx.symbolic_trace(nn.Sequential(nn.Linear(2, 3))))
    return model


def test_a_traced_model_in_a_package_gives_weights(traced_model):
    explorer.export("in.pt", "weights.pt", weights_only=True)
    assert_same(dict(torch.load("weights.pt")), dict(traced_model.state_dict()))


def test_a_traced_model_in_a_package_is_not_written_whole(traced_model):
    with pytest.raises(explorer.Refused, match=r"only its torch\.package can build"):
        explorer.export("in.pt", "out.pt")
