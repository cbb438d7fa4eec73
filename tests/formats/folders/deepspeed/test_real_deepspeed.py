"""Real DeepSpeed is the oracle: we gather what it gathers, and it resumes what we edit."""

import shutil
from pathlib import Path

import pytest
import torch

import explorer
from tests.formats.folders.deepspeed import real_ranks
from tests.formats.folders.deepspeed.real_ranks import CASES, STEPS, Net, optimizer_of
from tests.formats.folders.deepspeed.test_reader import state_by_name, whole
from tests.ranks import run_ranks
from tests.support import assert_same

pytestmark = pytest.mark.frameworks

RANKS = 3
HALVED = ("plain0", "plain1", "plain2", "plain3", "bf16_0", "bf16_1", "trainer1", "trainer2", "trainer3")
EDITS = {
    **{f"{name}.rates": {"peak_lr": 0.01 if "trainer" not in name else 0.005} for name in HALVED},
    "trainer_lora3.rates": {"peak_lr": 0.005},
    "aligned2.decay": {"set": {"0:weight_decay": 0.3}},
    "plain2.reset": {"reset_momentum": 0},
    "plain3.reset": {"reset_momentum": 0},
    "sgd2.reset": {"reset_momentum": "blocks.0.weight"},
    "sgd3.reset": {"reset_momentum": "blocks.0.weight"},
    "plain3.amsgrad": {"set": {"amsgrad": True}},
}


def launch(*arguments):
    run_ranks(real_ranks.__file__, RANKS, *arguments, DS_ACCELERATOR="cpu")


def saved(runs, name):
    return runs / name / f"checkpoint-{STEPS}" if name.startswith("trainer") else runs / name


def noted(runs, name, rank=0):
    return torch.load(runs / f"{name}.rank{rank}")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deepspeed")
    launch("train", folder, *CASES)
    return folder


@pytest.fixture(scope="module")
def resumed(runs):
    for name, edit in EDITS.items():
        explorer.edit(saved(runs, name.partition(".")[0]), runs / name, **edit)
    launch("resume", runs, *EDITS)
    return runs


def next_weights(path, name):
    """After one step of a single process that has loaded this export."""
    net, found = Net(), torch.load(path, weights_only=True)
    optimizer = optimizer_of(net, CASES[name].optimizer)
    net.load_state_dict(found["model"])
    optimizer.load_state_dict(found["optimizer"])
    net(found["global_steps"]).backward()
    optimizer.step()
    return {key: one.detach() for key, one in net.named_parameters() if one.requires_grad}


def weights_in(state):
    return {key: one["weight"].detach() for key, one in state.items()}


@pytest.mark.parametrize("name", CASES)
def test_weights_and_moments_are_those_that_deepspeed_gathers(runs, name):
    found = whole(saved(runs, name))
    states = state_by_name(found["optimizer"]) if CASES[name].stage else {}
    for key, truth in noted(runs, name)["saved"].items():
        ours = {"weight": found["model"][key], **states.get(key, {})}
        assert_same({part: ours[part] for part in truth}, {part: one.detach() for part, one in truth.items()})


@pytest.mark.parametrize("name", CASES)
def test_a_real_save_has_no_errors(runs, name):
    assert not [one for one in explorer.check(saved(runs, name))["findings"] if one["level"] == "error"]


@pytest.mark.parametrize("name", ["plain0", "plain1", "plain2", "plain3", "round_robin2", "offload3", "sgd2"])
def test_one_process_takes_the_step_that_deepspeed_took_next(runs, name):
    explorer.export(runs / name, "whole.pt")
    torch.testing.assert_close(next_weights("whole.pt", name), weights_in(noted(runs, name)["next"]))


@pytest.mark.parametrize("name", [name for name in EDITS if name.endswith("rates")])
def test_every_rank_resumes_at_exactly_the_new_rates(resumed, name):
    before = noted(resumed, name.partition(".")[0])["used"]
    expected = [[(pytest.approx(lr / 2, rel=1e-12), decay) for lr, decay in step] for step in before]
    assert [noted(resumed, name, rank)["used"] for rank in range(RANKS)] == [expected] * RANKS


def test_every_rank_resumes_with_the_new_decay(resumed):
    used = [noted(resumed, "aligned2.decay", rank)["used"] for rank in range(RANKS)]
    assert {step[0][1] for steps in used for step in steps} == {0.3}


@pytest.mark.parametrize("name", [name for name in EDITS if name.endswith(("reset", "amsgrad"))])
def test_edited_state_steps_as_it_does_in_one_process(resumed, name):
    case = name.partition(".")[0]
    explorer.export(resumed / case, "whole.pt")
    explorer.edit("whole.pt", "edited.pt", **EDITS[name])
    torch.testing.assert_close(next_weights("edited.pt", case), weights_in(noted(resumed, name)["next"]))


def test_a_scheduler_from_the_config_is_refused_with_its_new_rate(runs):
    with pytest.raises(explorer.WouldNotHold, match='"warmup_max_lr"'):
        explorer.edit(runs / "warmup2", "out", lr_now=1e-3)


def test_a_rank_of_another_real_run_is_noticed(runs):
    shutil.copytree(runs / "plain2", "mixed")
    shutil.copy(next((runs / "warmup2").glob("*/*rank_1_*")), Path("mixed", f"global_step{STEPS}"))
    assert any("different saves" in one["message"] for one in explorer.check("mixed")["findings"])
