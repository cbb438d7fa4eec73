"""A kind of layer is one row."""

import paddle
import pytest
import torch

import explorer
from explorer.convert.weights.kinds import LAYER_KINDS, LayerKind, kind_of_class, kind_typed_as
from tests.support import assert_same


@pytest.fixture
def converted_as_new_kind(monkeypatch):
    gate = LayerKind(
        "Gate",
        fits=lambda layer: layer.has("table"),
        rename={"mix": "_mix"},
        transpose=("table",),
        as_row=("shift",),
        drop=("calls",),
    )
    monkeypatch.setitem(LAYER_KINDS, "gate", gate)
    saved = {
        "g.mix": torch.randn(2),
        "g.table": torch.randn(2, 3),
        "g.shift": torch.randn(3),
        "g.calls": torch.tensor(7),
    }
    torch.save(saved, "in.pth")
    explorer.export("in.pth", "out.pdparams", layer={"g": "gate"})
    return saved


def test_a_new_row_converts_to_paddle(converted_as_new_kind):
    shapes = {key: list(value.shape) for key, value in paddle.load("out.pdparams").items()}
    assert shapes == {"g._mix": [2], "g.table": [3, 2], "g.shift": [1, 3]}


def test_a_new_row_converts_back(converted_as_new_kind):
    explorer.export("out.pdparams", "back.pth", layer={"g": "gate"})
    del converted_as_new_kind["g.calls"]
    assert_same(dict(torch.load("back.pth")), converted_as_new_kind)


@pytest.mark.parametrize(
    ("class_name", "kind"),
    [
        ("torch.nn.modules.linear.Linear", "linear"),
        ("ParametrizedLinear", "linear"),
        ("batch_norm2d", "batchnorm"),
        ("conv2d_transpose", "as-is"),
        ("Conv1D", "as-is"),
        ("MyLinearBlock", None),
        ("", None),
    ],
)
def test_a_class_gives_its_kind_in_either_frameworks_spelling(class_name, kind):
    assert kind_of_class(class_name) == kind


@pytest.mark.parametrize(("typed", "kind"), [(" Linear", "linear"), ("conv", "as-is"), ("dense", None)])
def test_a_kind_may_be_typed_in_any_case_or_by_a_synonym(typed, kind):
    assert kind_typed_as(typed) == kind
