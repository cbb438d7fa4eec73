"""NaN, Inf and negative variances."""

import math
import shlex

import pytest
import torch

import explorer
from explorer.analysis.health.check import check
from tests.analysis.health.checking import adam_run, findings
from tests.support import CORPUS, corpus, needs_corpus


@needs_corpus
@pytest.mark.parametrize("entry", corpus("torch-zip", "torch-legacy", "paddle", "safetensors", "npz"))
def test_real_files_get_no_false_error(entry):
    found = explorer.check(CORPUS / entry["file"])
    assert found.healthy == (entry["file"] != "burn/special_values.pt")
    assert "warning" not in {finding["level"] for finding in found.findings}


def test_an_infinite_score_and_an_attention_mask_are_no_fault():
    run = adam_run()
    run["model"] |= {
        "attn.bias": torch.full((4, 4), -math.inf).triu(1),
        "observer.min_val": torch.tensor(math.inf),
    }
    assert findings({**run, "best": torch.tensor(math.inf), "best_loss": math.inf}) == []
    assert explorer.check("in.pt").findings == []


@pytest.fixture
def nan_in_state():
    run = adam_run()
    run["optimizer"]["state"][6]["exp_avg"].T[3:, 1] = math.nan
    (finding,) = findings(run)
    return finding


def test_nan_in_optimizer_state_is_reported_with_its_parameter(nan_in_state):
    assert nan_in_state["path"] == "optimizer/state/6/exp_avg"
    assert "exp_avg of head.weight holds 2 NaN" in nan_in_state["message"]


def test_nan_is_reported_with_its_first_index(nan_in_state):
    assert "[1, 3]" in nan_in_state["message"]


def test_an_error_is_counted_and_fails_the_command(nan_in_state, ckpt):
    assert "1 error" in ckpt("check", "in.pt", status=1).out


def test_the_fix_for_nan_in_state_works_as_it_is_typed(nan_in_state, ckpt):
    files = {"FILE": "in.pt", "OUT": "fixed.pt"}
    ckpt(*(files.get(word, word) for word in shlex.split(nan_in_state["fix"])[1:]))
    ckpt("check", "fixed.pt")


def test_a_fix_is_a_command_that_a_face_can_act_on(nan_in_state):
    with explorer.open("in.pt") as checkpoint:
        fix = check(checkpoint, explorer.Progress()).errors[0].fix
    assert fix.command.name == "edit"
    assert (fix.value_of("reset_momentum"), fix.value_of("optimizer")) == ("head.weight", "optimizer")


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (("model", "head.bias"), -math.inf, "head.bias holds 1 Inf"),
        (("model", "backbone.1.running_mean"), math.nan, "holds 1 NaN"),
        (("model", "backbone.1.running_var"), -1.0, "negative at [2]"),
        (("optimizer", "state", 7, "exp_avg_sq"), -1e-9, "exp_avg_sq of head.bias is a variance"),
    ],
)
def test_bad_values_are_errors(place, value, words):
    run = adam_run()
    tensor = run
    for key in place:
        tensor = tensor[key]
    tensor[2] = value
    (finding,) = findings(run)
    assert words in finding["message"]
    assert finding["path"] == "/".join(map(str, place))


@pytest.mark.parametrize(
    ("key", "values", "level"),
    [
        ("logit_scale", math.inf, "error"),
        ("rnn.bias_hh_l0", [0, 0, math.inf], "error"),
        ("mask_token", [1, -math.inf], "error"),
        ("mixing", [math.inf, math.inf], "error"),
        ("offsets", [-1, -2, -math.inf], "warning"),
        ("alibi", [[0, -math.inf], [-1, 0]], None),
        ("causal", [[0, -math.inf], [0, 0]], None),
        ("observer.min_val", math.inf, None),
    ],
)
def test_an_infinity_is_a_fault_in_a_parameter_and_not_in_a_mask_or_bound(ckpt, key, values, level):
    torch.save({"fc.weight": torch.ones(2, 2), key: torch.tensor(values)}, "in.pth")
    found = ckpt("check", "in.pth", "--json", status=int(level == "error")).json["findings"]
    assert [finding["level"] for finding in found] == ([level] if level else [])
