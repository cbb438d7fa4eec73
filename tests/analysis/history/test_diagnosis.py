"""Where a run diverged, in which layers, what changed then, and where to resume."""

import math
import os
import shutil
from pathlib import Path

import paddle
import pytest
import torch
from torch.optim import lr_scheduler

import explorer
from explorer.analysis.history import run_history
from explorer.analysis.history.listing import list_run
from explorer.core.progress import Progress
from tests.analysis.history.trained import JUMP, STEPS, trained_run
from tests.support import CORPUS, RUNS, needs_corpus

BACKBONE = {"backbone.0", "backbone.1", "backbone.3"}


def diagnosed(*arguments, **options):
    trained_run(*arguments, **options)
    return explorer.history("run", drift=True)


def rewrite(epochs, change):
    for epoch in epochs:
        saved = torch.load(f"run/epoch_{epoch}.pth")
        change(saved)
        torch.save(saved, f"run/epoch_{epoch}.pth")


@pytest.mark.parametrize(("kind", "seed"), [("sgd", 0), ("sgd", 1), ("adam", 2)])
def test_a_jump_in_a_rate_is_named_and_not_the_nan_that_follows(kind, seed):
    found = diagnosed(kind, seed=seed, jump=JUMP, nan_at=8)
    assert found.divergence["step"] == 4
    assert set(found.divergence["layers"]) == BACKBONE
    assert found.divergence["reason"].startswith("Group 0's lr went from")
    assert found.latest_sound == "epoch_3.pth"


def test_weights_alone_show_where_and_in_which_layers():
    found = diagnosed(jump=JUMP, bare=True).divergence
    assert found["step"] == 4
    assert set(found["layers"]) <= BACKBONE


def test_the_command_tells_it_without_being_asked(ckpt):
    trained_run(jump=JUMP, nan_at=8)
    said = ckpt("history", "run").out
    assert "Diverged at epoch 4, in backbone" in said
    assert "Resume from epoch 3." in said


def test_a_large_run_that_shows_trouble_is_only_pointed_at(monkeypatch):
    monkeypatch.setattr(run_history, "_CHEAP_BYTES", 0)
    trained_run(nan_at=3, epochs=3)
    found = explorer.history("run")
    assert "divergence" not in found
    assert "--drift" in found.warnings[-1]


def test_a_rate_that_was_saved_before_its_use_is_warned_of():
    trained_run(jump=JUMP, nan_at=8)
    rewrite([3], lambda saved: saved["optimizer"]["param_groups"][0].update(lr=0.004 * JUMP))
    assert "Resume from epoch 3, but lower its lr" in explorer.history("run", drift=True).explanation


def test_a_copy_of_a_diverged_checkpoint_is_not_sound():
    trained_run(jump=JUMP, nan_at=8)
    shutil.copy("run/epoch_5.pth", "run/best_5.pth")
    Path("run/epoch_6.pth").rename("run/best_6.pth")
    assert explorer.history("run", drift=True).latest_sound == "epoch_3.pth"


def test_a_damaged_file_is_stepped_over_and_listed_as_unread():
    trained_run(jump=JUMP, nan_at=8)
    os.truncate("run/epoch_3.pth", 900)
    found = explorer.history("run", drift=True)
    assert (found.divergence["step"], found.latest_sound) == (4, "epoch_2.pth")
    assert [one["path"] for one in found.unread] == ["epoch_3.pth"]


def test_a_slow_blow_up_is_traced_to_its_start():
    def inflate(epoch, model, optimizer):
        model.backbone[0].weight.data *= 1.6 if epoch >= 4 else 1

    found = diagnosed(before=inflate).divergence
    assert (found["step"], found["layers"]) == (4, ["backbone.0"])


def warm_up(optimizer):
    return lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 10 ** (step / STEPS - 4)))


def test_a_sudden_nan_is_not_blamed_on_the_warm_up():
    found = diagnosed(schedule=warm_up, nan_at=8)
    assert (found.divergence["step"], found.latest_sound) == (8, "epoch_7.pth")


def test_nan_from_the_start_leaves_nothing_to_resume():
    found = diagnosed(nan_at=1, epochs=3)
    assert (found.divergence["step"], found.latest_sound) == (1, None)


def test_nan_in_the_moments_alone_names_their_layer():
    trained_run(epochs=5)
    rewrite([4, 5], lambda saved: saved["optimizer"]["state"][6]["exp_avg_sq"].fill_(math.nan))
    found = explorer.history("run", drift=True).divergence
    assert (found["step"], found["layers"]) == (4, ["head"])


def test_what_else_changed_at_that_step_is_told():
    def meddle(epoch, model, optimizer):
        if epoch == 4:
            optimizer.state.clear()
            optimizer.param_groups[1].update(weight_decay=5.0, betas=(0.5, 0.9))

    trained_run(before=meddle, nan_at=4, epochs=4)
    for epoch, scale in (3, 65536.0), (4, 2.0):
        rewrite(
            [epoch], lambda saved, scale=scale: saved.update(scaler={"scale": scale, "growth_factor": 2.0})
        )
    changes = explorer.history("run", drift=True).divergence["changes"]
    assert [one["what"] for one in changes] == ["weight_decay", "betas", "moments", "loss_scale", "loss"]


