"""Whole models that were pickled."""

import pytest
import torch
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import explorer
from tests.formats.makers import (
    Call,
    Mixed,
    export_warnings,
    load_whole,
)
from tests.support import (
    Small,
    assert_same,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def _load_type(name):
    return {"set": set}[name]


def test_clean_weights_of_a_wrapped_model_saved_as_dill_does():
    layer = nn.Linear(2, 2)
    layer.register_buffer("cache", torch.ones(2), persistent=False)
    model = nn.Sequential(checkpoint_wrapper(layer))
    keys = list(model.state_dict())
    maker = type("Maker", (Call,), {"__call__": None})(_load_type, "set")
    layer._non_persistent_buffers_set = Call(maker, ["cache"])
    torch.save(model, "a.pt")
    assert not export_warnings("a.pt", "b.pt", weights_only=True)
    assert list(load_whole("b.pt")) == keys == list(load_whole("a.pt").state_dict())


@pytest.mark.parametrize("warning", ["hooks of 0 were not run", "1.weight"], ids=["hooks", "lazy layer"])
def test_what_a_pickled_model_cannot_give_is_warned_of(warning):
    torch.save(nn.Sequential(nn.utils.spectral_norm(nn.Linear(2, 2)), nn.LazyLinear(2)), "a.pt")
    assert warning in export_warnings("a.pt", "b.pt", weights_only=True)


def test_the_weights_of_a_frozen_program_come_with_a_warning():
    torch.jit.freeze(torch.jit.script(nn.Linear(2, 2).eval())).save("frozen.pt")
    assert "program's constants" in export_warnings("frozen.pt", "b.pt", weights_only=True)


def tied_model():
    model = Mixed()
    model.again, model.loose = model.small, torch.ones(2)
    model.register_buffer("unsaved", torch.ones(1), persistent=False)
    model.register_module("absent", None)
    model.others = nn.ModuleDict({"rnn": nn.LSTM(2, 2), "list": nn.ParameterList([torch.ones(2)])})
    return nn.DataParallel(model)


@pytest.mark.parametrize(
    "make", [tied_model, lambda: torch.fx.symbolic_trace(nn.Sequential(nn.Linear(2, 3)))]
)
@pytest.mark.parametrize("how", [{}, {"_use_new_zipfile_serialization": False, "pickle_protocol": 1}])
def test_clean_weights_of_a_pickled_model_equal_its_state_dict(make, how):
    model = make()
    torch.save(model, "model.pt", **how)
    explorer.export("model.pt", "out.pt", weights_only=True, strip_prefix=False)
    assert_same(dict(torch.load("out.pt")), dict(model.state_dict()))


def quantized_model():
    return torch.ao.quantization.quantize_dynamic(Small(), {nn.Linear})


def test_the_state_dict_of_a_quantized_model_keeps_its_weights():
    model, other = quantized_model(), quantized_model()
    torch.save(model.state_dict(), "weights.pt")
    explorer.export("weights.pt", "out.pt", weights_only=True)
    other.load_state_dict(torch.load("out.pt"))
    assert torch.equal(other.head.weight(), model.head.weight())


def test_clean_weights_of_a_pickled_quantized_model_are_refused():
    torch.save(quantized_model(), "model.pt")
    with pytest.raises(explorer.Refused, match="only their own code"):
        explorer.export("model.pt", "bad.pt", weights_only=True)
