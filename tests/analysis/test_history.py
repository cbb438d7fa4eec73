import json
import math
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import explorer
from explorer.core.resources import resource
from tests.support import CORPUS, Small, needs_corpus, save_run, train


def basicsr_run(*steps):
    model = Small()
    optimizer = torch.optim.Adam(model.head.parameters(), 0.1)
    for folder in ("models", "training_states"):
        Path(folder).mkdir(exist_ok=True)
    for step in steps:
        train(model, optimizer)
        torch.save({"params": model.state_dict()}, f"models/net_g_{step}.pth")
        torch.save(
            {"iter": step, "psnr": step / 100, "optimizers": [optimizer.state_dict()], "schedulers": []},
            f"training_states/{step}.state",
        )
    return model


@needs_corpus
def test_mmcv_mnist_has_a_history_of_three():
    found = explorer.history(CORPUS / "mmcv-mnist")
    assert ([entry["step"] for entry in found.checkpoints], found.latest) == ([1, 2, 5], "epoch_5.pth")


def test_steps_sort_as_numbers_and_weights_pair_with_states(ckpt):
    basicsr_run(500, 9000, 10000)
    found = ckpt("history", ".", "--json", "--drift").json
    assert found["latest"] == found["latest_sound"] == "training_states/10000.state"
    assert [
        (entry["step"], entry["weights"], entry["lr"], entry["metrics"]) for entry in found["checkpoints"]
    ] == [(step, [f"models/net_g_{step}.pth"], 0.1, {"psnr": step / 100}) for step in (500, 9000, 10000)]
    first, last = (torch.load(f"models/net_g_{step}.pth")["params"] for step in (500, 10000))
    a, b = (torch.cat([weights["head.weight"].ravel(), weights["head.bias"]]) for weights in (first, last))
    assert found["checkpoints"][2]["drift"] == {
        "backbone.0": 0,
        "backbone.1": 0,
        "backbone.2": 0,
        "head": pytest.approx(float((b - a).norm() / a.norm()), rel=1e-5),
    }
    assert "auto-resume" in ckpt("history", ".", "--drift").out


def test_the_latest_sound_checkpoint_is_found_behind_a_cut_one_and_a_nan():
    model = basicsr_run(500, 9000, 10000)
    Path("training_states/10000.state").write_bytes(Path("training_states/10000.state").read_bytes()[:900])
    model.head.bias.data[0] = math.nan
    torch.save({"params": model.state_dict()}, "models/net_g_9000.pth")
    found = explorer.history(".")
    assert (found.latest, found.latest_sound) == ("training_states/10000.state", "training_states/500.state")
    assert "NaN" in found.checkpoints[1]["problem"]
    assert "cut short" in found.checkpoints[2]["problem"]


def test_last_and_best_are_placed_by_their_counters_and_links_are_not_listed_twice():
    model = Small()
    for name, epoch in (
        ("resnet50_epoch9_0.751.pth", 8),
        ("resnet50_epoch10_0.760.pth", 9),
        ("last.pth", 11),
        ("best.pth", 3),
    ):
        save_run(name, model, torch.optim.SGD(model.parameters()), epoch=epoch)
    Path("latest.pth").symlink_to("last.pth")
    found = explorer.history(".")
    assert ([entry["step"] for entry in found.checkpoints], found.latest) == ([4, 9, 10, 12], "last.pth")


def test_trainer_folders_and_paddle_pairs_are_one_checkpoint_each():
    for step in (1000, 500):
        Path(folder := f"checkpoint-{step}").mkdir()
        save_file(Small().state_dict(), f"{folder}/model.safetensors")
        torch.save(torch.optim.SGD(Small().parameters()).state_dict(), f"{folder}/optimizer.pt")
        Path(folder, "trainer_state.json").write_text(
            json.dumps({"global_step": step, "log_history": [{"loss": 1 / step}]})
        )
    found = explorer.history(".")
    assert [(entry["file"], entry["metrics"]) for entry in found.checkpoints] == [
        ("checkpoint-500", {"loss": 0.002}),
        ("checkpoint-1000", {"loss": 0.001}),
    ]
    states = {entry["file"]: entry["state"] for entry in explorer.history(resource("samples")).checkpoints}
    assert states == {
        "epoch_1.pth": "epoch_1.pth",
        "epoch_2.pth": "epoch_2.pth",
        "epoch_2.pdparams": "epoch_2.pdopt",
    }


def test_a_folder_without_checkpoints_says_so(ckpt):
    assert "holds no checkpoints" in ckpt("history", ".", status=2).err
    assert "Cannot list" in ckpt("history", "nowhere", status=2).err


def test_shards_are_listed_once_by_their_index(ckpt):
    torch.save({name: torch.ones(100) for name in "abc"}, "step_5.pth")
    ckpt("export", "step_5.pth", "-o", "step_20.safetensors", "--max-shard-size", "500")
    listed = ckpt("history", ".", "--json").json["checkpoints"]
    assert [(one["file"], one["step"]) for one in listed] == [
        ("step_5.pth", 5),
        ("step_20.safetensors.index.json", 20),
    ]
    assert listed[1]["size"] > 1200


@pytest.mark.parametrize(
    "run",
    [
        {
            "resnet-50_best": {"epoch": 4},
            "resnet-50_epoch_10": {"epoch": 10},
            "resnet-50_last": {"epoch": 12},
        },
        {"model_2_acc_91": {}, "model_10_acc_85": {}},
        {"model_2_91": {"epoch": 2}, "model_10_85": {"epoch": 10}},
        {"vit_224_e2": {}, "vit_224_e3": {}, "vit_224_e10": {}},
        {"model_2_seed_42": {}, "model_10_seed_42": {}},
        {"ckpt_500": {}, "ckpt_2k": {}},
        {"iter_500": {"meta": {"epoch": 5, "iter": 500}}, "epoch_10": {"meta": {"epoch": 10, "iter": 1000}}},
        {"epoch_2_iter_900": {}, "epoch_3_iter_100": {}},
        {"model1": {}, "model2": {}, "model10": {}},
    ],
    ids=lambda run: next(iter(run)),
)
def test_names_as_people_give_them_are_put_in_the_order_of_training(ckpt, run):
    for name, counters in reversed(run.items()):
        torch.save({"state_dict": {"fc.weight": torch.ones(2, 2)}, **counters}, f"{name}.pth")
    found = ckpt("history", ".", "--json").json
    assert [one["file"] for one in found["checkpoints"]] == [f"{name}.pth" for name in run]
    assert found["latest"] == found["checkpoints"][-1]["file"]


@pytest.mark.parametrize("suffix", [".state", ".STATE"])
def test_a_state_goes_by_its_name_whatever_the_case_of_its_suffix(suffix):
    optimizer = torch.optim.Adam(Small().parameters(), 0.1)
    for named, counted in ((100, 900), (200, 300)):
        torch.save({"iter": counted, "optimizers": [optimizer.state_dict()]}, f"{named}{suffix}")
    assert explorer.history(".").latest == f"200{suffix}"