@pytest.mark.parametrize("factor", [50, math.nan])
def test_a_spike_that_passes_is_a_setback_and_no_divergence(factor):
    trained_run(epochs=7)
    rewrite([4], lambda saved: saved["model"]["head.weight"].mul_(factor))
    found = explorer.history("run", drift=True)
    assert (found.divergence, found.latest_sound) == (None, "epoch_7.pth")
    assert [(one["step"], one["layers"]) for one in found.setbacks] == [(4, ["head"])]


def test_a_loss_that_leaps_and_stays_is_a_divergence():
    trained_run(epochs=7)
    rewrite([5, 6, 7], lambda saved: saved.update(loss=1000.0))
    assert explorer.history("run", drift=True).divergence["step"] == 5


HEALTHY = {
    "warm-up": {"schedule": warm_up},
    "restarts": {
        "schedule": lambda optimizer: lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 4 * STEPS)
    },
    "one cycle": {"schedule": lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.03, 10 * STEPS)},
    "late start": {"schedule": lambda optimizer: lr_scheduler.ConstantLR(optimizer, 0.01, 3 * STEPS)},
    "unfreezing": {"before": lambda epoch, model, _: model.backbone.requires_grad_(epoch > 4)},
    "uneven saves": {"kept": (1, 2, 3, 9)},
    "two saves": {"kept": (1, 9)},
}


@pytest.mark.parametrize("name", HEALTHY)
@pytest.mark.parametrize(("kind", "bare"), [("sgd", False), ("adam", True)])
def test_a_healthy_run_raises_no_alarm(name, kind, bare):
    found = diagnosed(kind, seed=len(name), bare=bare, **HEALTHY[name])
    assert (found.divergence, found.setbacks) == (None, [])


def test_another_run_in_the_folder_is_left_out():
    trained_run(epochs=3, nan_at=2)
    Path("run").rename("failed")
    trained_run(epochs=4)
    found = explorer.history(".", drift=True)
    assert found.divergence is None
    assert len(found.unread) == 3


def test_a_paddle_run_is_diagnosed():
    paddle.seed(0)
    model = paddle.nn.Sequential(paddle.nn.Linear(8, 16), paddle.nn.Tanh(), paddle.nn.Linear(16, 4))
    schedule = paddle.optimizer.lr.PiecewiseDecay([3 * STEPS + 1], [0.004, 2.0])
    optimizer = paddle.optimizer.Adam(schedule, parameters=model.parameters())
    for epoch in range(1, 7):
        for _ in range(STEPS):
            inputs = paddle.randn([32, 8])
            (model(inputs) - inputs[:, :4]).square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()
        paddle.save(model.state_dict(), f"epoch_{epoch}.pdparams")
        paddle.save(optimizer.state_dict(), f"epoch_{epoch}.pdopt")
    found = explorer.history(".", drift=True)
    assert found.divergence["reason"].startswith("The lr went from 0.004 to 2.")
    assert found.latest_sound == "epoch_3.pdparams"


@needs_corpus
def test_no_real_run_raises_an_alarm():
    folders = [*CORPUS.glob("*/"), *RUNS.glob("*/*/"), *RUNS.glob("*/")]
    runs = [folder for folder in folders if len(list_run(folder, Progress()).checkpoints) > 1]
    found = {folder: explorer.history(folder, drift=True) for folder in runs}
    assert len(found) > 20
    assert [folder for folder, one in found.items() if one.divergence or one.setbacks] == []


def test_a_jump_is_found_though_only_one_earlier_checkpoint_was_kept():
    assert diagnosed(jump=JUMP, nan_at=8, kept=range(3, 9)).divergence["step"] == 4


def test_noisy_losses_raise_no_alarm():
    trained_run(epochs=12)
    for noise in torch.randn(4, 12, generator=torch.Generator().manual_seed(0)):
        for epoch, loss in enumerate(noise.mul(0.5).exp().tolist(), 1):
            rewrite([epoch], lambda saved, loss=loss: saved.update(loss=loss))
        assert explorer.history("run", drift=True).divergence is None


def test_a_jump_in_the_second_of_two_optimizers_names_it_and_its_layers():
    torch.manual_seed(0)
    nets = {
        "generator": torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Linear(16, 6)),
        "critic": torch.nn.Sequential(torch.nn.Linear(6, 12), torch.nn.Linear(12, 1)),
    }
    model = torch.nn.ModuleDict(nets)
    optimizers = {
        f"{name}_opt": torch.optim.Adam(net.named_parameters(name), 0.002) for name, net in nets.items()
    }
    for epoch in range(1, 8):
        if epoch == 4:
            optimizers["critic_opt"].param_groups[0]["lr"] *= JUMP
        for inputs in torch.randn(STEPS, 32, 8):
            model.zero_grad()
            (model.critic(model.generator(inputs)) - inputs[:, :1]).square().mean().backward()
            for optimizer in optimizers.values():
                optimizer.step()
        states = {name: optimizer.state_dict() for name, optimizer in optimizers.items()}
        torch.save({"model": model.state_dict(), **states}, f"epoch_{epoch}.pth")
    found = explorer.history(".", drift=True).divergence
    assert (found["step"], set(found["layers"])) == (4, {"critic.0", "critic.1"})
    assert found["reason"].startswith("In critic_opt, group 0's lr went from 0.002 to 0.6.")
