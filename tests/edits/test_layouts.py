"""The layouts of training frameworks, as their real versions save them (see test_real_frameworks.py)."""

import argparse
import json
from pathlib import Path

import paddle
import pytest
import torch
from safetensors.torch import save_file
from torch.optim.lr_scheduler import CosineAnnealingWarmRestarts, LambdaLR

import explorer
from explorer.training.files.companions import with_companions
from tests.support import Small, files_here, train, two_groups


def parts(lr=0.1, scheduler=lambda optimizer: LambdaLR(optimizer, lambda step: 0.5**step)):
    model = Small()
    optimizer = torch.optim.AdamW(two_groups(model), lr)
    schedule = scheduler(optimizer)
    train(model, optimizer, 1, schedule)
    return model.state_dict(), optimizer.state_dict(), schedule.state_dict()


def changed(source, **edit):
    return {change.path: change.new for change in explorer.edit(source, "out", **edit).plan.edited.changes}


def saved(root):
    torch.save(root, "in.pth")
    return "in.pth"


def test_mmcv_edit_reaches_initial_lr():
    model, optimizer, _ = parts()
    found = changed(
        saved({"meta": {"epoch": 1}, "state_dict": model, "optimizer": optimizer}), lr_mult={1: 2}
    )
    assert found == {"optimizer/param_groups/1/lr": 0.1, "optimizer/param_groups/1/initial_lr": 0.2}


def test_mmengine_edit_reaches_rate_schedulers_and_the_extra_last_group():
    model, optimizer, _ = parts()
    optimizer["base_param_settings"] = {"params": torch.zeros(1), "lr": 0.05, "initial_lr": 0.1}
    rate = {
        "param_name": "lr",
        "last_step": 1,
        "base_values": [0.1] * 3,
        "_last_value": [0.05] * 3,
        "eta_min": 0.01,
    }
    momentum = {"param_name": "momentum", "last_step": 1, "base_values": [0.9] * 3, "_last_value": [0.9] * 3}
    root = {
        "meta": {},
        "state_dict": model,
        "message_hub": {},
        "optimizer": optimizer,
        "param_schedulers": [rate, momentum],
    }
    explorer.edit(saved(root), "out", lr_now=0.1, lr_mult={"head.bias": 1})
    out = torch.load("out")
    assert out["param_schedulers"][0] == rate | {
        "base_values": [0.2] * 4,
        "_last_value": [0.1] * 4,
        "eta_min": 0.02,
    }
    assert out["param_schedulers"][1]["base_values"] == [0.9] * 4
    assert out["optimizer"]["base_param_settings"]["initial_lr"] == 0.2


def test_timm_edit_goes_through_lr_scale():
    model, optimizer, _ = parts()
    root = {
        "epoch": 1,
        "arch": "x",
        "version": 2,
        "state_dict": model,
        "optimizer": optimizer,
        "args": argparse.Namespace(),
    }
    assert changed(saved(root), lr_mult={1: 2}) == {
        "optimizer/param_groups/1/lr": 0.1,
        "optimizer/param_groups/1/lr_scale": 2,
    }


def test_detectron2_edit_reaches_the_hook():
    model, optimizer, _ = parts()
    trainer = {
        "hooks": {"LRScheduler": {"base_lrs": [0.1, 0.1], "last_epoch": 1}},
        "_trainer": {"optimizer": optimizer},
    }
    assert (
        changed(saved({"model": model, "trainer": trainer}), lr_mult={1: 2})[
            "trainer/hooks/LRScheduler/base_lrs/1"
        ]
        == 0.2
    )


def test_ultralytics_rate_is_refused_with_code():
    with pytest.raises(explorer.WouldNotHold, match="lr0="):
        changed(saved({"model": None, "ema": None, "optimizer": parts()[1], "train_args": {}}), base_lr=0.01)
    assert files_here() == ["in.pth"]


