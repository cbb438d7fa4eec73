"""At stage 0 the model file has everything, and a 16-bit run's masters are known by their values."""

from pathlib import Path

import pytest
import torch
from torch import nn

import explorer
from tests.formats.folders.deepspeed.saves import MODEL_FILE
from tests.formats.folders.deepspeed.test_reader import whole
from tests.support import RUNS, assert_same, needs_runs


def save_wrapped(masters, groups, is_fused):
    """As DeepSpeed's two wrappers for 16 bits save. `groups` has each group's names."""
    module = {name: one.bfloat16() for name, one in masters.items()}
    if is_fused:
        flats = [torch.cat([masters[name].flatten() for name in group]) for group in groups]
        for group, flat in zip(groups, flats, strict=True):
            views = flat.bfloat16().split([masters[name].numel() for name in group])
            module |= {name: view.view(masters[name].shape) for name, view in zip(group, views, strict=True)}
        wrapper, held = {"fp32_groups_flat": flats}, [[flat] for flat in flats]
    else:
        held = [[masters[name] for name in group] for group in groups]
        wrapper = {"fp32_groups": held}
    state = torch.optim.SGD([{"params": group} for group in held], 0.1).state_dict()
    saved = {"module": module, "optimizer": {**wrapper, "optimizer_state_dict": state}, "dp_world_size": 2}
    Path("tag").mkdir()
    torch.save(saved, Path("tag", MODEL_FILE))


def weights():
    """The two norms round to the same bfloat16."""
    torch.manual_seed(0)
    norms = {"a.scale": torch.ones(3) + 1e-4, "b.scale": torch.ones(3) - 1e-4}
    return dict(nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)).state_dict()) | norms


@pytest.mark.parametrize("is_fused", [False, True])
def test_masters_are_matched_to_their_weights(is_fused):
    groups = [["1.weight", "0.weight"], ["0.bias", "1.bias", "a.scale", "b.scale"]]
    save_wrapped(weights(), groups, is_fused)
    found = whole("tag")
    assert_same(dict(found["model"]), weights())
    assert [group["param_names"] for group in found["optimizer"]["param_groups"]] == groups


def test_masters_that_could_be_each_others_are_not_guessed():
    save_wrapped(weights(), [["0.weight", "b.scale"], ["1.weight", "a.scale"]], is_fused=False)
    with explorer.open("tag") as checkpoint:
        assert checkpoint["model/a.scale"].dtype.name == "bfloat16"
        assert [one.name for one in checkpoint.unread] == ["the master weights"]


@pytest.mark.parametrize("groups", [[["0.weight"]], [["a.scale"]]], ids=["matched", "unmatched"])
def test_a_rate_goes_back_into_the_wrapper(groups):
    save_wrapped(weights(), groups, is_fused=False)
    explorer.edit("tag", "out", lr_now=0.5)
    saved = torch.load(Path("out", MODEL_FILE))["optimizer"]["optimizer_state_dict"]
    assert saved["param_groups"][0]["lr"] == 0.5


@needs_runs
def test_a_float32_run_has_its_model_files_weights_and_optimizer():
    saved = torch.load(RUNS / "deepspeed/z0_fp32_w2/global_step4" / MODEL_FILE)
    found = whole(RUNS / "deepspeed/z0_fp32_w2")
    assert_same([found["model"], found["optimizer"]], [saved["module"], saved["optimizer"]])


@needs_runs
def test_a_float32_run_can_be_regrouped():
    explorer.edit(RUNS / "deepspeed/z0_fp32_w2", "out", one_group_each=True)
    assert len(whole("out")["optimizer"]["param_groups"]) == 7


def test_a_published_model_file_may_have_only_the_weights():
    Path("tag").mkdir()
    torch.save({"module": weights()}, Path("tag", MODEL_FILE))
    assert_same(dict(whole("tag")["model"]), weights())
