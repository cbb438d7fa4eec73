"""The step of each checkpoint, from its name and its counters."""

import pytest
import torch

import explorer
from tests.support import Small, save_run


def test_last_and_best_are_placed_by_their_counters():
    model = Small()
    for name, epoch in (
        ("resnet50_epoch9_0.751.pth", 8),
        ("resnet50_epoch10_0.760.pth", 9),
        ("last.pth", 11),
        ("best.pth", 3),
    ):
        save_run(name, model, torch.optim.SGD(model.parameters()), epoch=epoch)
    found = explorer.history(".")
    assert ([entry["step"] for entry in found.checkpoints], found.latest) == ([4, 9, 10, 12], "last.pth")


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