def lightning(*runs, schedulers):
    progress = {
        "epoch_progress": {"total": {"ready": 2, "completed": 1}, "current": {"ready": 2, "completed": 1}}
    }
    return saved(
        {
            "epoch": 1,
            "pytorch-lightning_version": "2.6",
            "state_dict": runs[0][0],
            "loops": {"fit_loop": progress},
            "optimizer_states": [run[1] for run in runs],
            "lr_schedulers": [runs[number][2] for number in schedulers],
        }
    )


def test_lightning_scheduler_is_linked_by_its_values_or_asked_about(ckpt):
    source = lightning(parts(0.1), parts(0.2), schedulers=[1])
    assert (
        "--optimizer optimizer_states/1" in ckpt("edit", source, "-o", "out", "--base-lr", "1", status=2).err
    )
    assert changed(source, optimizer="optimizer_states/1", lr_now=0.2)["lr_schedulers/0/base_lrs/0"] == 0.4
    assert not any(
        "lr_schedulers" in path
        for path in changed(source, optimizer="optimizer_states/0", lr_now=1, force=True)
    )
    source = lightning(parts(), parts(), schedulers=[1])
    with pytest.raises(explorer.ChoiceNeeded, match="--scheduler lr_schedulers/0 or --scheduler none"):
        changed(source, optimizer="optimizer_states/1", base_lr=1)
    assert "lr_schedulers/0/base_lrs/0" in changed(
        source, optimizer="optimizer_states/1", scheduler="lr_schedulers/0", lr_now=1, force=True
    )


def test_lightning_epoch_reaches_the_loop_that_restores_it():
    assert (
        changed(lightning(parts(), schedulers=[0]), set={"epoch": 5})[
            "loops/fit_loop/epoch_progress/current/completed"
        ]
        == 5
    )


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_basicsr_halves_find_each_other_whatever_the_case_of_their_suffixes(case):
    model, optimizer, _ = parts()
    weights, state = Path("models/net_g_5" + case(".pth")), Path("training_states/5" + case(".state"))
    for path, saved in ((weights, {"params": model}), (state, {"optimizers": [optimizer]})):
        path.parent.mkdir()
        torch.save(saved, path)
    assert explorer.info(state)["optimizers"][0]["groups"][1]["params"] == ["head.weight", "head.bias"]
    assert list(with_companions(explorer.open(weights)).parts) == [weights.name, state.name]


def test_basicsr_state_is_named_from_its_models_and_edited_by_position():
    restarts = lambda optimizer: CosineAnnealingWarmRestarts(optimizer, 5)  # noqa: E731
    runs = [parts(scheduler=restarts), parts(scheduler=restarts)]
    for folder in ("models", "training_states"):
        Path(folder).mkdir()
    torch.save({"params": runs[0][0]}, "models/net_g_500.pth")
    torch.save({"params": {"other.weight": torch.ones(2)}}, "models/net_g_1500.pth")
    state = "training_states/500.state"
    torch.save(
        {"epoch": 1, "iter": 500, "optimizers": [r[1] for r in runs], "schedulers": [r[2] for r in runs]},
        state,
    )
    assert explorer.info(state)["optimizers"][0]["groups"][1]["params"] == ["head.weight", "head.bias"]
    explorer.edit(state, "out.state", optimizer="optimizers/1", lr_mult={"head.*": 2})
    assert [one["base_lrs"] for one in torch.load("out.state")["schedulers"]] == [[0.1, 0.1], [0.1, 0.2]]
    Path("models/net_g_500.pth").write_bytes(b"broken")
    found = explorer.info(state)
    assert found["optimizers"][0]["groups"][1]["params"] == [None, None]
    assert "net_g_500.pth" in found["unread"][0]["reason"]


@pytest.fixture
def trainer():
    model, optimizer, scheduler = parts()
    folder = Path("checkpoint-1")
    folder.mkdir()
    save_file(model, folder / "model.safetensors", {"format": "pt"})
    torch.save(optimizer, folder / "optimizer.pt")
    torch.save(scheduler, folder / "scheduler.pt")
    (folder / "trainer_state.json").write_text(json.dumps({"global_step": 1, "log_history": []}))
    (folder / "config.json").write_text("{ }")
    return folder


