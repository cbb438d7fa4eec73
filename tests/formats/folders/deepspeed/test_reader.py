"""A DeepSpeed folder opens as the checkpoint that one process would have saved."""

import pickle
import random
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import explorer
from explorer.formats.folders.deepspeed import rank_file
from explorer.training.optimizers.discovery import optimizers
from explorer.training.run.counters import counters
from explorer.training.schedulers.discovery import driving
from explorer.training.trainers import trainer_of
from tests.formats.folders.deepspeed.saves import (
    MODEL_FILE,
    inner_optimizer,
    rewrite,
    save_zero,
    small_run,
)
from tests.servers.web import serving
from tests.support import RUNS, Small, assert_same, needs_runs, train, two_groups

SAMPLES = ("z1_fp32_w2", "z1_bf16opt_w2", "z2_aligned_w2", "z2_bf16_w2", "z3_fp32_w2", "z3_bf16_w3")


def whole(folder):
    explorer.export(folder, "whole.pt", force=True)
    return torch.load("whole.pt", weights_only=True)


def state_by_name(optimizer):
    groups = optimizer["param_groups"]
    return {
        name: optimizer["state"].get(at, {})
        for group in groups
        for name, at in zip(group["param_names"], group["params"], strict=True)
    }


def random_run(seed):
    """A model with frozen, tied and empty parameters in random groups, and how DeepSpeed saves it."""
    chance, model = random.Random(seed), nn.Module()
    torch.manual_seed(seed)
    for at in range(chance.randint(2, 9)):
        shape = [chance.randint(1, 7) for _ in range(chance.randint(0, 3))] if at != 4 else [0]
        model.register_parameter(f"p{at}", nn.Parameter(torch.randn(shape), at == 0 or chance.random() < 0.8))
    model.tied = chance.choice(list(model.parameters())[:4])
    model.register_buffer("count", torch.tensor([seed]))
    groups = [[], [], []]
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            chance.choice(groups).append((name, parameter))
    optimizer = torch.optim.AdamW([{"params": group} for group in groups if group], amsgrad=seed % 2 == 0)
    train(model, optimizer)
    layout = {"ranks": chance.choice([1, 2, 3, 5, 9]), "sub_group": chance.choice([None, 1, 2])}
    return model, optimizer, {"stage": 1 + seed % 3, "alignment": chance.choice([1, 8]), **layout}


@pytest.mark.parametrize("seed", range(12))
def test_any_layout_gives_back_what_one_process_had(seed):
    model, optimizer, layout = random_run(seed)
    save_zero("run", model, optimizer, **layout)
    found = whole("run")
    assert_same(found["model"], model.state_dict())
    assert_same(found["optimizer"]["state"], dict(sorted(optimizer.state_dict()["state"].items())))
    assert found["optimizer"]["param_groups"] == optimizer.state_dict()["param_groups"]


@needs_runs
@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_has_the_state_that_deepspeed_gathered(name):
    found = whole(RUNS / "deepspeed" / name)
    states = state_by_name(found["optimizer"])
    for key, truth in torch.load(RUNS / "deepspeed" / name / "truth_state.pt").items():
        ours = {"fp32": found["model"][key], **states[key]}
        assert_same({part: ours[part] for part in truth}, {part: one.detach() for part, one in truth.items()})


@needs_runs
@pytest.mark.parametrize(
    "name",
    [
        *(f"deepspeed/{name}/latest" for name in SAMPLES if "bf16opt" not in name),
        *(f"hf_trainer/{name}/checkpoint-4" for name in ("zero2", "zero3_no_gather", "zero3_lora")),
    ],
)
def test_a_sample_has_the_weights_of_zero_to_fp32(name):
    found = whole(RUNS / name)["model"]
    for key, truth in torch.load((RUNS / name).with_name("truth_fp32.pt")).items():
        assert_same(found[key], truth.detach())


@pytest.mark.parametrize("stage", [2, 3])
def test_tied_weights_are_tied_in_the_output(stage):
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    model[1].weight = model[0].weight
    save_zero("run", model, torch.optim.SGD(model.parameters()), stage, 2)
    found = whole("run")["model"]
    assert found["1.weight"].data_ptr() == found["0.weight"].data_ptr()


def test_one_process_goes_on_from_the_export_as_the_run_would():
    models = Small(), Small()
    optimizers = [torch.optim.AdamW(two_groups(model, lr=0.2)) for model in models]
    train(models[0], optimizers[0])
    found = whole(save_zero("run", models[0], optimizers[0], 3, 4))
    models[1].load_state_dict(found["model"])
    optimizers[1].load_state_dict(found["optimizer"])
    for model, optimizer in zip(models, optimizers, strict=True):
        train(model, optimizer)
    assert_same(models[1].state_dict(), models[0].state_dict())


@pytest.mark.parametrize("name", ["run", "run/latest", "run/global_step2"])
def test_a_run_opens_by_any_of_its_names(name):
    small_run(steps=1)
    small_run(steps=2)
    with explorer.open(name) as checkpoint:
        assert checkpoint["global_steps"] == 2
        assert not checkpoint.unread


@pytest.mark.parametrize("spelled", [b"global_step2\n", b"global_step2\r\n", b"\xef\xbb\xbfglobal_step2"])
def test_latest_may_have_been_saved_by_an_editor(spelled):
    small_run()
    Path("run/latest").write_bytes(spelled)
    assert explorer.info("run/latest")["format"] == "deepspeed"


