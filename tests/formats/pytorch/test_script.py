"""TorchScript archives."""

import numpy as np
import paddle
import pytest
import torch
from torch import nn

import explorer
from tests.formats.makers import (
    Mixed,
    assert_usable,
    side_data,
    unread,
)
from tests.support import (
    assert_same,
    raw_bytes,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def test_torchscripts_attributes_and_extra_files_are_side_data():
    torch.jit.trace(nn.Linear(2, 2), torch.ones(2)).save("in.pt", _extra_files={"config.txt": "a"})
    assert {"the TorchScript attributes", "extra/config.txt"} < set(side_data("in.pt"))
    assert unread("in.pt") == {}


@pytest.fixture(params=["script", "trace"])
def scripted(request):
    model = Mixed().eval()
    compiled = (
        torch.jit.script(model) if request.param == "script" else torch.jit.trace(model, torch.arange(4))
    )
    compiled.save("script.pt")
    return model


def test_torchscript_gives_its_state_dict(scripted):
    assert_usable("script.pt", scripted.state_dict())
    assert_same(dict(torch.load("out.pt")), dict(torch.jit.load("script.pt").state_dict()))


def test_an_export_says_that_it_leaves_the_program_out(scripted):
    assert "TorchScript program" in explorer.export("script.pt", "net.pdparams").plan.warnings[0]


def test_torchscripts_layer_classes_settle_a_conversion(scripted):
    explorer.export("script.pt", "net.pdparams")
    assert np.array_equal(paddle.load("net.pdparams")["out.weight"], scripted.out.weight.detach().t())


def test_a_frozen_program_shows_its_constants():
    layer = nn.Linear(3, 2).eval()
    torch.jit.freeze(torch.jit.script(layer)).save("frozen.pt")
    found = {tensor.numpy().tobytes() for _, tensor in explorer.open("frozen.pt").tensors}
    assert found == set(map(raw_bytes, layer.parameters()))