def test_trainer_folder_is_saved_whole_with_both_files_changed(trainer, ckpt):
    assert (
        "Give their folder"
        in ckpt("edit", trainer / "optimizer.pt", "-o", "x.pt", "--lr-mult", "1=2", status=2).err
    )
    ckpt("edit", trainer, "-o", "edited", "--lr-mult", "1=2")
    assert torch.load("edited/optimizer.pt")["param_groups"][1]["lr"] == 0.1
    assert torch.load("edited/scheduler.pt")["base_lrs"] == [0.1, 0.2]
    for name in ("config.json", "model.safetensors", "trainer_state.json"):
        assert Path("edited", name).read_bytes() == (trainer / name).read_bytes()
    assert "exists already" in ckpt("edit", trainer, "-o", "edited", "--lr-mult", "1=3", status=2).err
    ckpt("edit", trainer, "-o", trainer, "--set", "global_step=7", "--force")
    assert explorer.info(trainer)["step"] == 7
    assert files_here() == ["checkpoint-1", "edited"]


def test_an_edit_within_one_trainer_file_needs_no_folder(trainer):
    explorer.edit(trainer / "optimizer.pt", "optimizer.pt", set={"eps": 1e-6})
    assert torch.load("optimizer.pt")["param_groups"][0]["eps"] == 1e-6


def paddle_run(learning_rate):
    model = paddle.nn.Sequential(paddle.nn.Linear(3, 3), paddle.nn.Linear(3, 3))
    optimizer = paddle.optimizer.Momentum(learning_rate, parameters=model.parameters())
    model(paddle.ones([1, 3])).sum().backward()
    optimizer.step()
    paddle.save(model.state_dict(), "x.pdparams")
    paddle.save(optimizer.state_dict(), "x.pdopt")
    return model, optimizer


def test_paddle_pair_is_named_exactly_and_multipliers_are_refused_with_code_that_works():
    model, _ = paddle_run(0.1)
    (found,) = explorer.info("x.pdopt")["optimizers"]
    assert (found["kind"], found["groups"][0]["params"]) == ("Momentum", list(model.state_dict()))
    assert explorer.info("x.pdparams")["optimizers"] == []
    with pytest.raises(explorer.WouldNotHold) as refusal:
        explorer.edit("x.pdopt", "y.pdopt", lr_mult={"0.*": 0.5})
    scope = {"model": model}
    exec(refusal.value.code, scope)
    before = model[0].bias.numpy()
    paddle.optimizer.SGD(0.1, parameters=scope["param_groups"]).step()
    assert model[0].bias.numpy() == pytest.approx(before - 0.05 * model[0].bias.grad.numpy(), abs=1e-6)
    Path("x.pdparams").unlink()
    assert explorer.info("x.pdopt")["optimizers"][0]["groups"][0]["params"] == [None] * 4


def test_paddle_rate_is_saved_only_where_it_lasts():
    paddle_run(paddle.optimizer.lr.StepDecay(0.1, 5))
    with pytest.raises(explorer.WouldNotHold, match="base_lr"):
        explorer.edit("x.pdopt", "y.pdopt", base_lr=0.01)
    plateau = paddle.optimizer.lr.ReduceOnPlateau(0.1)
    _, optimizer = paddle_run(plateau)
    explorer.edit("x.pdopt", "y.pdopt", base_lr=0.01, reset_momentum="1.*")
    optimizer.set_state_dict(paddle.load("y.pdopt"))
    plateau.step(1.0)
    assert optimizer.get_lr() == pytest.approx(0.01)
    assert [
        bool(value.numpy().any()) for key, value in optimizer.state_dict().items() if "velocity" in key
    ] == [True, True, False, False]