@pytest.mark.parametrize("name", ["run/", "run/latest", "run/global_step2/"])
def test_a_run_opens_from_a_server_that_lists_nothing(name):
    small_run(stage=3, ranks=2)
    with serving() as server:
        assert_same(whole(f"{server.url}/{name}"), whole("run"))


def test_a_checkpoint_that_is_called_latest_is_a_checkpoint():
    torch.save(Small().state_dict(), "latest")
    assert explorer.info("latest")["format"] == "torch-zip"


def test_a_later_save_than_latest_is_pointed_out():
    small_run(steps=3)
    small_run(steps=2)
    with explorer.open("run") as checkpoint:
        assert "later saves" in checkpoint.notes[0]


def test_the_scripts_own_state_is_kept_beside_the_model():
    model = Small()
    folder = save_zero("run", model, torch.optim.SGD(model.parameters()), 2, 2, epoch=7)
    rewrite(folder / MODEL_FILE, lambda saved: saved.update(model="resnet"))
    found = whole("run")
    assert (found["epoch"], found["client model"]) == (7, "resnet")


def test_a_step_that_the_group_counts_is_given_to_each_parameter():
    def count_in_groups(saved):
        inner = inner_optimizer(saved)
        for state, group in zip(inner["state"].values(), inner["param_groups"], strict=True):
            group["step"] = int(state.pop("step"))

    for path in small_run().glob("*optim*"):
        rewrite(path, count_in_groups)
    assert {state["step"] for state in whole("run")["optimizer"]["state"].values()} == {2}


def test_a_group_without_parameters_keeps_its_place():
    model = Small()
    save_zero("run", model, torch.optim.SGD([{"params": []}, {"params": model.parameters()}]), 3, 2)
    assert [len(group["params"]) for group in whole("run")["optimizer"]["param_groups"]] == [0, 8]


def test_early_versions_list_the_parameters_in_the_optimizers_files():
    folder = small_run()
    expected, shapes = whole("run"), torch.load(folder / MODEL_FILE, map_location="cpu")["param_shapes"]
    rewrite(folder / MODEL_FILE, lambda saved: saved.pop("param_shapes"))
    for path in list(folder.glob("*optim*")):
        rewrite(path, lambda saved: saved.update(param_shapes=shapes))
        path.rename(path.with_name(path.name.replace("_optim", "optim")))
    assert_same(whole("run"), expected)


def test_state_that_cannot_be_cut_into_parameters_is_named_as_unread():
    for path in small_run().glob("*optim*"):
        rewrite(path, lambda saved: inner_optimizer(saved)["state"][0].update(absmax1=torch.ones(1)))
    with explorer.open("run") as checkpoint:
        assert not checkpoint["optimizer/state"]
        assert "absmax1" in checkpoint.unread[0].reason


def test_frozen_weights_that_were_not_saved_are_said_to_be_missing():
    small_run(stage=3, frozen_param_shapes=None, frozen_param_fragments=None)
    with explorer.open("run") as checkpoint:
        assert "frozen weights were not saved" in checkpoint.notes[0]


def test_a_weight_with_no_values_in_any_file_is_not_passed_off_as_empty():
    for path in small_run(stage=3).glob("*model_states.pt"):
        rewrite(path, lambda saved: saved["module"].update({"lost.weight": torch.empty(0)}))
    with explorer.open("run") as checkpoint:
        assert "model/lost.weight" not in checkpoint
        assert "lost.weight" in checkpoint.unread[0].reason


def test_gathered_tensors_can_be_sent_to_another_process():
    model = Small()
    model.head.requires_grad_(False)
    save_zero("run", model, torch.optim.SGD(model.backbone.parameters()), 3, 3)
    with explorer.open("run") as checkpoint:
        for key, truth in model.state_dict().items():
            assert (pickle.loads(pickle.dumps(checkpoint[f"model/{key}"])).numpy() == truth.numpy()).all()


def test_many_ranks_are_neither_all_parsed_nor_held_open(monkeypatch):
    model, parsed, read_file = nn.Linear(2, 2), [], rank_file.read_file
    save_zero("run", model, torch.optim.SGD(model.parameters()), 3, 40)
    monkeypatch.setattr(rank_file, "read_file", lambda file: parsed.append(file.path.name) or read_file(file))
    with explorer.open("run") as checkpoint:
        assert sum(file._file is not None for file in checkpoint.files) <= 1
    # One for each device of a node, and the first rank's.
    assert sum("model" in name for name in parsed) <= 9


@needs_runs
def test_the_trainers_scheduler_and_progress_come_along():
    with explorer.open(RUNS / "hf_trainer/zero2/checkpoint-4") as checkpoint:
        assert trainer_of(checkpoint).name == "Hugging Face"
        assert counters(checkpoint) == {"epoch": 0.25, "step": 4}
        assert [one.path for one in driving(checkpoint, optimizers(checkpoint)[0])] == ["scheduler.pt"]


@needs_runs
def test_a_model_whose_tag_was_deleted_still_opens():
    shutil.copytree(RUNS / "hf_trainer/zero2/checkpoint-4", "run", ignore=shutil.ignore_patterns("global_*"))
    with explorer.open("run") as checkpoint:
        assert "model.safetensors/model.norm.weight" in checkpoint
