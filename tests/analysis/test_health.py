import argparse
import math
import os
import pickle
import shlex
from pathlib import Path

import paddle
import pytest
import torch

import explorer
from tests.support import CORPUS, Small, corpus, needs_corpus, tagged, train


def findings(root, level="error"):
    torch.save(root, "in.pt")
    return [finding for finding in explorer.check("in.pt").findings if finding["level"] == level]


@pytest.fixture
def run():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


@needs_corpus
@pytest.mark.parametrize("entry", corpus("torch-zip", "torch-legacy", "paddle", "safetensors", "npz"))
def test_real_files_get_no_false_error(entry):
    found = explorer.check(CORPUS / entry["file"])
    assert found.healthy == (entry["file"] != "burn/special_values.pt")
    assert "warning" not in {finding["level"] for finding in found.findings}


def test_an_infinite_score_and_an_attention_mask_are_no_fault(run):
    run["model"] |= {
        "attn.bias": torch.full((4, 4), -math.inf).triu(1),
        "observer.min_val": torch.tensor(math.inf),
    }
    assert findings({**run, "best": torch.tensor(math.inf), "best_loss": math.inf}) == []
    assert explorer.check("in.pt").findings == []


def test_nan_is_reported_with_its_parameter_and_first_index_and_the_fix_works(run, ckpt):
    run["optimizer"]["state"][6]["exp_avg"].T[3:, 1] = math.nan
    (finding,) = findings(run)
    assert finding["path"] == "optimizer/state/6/exp_avg"
    assert "exp_avg of head.weight holds 2 NaN" in finding["message"]
    assert "[1, 3]" in finding["message"]
    assert "1 error" in ckpt("check", "in.pt", status=1).out
    ckpt(*({"FILE": "in.pt", "OUT": "fixed.pt"}.get(word, word) for word in shlex.split(finding["fix"])[1:]))
    ckpt("check", "fixed.pt")


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (("model", "head.bias"), -math.inf, "head.bias holds 1 Inf"),
        (("model", "backbone.1.running_mean"), math.nan, "holds 1 NaN"),
        (("model", "backbone.1.running_var"), -1.0, "negative at [2]"),
        (("optimizer", "state", 7, "exp_avg_sq"), -1e-9, "exp_avg_sq of head.bias is a variance"),
    ],
)
def test_bad_values_are_errors(place, value, words, run):
    tensor = run
    for key in place:
        tensor = tensor[key]
    tensor[2] = value
    (finding,) = findings(run)
    assert words in finding["message"]
    assert finding["path"] == "/".join(map(str, place))


@pytest.mark.parametrize("extra_buffer", [False, True])
def test_state_that_does_not_fit_its_weight_is_an_error(extra_buffer, run):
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


def test_a_bad_checksum_names_its_tensor():
    torch.save({"v": torch.ones(9), "w": torch.full((999,), 7, dtype=torch.uint8)}, "in.pt")
    Path("in.pt").write_bytes(Path("in.pt").read_bytes().replace(b"\x07" * 999, b"\x07" * 998 + b"\x06"))
    (finding,) = explorer.check("in.pt").findings
    assert (finding["level"], finding["path"]) == ("error", "w")
    assert "checksum" in finding["message"]


@pytest.mark.parametrize("view", [lambda whole: whole, lambda whole: whole[1_000_000:-100_000]])
@pytest.mark.parametrize("at", [0, 1_500_000, 2_999_999, 3_999_999])
def test_a_bad_checksum_is_found_in_whichever_part_a_scan_reads_or_skips(view, at):
    whole = torch.zeros(4_000_000)
    whole[at] = 12345.678
    torch.save({"w": view(whole), "bad": torch.tensor([1, math.nan])}, "in.pt")
    assert [one["path"] for one in explorer.check("in.pt").findings if one["level"] == "error"] == ["bad"]
    damaged = Path("in.pt").read_bytes().replace(whole[at].numpy().tobytes(), b"\xff" * 4)
    Path("in.pt").write_bytes(damaged)
    errors = [one for one in explorer.check("in.pt").findings if one["level"] == "error"]
    assert [(one["path"], "checksum" in one["message"]) for one in errors] == [("w", True), ("bad", False)]


def test_notes_cover_wrappers_devices_waste_and_rejected_classes():
    with tagged("cuda:1"):
        notes = findings(
            {"model": {"module.w": torch.ones(100_000)[:5]}, "args": argparse.Namespace()}, "note"
        )
    for words, note in zip(("argparse.Namespace", "module.", "cuda:1", "whole storage"), notes, strict=True):
        assert words in note["message"]
        assert note["fix"].startswith("ckpt export")
    assert notes[0]["path"] == "args"


class Trap:
    def __reduce__(self):
        return os.system, ("touch ran",)


def test_what_could_run_commands_is_marked_even_if_the_pickle_discards_it():
    (finding,) = findings({"w": torch.ones(2), "x": [Trap()]}, "warning")
    assert "posix.system, which could run commands" in finding["message"]
    assert finding["path"] == "x/0"
    Path("hidden.pdparams").write_bytes(
        b"\x80\x02cbuiltins\neval\nX\x01\x00\x00\x001\x85R0" + pickle.dumps({"a": 1}, 2)[2:]
    )
    assert "builtins.eval" in explorer.check("hidden.pdparams").findings[0]["message"]
    assert not Path("ran").exists()


def test_paddles_own_eval_is_not_marked():
    owner = paddle.ones([2])
    paddle.save({"dense": [owner.value().get_tensor()], "epoch": 1}, "in.pdparams")
    assert explorer.check("in.pdparams").findings == []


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
    findings = ckpt("check", "in.pth", "--json", status=int(level == "error")).json["findings"]
    assert [finding["level"] for finding in findings] == [level] * bool(level)
