"""Which set of weights is raw, and which is averaged."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch.optim.swa_utils import AveragedModel

import explorer
from tests.support import Small


def weights():
    return Small().state_dict()


def kinds(saved):
    torch.save(saved, "in.pth")
    return {one["path"]: one["kind"] for one in explorer.info("in.pth").weights}


@pytest.mark.parametrize(
    ("raw", "averaged"), [("state_dict", "state_dict_ema"), ("params", "params_ema"), ("model", "ema")]
)
def test_an_average_is_known_by_its_usual_name(raw, averaged):
    assert kinds({raw: weights(), averaged: weights()}) == {raw: "raw", averaged: "averaged"}


def test_torchs_averaged_model_is_known_under_any_name():
    found = kinds({"a": AveragedModel(Small()).state_dict(), "b": weights()})
    assert found == {"a": "averaged", "b": "raw"}


def test_mmengines_swap_is_known_without_its_other_marks():
    raw = {"steps": torch.tensor(2), **{f"module.{key}": value for key, value in weights().items()}}
    found = kinds({"state_dict": weights(), "ema_state_dict": raw})
    assert found == {"state_dict": "averaged", "ema_state_dict": "raw"}


@pytest.mark.parametrize("name", ["ema_state_dict", "schema", "teacher"])
def test_nothing_is_said_of_a_name_that_does_not_settle_it(name):
    assert kinds({"model": weights(), name: weights()}) == {"model": None, name: None}


def test_another_model_beside_an_average_is_not_called_raw():
    assert kinds({"critic": Small(7).state_dict(), "ema": weights()}) == {"critic": None, "ema": "averaged"}


def test_of_two_sets_that_may_be_the_raw_one_neither_is_called_so():
    found = kinds({"model": weights(), "best": weights(), "ema": weights()})
    assert found == {"model": None, "best": None, "ema": "averaged"}


def lightning_swa(count, current, average):
    callback = {"n_averaged": count, "average_model_state": average}
    saved = {"state_dict": current, "callbacks": {"StochasticWeightAveraging": callback}}
    return list(kinds({"pytorch-lightning_version": "2", **saved}).values())


def test_lightnings_swa_keeps_its_average_in_the_callback():
    assert lightning_swa(2, weights(), weights()) == ["raw", "averaged"]


def test_lightnings_swa_holds_no_average_before_it_begins():
    assert lightning_swa(0, weights(), weights()) == [None, None]


def test_weights_that_lightnings_swa_has_replaced_are_not_called_raw():
    average = weights()
    assert lightning_swa(2, {key: value.clone() for key, value in average.items()}, average)[0] is None


def test_diffusers_average_is_known_by_its_config(ckpt):
    save_file(weights(), "diffusion_pytorch_model.safetensors")
    Path("config.json").write_text(json.dumps({"decay": 0.999, "optimization_step": 4}))
    assert "· averaged weights ·" in ckpt("info", "diffusion_pytorch_model.safetensors").out


@pytest.mark.parametrize(("train_mode", "kind"), [(True, "raw"), (False, "averaged")])
def test_a_schedule_free_optimizers_mode_says_which_its_weights_are(train_mode, kind):
    group = {"lr": 0.1, "train_mode": train_mode, "k": 1, "weight_sum": 1.0, "params": list(range(8))}
    assert kinds({"model": weights(), "optimizer": {"state": {}, "param_groups": [group]}}) == {"model": kind}


def test_an_exports_question_says_which_is_which(ckpt):
    torch.save({"params": weights(), "params_ema": weights()}, "in.pth")
    question = ckpt("export", "in.pth", "-o", "out.pth", "--weights-only", status=2).err
    assert "params (raw, 11 tensors); params_ema (averaged, 11 tensors)" in question
