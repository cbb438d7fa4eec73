import copy
import math
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import explorer
from tests.convert.test_weights import CASES, models
from tests.support import CORPUS, Small, needs_corpus, save_run, train, two_groups


def compare(a, b, **how):
    torch.save(a, "a.pt")
    torch.save(b, "b.pt")
    return explorer.diff("a.pt", "b.pt", **how)


def statuses(found):
    return {
        entry["a"] or entry["b"]: entry["status"] for entry in found["tensors"] if entry["status"] != "same"
    }


@needs_corpus
def test_the_flood_models_differ_in_exactly_two_of_forty(ckpt):
    found = ckpt(
        "diff", CORPUS / "flood/model_epoch015.pt", CORPUS / "flood/model_epoch025.pt", "--json", status=1
    ).json
    assert (len(found["tensors"]), list(statuses(found).values())) == (40, ["changed"] * 2)


def test_the_summary_says_what_training_did():
    before, after = Small(classes=1000), Small(classes=10)
    after.backbone = copy.deepcopy(before.backbone)
    after(torch.randn(4, 4))
    found = compare(before.state_dict(), after.state_dict())
    assert found.summary == "backbone identical; head reshaped 1000 -> 10; 3 BatchNorm statistics moved."
    assert "head.weight [1000, 5] → [10, 5]" in found.would_not_load[0]
    rolled = {(module["path"], module["role"]): module["rel_l2"] for module in found.modules}
    assert rolled["backbone.1", "parameter"] == 0 < rolled["backbone.1", "buffer"]


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "model.net."])
def test_wrappers_nesting_and_dtypes_are_lined_up_and_said(prefix, ckpt):
    weights = Small().half().state_dict()
    found = compare({"state_dict": {prefix + key: value.double() for key, value in weights.items()}}, weights)
    assert found.same
    assert prefix in found.would_not_load[0]
    assert len(found.aligned) == 2
    assert found.tensors[0]["a"] == f"state_dict/{prefix}backbone.0.weight"
    assert found.tensors[0]["b"] == "backbone.0.weight"
    assert "No differences" in ckpt("diff", "a.pt", "b.pt").out


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_a_file_and_its_conversion_are_the_same_both_ways(case):
    torch.save(models(case)[0].state_dict(), "a.pth")
    explorer.export("a.pth", "b.pdparams")
    assert explorer.diff("a.pth", "b.pdparams").same
    assert explorer.diff("b.pdparams", "a.pth").same


def test_a_whole_checkpoint_is_the_same_as_its_flat_export():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    explorer.export(save_run("a.pth", model, optimizer, epoch=1), "b.safetensors")
    assert statuses(explorer.diff("a.pth", "b.safetensors")) == {}


def test_optimizer_state_is_matched_by_parameter_and_values_show_old_and_new():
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
    found = explorer.diff("a.pth", "b.pth")
    assert statuses(found) == {}
    assert not found.same
    values = {value["a"]: (value["old"], value["new"]) for value in found["values"]}
    assert values["epoch"] == (1, 2)
    assert values["optimizer/param_groups/0/lr"] == (0.1, 0.01)
    assert "2 groups of 6, 2 parameters in A, but 1 group of 8 in B" in found.would_not_load[0]


def test_renames_and_transposes_are_noticed():
    a = {
        "fc.weight": torch.randn(3, 4),
        "old.weight": torch.randn(5),
        "sq.weight": torch.randn(3, 3),
        "gone": torch.randn(5),
    }
    found = compare(
        a, {"fc.weight": a["fc.weight"].T, "new.weight": a["old.weight"], "sq.weight": a["sq.weight"].T}
    )
    assert statuses(found) == {
        "fc.weight": "reshaped",
        "old.weight": "removed",
        "sq.weight": "changed",
        "gone": "removed",
        "new.weight": "added",
    }
    assert [(entry["equal_after_transpose"], entry["renamed"]) for entry in found.tensors] == [
        (True, None),
        (False, "new.weight"),
        (True, None),
        (False, None),
        (False, "old.weight"),
    ]


def test_nan_matches_nan_and_a_tolerance_is_obeyed(ckpt):
    a = torch.tensor([1, 100, math.nan, math.inf])
    assert compare({"w": a, "loss": math.nan}, {"w": a.clone(), "loss": math.nan}).same
    b = a + torch.tensor([0.01, 1, 0, 0])
    assert [compare(a, b, **how).same for how in ({}, {"atol": 0.5}, {"atol": 2}, {"rtol": 0.011})] == [
        False,
        False,
        True,
        True,
    ]
    compare(a, torch.tensor([1, math.nan, math.nan, math.inf]))
    (entry,) = ckpt("diff", "a.pt", "b.pt", "--json", "--atol", "1e9", status=1).json["tensors"]
    assert (entry["max_abs"], entry["share_changed"]) == ("inf", 0.25)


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


def test_the_html_report_is_self_contained_and_keeps_keys_as_text(ckpt):
    key = '<script>alert(1)</script>.<img src="x">.weight'
    compare({key: torch.randn(8, 8), "note": "<b>"}, {key: torch.randn(8, 8), "note": "</table><i>"})
    ckpt("diff", "a.pt", "b.pt", "--html", "report.html", status=1)
    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        words.append,
    )
    parser.feed(Path("report.html").read_text())
    assert key in words
    assert not {"script", "i", "link"} & {tag for tag, _ in tags}
    assert [attributes["src"][:15] for tag, attributes in tags if tag == "img"] == ["data:image/png;"] * 3
    assert "exists already" in ckpt("diff", "a.pt", "b.pt", "--html", "report.html", status=2).err


def test_the_summary_tells_a_reshaped_layer_from_the_rest_of_its_module(ckpt):
    ones = torch.ones(4, 4)
    torch.save({"net.fc.weight": torch.ones(10, 4), "net.mid.weight": ones, "other.weight": ones}, "a.pth")
    torch.save(
        {"net.fc.weight": torch.ones(5, 4), "net.mid.weight": 2.4 * ones, "other.weight": ones}, "b.pth"
    )
    assert ckpt("diff", "a.pth", "b.pth", "--json", status=1).json["summary"] == (
        "net.fc reshaped 10 -> 5; the rest of net changed by 140%; other identical."
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ({0: torch.zeros(2), "0": torch.ones(2)}, {0: torch.ones(2), "0": torch.ones(2)}),
        (
            {"a/b": torch.zeros(2), "a": {"b": torch.ones(2)}},
            {"a/b": torch.ones(2), "a": {"b": torch.ones(2)}},
        ),
        ({"n": torch.tensor([2**60 + 1])}, {"n": torch.tensor([2.0**60], dtype=torch.float64)}),
        ({"n": torch.tensor([2**63], dtype=torch.uint64)}, {"n": torch.tensor([2**63 - 1])}),
    ],
)
def test_paths_spelled_alike_and_integers_past_float64_hide_no_change(ckpt, a, b):
    torch.save(a, "a.pth")
    torch.save(b, "b.pth")
    assert [
        one["status"] for one in ckpt("diff", "a.pth", "b.pth", "--json", status=1).json["tensors"]
    ].count("changed") == 1
