"""Tensors and values find their partners across wrappers, formats and frameworks."""

import numpy as np
import pytest
import torch
from torch import nn

import explorer
from tests.analysis.diff.comparing import compare, statuses
from tests.convert.layer_cases import CASES, models
from tests.support import Small, save_run, train, two_groups


@pytest.fixture(params=["module.", "_orig_mod.", "model.net."])
def prefix(request):
    return request.param


@pytest.fixture
def wrapped(prefix):
    weights = Small().half().state_dict()
    return compare({"state_dict": {prefix + key: value.double() for key, value in weights.items()}}, weights)


def test_wrappers_nesting_and_dtypes_make_no_difference(wrapped, ckpt):
    assert wrapped.same
    assert "No differences" in ckpt("diff", "a.pt", "b.pt").out


def test_a_prefix_is_why_b_would_not_load(wrapped, prefix):
    assert prefix in wrapped.would_not_load[0]


def test_the_nesting_and_the_prefix_are_each_said_to_be_lined_up(wrapped):
    assert len(wrapped.aligned) == 2


def test_each_tensor_keeps_its_own_path(wrapped, prefix):
    assert wrapped.tensors[0]["a"] == f"state_dict/{prefix}backbone.0.weight"
    assert wrapped.tensors[0]["b"] == "backbone.0.weight"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_a_file_and_its_conversion_are_the_same_both_ways(case):
    torch.save(models(case)[0].state_dict(), "a.pth")
    explorer.export("a.pth", "b.pdparams")
    assert explorer.diff("a.pth", "b.pdparams").same
    assert explorer.diff("b.pdparams", "a.pth").same


@pytest.fixture(params=["torch first", "paddle first"])
def across_frameworks(request):
    """A run against its conversion, in which one buffer has been changed."""
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    explorer.export(save_run("a.pth", model, optimizer), "b.pdparams")
    optimizer.state[model.head.weight]["exp_avg"] += 1
    save_run("a.pth", model, optimizer)
    files = ["a.pth", "b.pdparams"] if request.param == "torch first" else ["b.pdparams", "a.pth"]
    return explorer.diff(*files)


def test_across_frameworks_only_the_changed_buffer_differs(across_frameworks):
    (entry,) = [entry for entry in across_frameworks.tensors if entry["status"] != "same"]
    assert entry["status"] == "changed"
    assert "optimizer/state/6/exp_avg" in (entry["a"], entry["b"])


def test_a_whole_checkpoint_is_the_same_as_its_flat_export():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    explorer.export(save_run("a.pth", model, optimizer, epoch=1), "b.safetensors")
    assert statuses(explorer.diff("a.pth", "b.safetensors")) == {}


@pytest.fixture
def regrouped():
    """An optimizer against itself, with its groups merged, its ids reversed, and two values set."""
    model = Small()
    optimizer = torch.optim.Adam(two_groups(model), 0.1)
    train(model, optimizer)
    save_run("a.pth", model, optimizer, epoch=1, args={"name": "x"})
    explorer.edit("a.pth", "b.pth", merge="1,0", set={"epoch": 2, "lr": 0.01})
    saved = torch.load("b.pth")
    state = saved["optimizer"]
    state["state"] = {900 - key: value for key, value in state["state"].items()}
    state["param_groups"][0]["params"] = [900 - key for key in state["param_groups"][0]["params"]]
    torch.save(saved, "b.pth")
    return explorer.diff("a.pth", "b.pth")


def test_optimizer_state_is_matched_by_parameter(regrouped):
    assert statuses(regrouped) == {}


def test_a_changed_value_alone_is_a_difference(regrouped):
    assert not regrouped.same


def test_changed_values_show_old_and_new(regrouped):
    values = {value["a"]: (value["old"], value["new"]) for value in regrouped["values"]}
    assert values["epoch"] == (1, 2)
    assert values["optimizer/param_groups/0/lr"] == (0.1, 0.01)


def test_other_groups_are_why_b_would_not_load(regrouped):
    assert "2 groups of 6, 2 parameters in A, but 1 group of 8 in B" in regrouped.would_not_load[0]


@pytest.fixture
def rearranged():
    a = {
        "fc.weight": torch.randn(3, 4),
        "old.weight": torch.randn(5),
        "sq.weight": torch.randn(3, 3),
        "gone": torch.randn(5),
    }
    b = {"fc.weight": a["fc.weight"].T, "new.weight": a["old.weight"], "sq.weight": a["sq.weight"].T}
    return compare(a, b)


def test_each_tensor_gets_its_status(rearranged):
    assert statuses(rearranged) == {
        "fc.weight": "reshaped",
        "old.weight": "removed",
        "sq.weight": "changed",
        "gone": "removed",
        "new.weight": "added",
    }


def test_transposes_are_noticed(rearranged):
    assert [entry["equal_after_transpose"] for entry in rearranged.tensors] == [
        True,
        False,
        True,
        False,
        False,
    ]


def test_renames_are_noticed(rearranged):
    assert [entry["renamed"] for entry in rearranged.tensors] == [
        None,
        "new.weight",
        None,
        None,
        "old.weight",
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda value: np.full(500, value),
        lambda value: np.float64(value),
        lambda value: (torch.eye(2) * value).to_sparse(),
        lambda value: torch.quantize_per_tensor(torch.full((3,), value), 0.1, 0, torch.qint8),
        lambda value: torch.quantize_per_tensor(torch.zeros(3), value, 0, torch.qint8),
        lambda value: [torch.ones(1)] * int(value),
        lambda value: torch.ones(1) if value == 1 else "text",
        lambda value: {value},
    ],
)
def test_no_kind_of_value_hides_a_difference(make):
    weights = Small().state_dict()
    assert compare({"model": weights, "x": make(1.0)}, {"model": weights, "x": make(1.0)}).same
    assert not compare({"model": weights, "x": make(1.0)}, {"model": weights, "x": make(2.0)}).same


def test_two_subtrees_of_one_file_are_compared():
    raw = nn.Linear(2, 2).state_dict()
    torch.save({"model": raw, "ema": {**raw, "bias": raw["bias"] + 1}}, "in.pt")
    found = explorer.diff("in.pt", "in.pt", pick_a="model", pick_b="ema")
    assert [(entry["a"], entry["b"], entry["status"]) for entry in found.tensors] == [
        ("model/weight", "ema/weight", "same"),
        ("model/bias", "ema/bias", "changed"),
    ]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ({0: torch.zeros(2), "0": torch.ones(2)}, {0: torch.ones(2), "0": torch.ones(2)}),
        (
            {"a/b": torch.zeros(2), "a": {"b": torch.ones(2)}},
            {"a/b": torch.ones(2), "a": {"b": torch.ones(2)}},
        ),
    ],
)
def test_paths_spelled_alike_hide_no_change(a, b):
    found = compare(a, b)
    assert not found.same
    assert [entry["status"] for entry in found.tensors].count("changed") == 1
