"""A comparison in one sentence."""

import copy
import math
from typing import get_args

import pytest
import torch

import explorer
from explorer.analysis.diff.alignment.checkpoints import align
from explorer.analysis.diff.comparison import Status
from explorer.analysis.diff.labels import STATUS_LABELS
from explorer.analysis.diff.summary import summary
from tests.analysis.diff.comparing import compare
from tests.support import Small


@pytest.fixture
def fine_tuned():
    before, after = Small(classes=1000), Small(classes=10)
    after.backbone = copy.deepcopy(before.backbone)
    after(torch.randn(4, 4))
    return compare(before.state_dict(), after.state_dict())


def test_the_summary_says_what_training_did(fine_tuned):
    assert fine_tuned.summary == "backbone identical; head reshaped 1000 -> 10; 3 BatchNorm statistics moved."


def test_a_new_shape_is_why_b_would_not_load(fine_tuned):
    assert "head.weight [1000, 5] → [10, 5]" in fine_tuned.would_not_load[0]


def test_a_modules_buffers_are_added_up_apart_from_its_parameters(fine_tuned):
    changes = {(module["path"], module["role"]): module["rel_l2"] for module in fine_tuned.modules}
    assert changes["backbone.1", "parameter"] == 0
    assert changes["backbone.1", "buffer"] > 0


def test_the_summary_tells_a_reshaped_layer_from_the_rest_of_its_module(ckpt):
    ones = torch.ones(4, 4)
    torch.save({"net.fc.weight": torch.ones(10, 4), "net.mid.weight": ones, "other.weight": ones}, "a.pth")
    torch.save(
        {"net.fc.weight": torch.ones(5, 4), "net.mid.weight": 2.4 * ones, "other.weight": ones}, "b.pth"
    )
    assert ckpt("diff", "a.pth", "b.pth", "--json", status=1).json["summary"] == (
        "net.fc reshaped 10 -> 5; the rest of net changed by 140%; other identical."
    )


WEIGHT, BIAS = torch.arange(6.0).reshape(2, 3), torch.ones(2)


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"fc.weight": WEIGHT * 1.01, "fc.bias": BIAS * 1.01}, "fc changed by 1%; stem identical."),
        ({"fc.weight": WEIGHT * math.nan, "fc.bias": BIAS * 2}, "fc changed (NaN or Inf); stem identical."),
        ({"fc.weight": WEIGHT, "fc.bias": BIAS * 2}, "fc has 1 of 2 changed by 19%; stem identical."),
        ({"fc.weight": WEIGHT * 2}, "fc has 1 of 2 changed, 1 of 2 removed; stem identical."),
        ({"fc.weight": WEIGHT.T, "fc.bias": BIAS}, "fc transposed; the rest of fc, stem identical."),
        (
            {"fc.weight": torch.ones(4, 5), "fc.bias": torch.ones(4)},
            "fc reshaped 2×3 -> 4×5; stem identical.",
        ),
        ({"head.weight": WEIGHT, "head.bias": BIAS}, "fc renamed; stem identical."),
        ({}, "fc removed; stem identical."),
    ],
)
def test_each_fate_of_a_module_has_its_clause(changed, expected):
    kept = {"stem.weight": torch.ones(7, 7)}
    found = compare({"fc.weight": WEIGHT, "fc.bias": BIAS, **kept}, {**changed, **kept})
    assert found.summary == expected


def test_many_different_changes_are_said_of_the_model_as_a_whole():
    a = {f"layer{number}.weight": torch.ones(2, 2) for number in range(10)}
    b = {key: value * (1 + number) for number, (key, value) in enumerate(a.items())}
    assert compare(a, b).summary == "layer0 identical; the model has 9 of 10 changed by 534%."


def test_a_face_chooses_its_arrow():
    torch.save({"model": {"fc.weight": torch.ones(3, 2)}, "epoch": 1}, "a.pt")
    torch.save({"model": {"fc.weight": torch.ones(4, 2)}, "epoch": 2}, "b.pt")
    with explorer.open("a.pt") as a, explorer.open("b.pt") as b:
        assert summary(align(a, b), "→") == "fc reshaped 3 → 4; epoch 1 → 2."


def test_every_status_has_a_label():
    assert set(STATUS_LABELS) == set(get_args(Status))
