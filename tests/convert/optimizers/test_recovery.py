"""What a .pdopt does not hold is read from its state, or asked for."""

import paddle
import pytest
import torch

import explorer
from explorer.core.messages import remedies_in
from explorer.core.remedies import Remedy
from tests.convert.runs import (
    models,
    save_paddle_run,
    step,
)
from tests.support import CORPUS, needs_corpus, save_run, train

EXPORT = ("export", "in.pdparams", "-o", "out.pth")


def run(name, steps, **arguments):
    with paddle.utils.unique_name.guard():
        layer = paddle.nn.Linear(1, 2)
        optimizer = getattr(paddle.optimizer, name)(1e-3, parameters=[layer.weight], **arguments)
        layer(paddle.ones([1, 1])).sum().backward()
        for _ in range(steps):
            optimizer.step()
    paddle.save(layer.state_dict(), "in.pdparams")
    paddle.save(optimizer.state_dict(), "in.pdopt")


def converted(source="in.pdparams", **given):
    """The first group, and the first parameter's step."""
    explorer.export(source, "out.pth", set={"lr": 1e-3, **given}, force=True)
    saved = torch.load("out.pth")["optimizer"]
    return saved["param_groups"][0], saved["state"][0]["step"]


@pytest.mark.parametrize(
    ("name", "steps", "betas"),
    [
        ("Adam", 1, (0.9, 0.999)),
        ("Adam", 5, (0.5, 0.999)),
        ("AdamW", 40, (0.8, 0.95)),
        ("Adam", 900, (0.9, 0.999)),
        ("Adam", 1500, (0.9, 0.98)),
        ("Adam", 1500, (0.9, 0.9999)),
        ("RAdam", 30, (0.95, 0.99)),
        ("NAdam", 30, (0.9, 0.99)),
        ("Adamax", 30, (0.83, 0.999)),
    ],
)
def test_betas_and_step_are_read_from_their_powers(name, steps, betas):
    run(name, steps, beta1=betas[0], beta2=betas[1])
    group, step = converted()
    assert (group["betas"], step) == (betas, steps)


@pytest.mark.parametrize(
    ("steps", "betas"),
    [(1200, (0.5, 0.999)), (1200, (0.85, 0.999)), (1200, (0.9, 0.9876)), (7, (0.9, 0.9876))],
)
def test_betas_that_the_powers_do_not_settle_are_asked_for_and_then_give_the_step(steps, betas):
    run("Adam", steps, beta1=betas[0], beta2=betas[1])
    with pytest.raises(explorer.ValueNeeded, match="betas"):
        converted()
    assert converted(betas=betas)[1] == steps


def test_one_given_beta_leaves_the_other_to_be_read():
    run("Adam", 20, beta1=0.8765, beta2=0.98)
    assert converted(beta1=0.8765)[0]["betas"] == (0.8765, 0.98)


def test_a_run_past_its_bias_correction_gets_a_count_that_it_has_reached():
    run("Adam", 1200, beta1=0.9, beta2=0.8)
    with pytest.raises(explorer.ValueNeeded, match="betas"):
        converted()
    assert 900 < converted(betas=(0.9, 0.8))[1] <= 1200


def test_a_given_step_overrules_the_count():
    run("Adam", 1200, beta1=0.9, beta2=0.8)
    assert converted(betas=(0.9, 0.8), step=1200)[1] == 1200


@pytest.mark.parametrize("steps", [3, 5000, 80_000, 3_000_000])
def test_what_we_wrote_shows_its_betas_on_the_way_back(steps):
    model = torch.nn.Linear(1, 2)
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    for state in optimizer.state.values():
        state["step"].fill_(steps)
    explorer.export(save_run("in.pth", model, optimizer), "in.pdparams")
    group, step = converted()
    assert group["betas"] == (0.9, 0.999)
    assert step == steps or 90_000 < step < steps


def test_nadams_beta1_is_asked_for_where_its_product_contradicts_the_default():
    run("NAdam", 10, beta1=0.8)
    with pytest.raises(explorer.ValueNeeded, match=r"beta1 of 0\.9"):
        converted()
    assert converted(beta1=0.8)[1] == 10


@pytest.mark.parametrize("centered", [False, True])
def test_rmsprop_is_asked_its_momentum(centered):
    run("RMSProp", 2, centered=centered, momentum=0.5)
    with pytest.raises(explorer.ValueNeeded, match="momentum"):
        converted()


@pytest.mark.parametrize("centered", [False, True])
def test_rmsprop_shows_whether_it_was_centered(centered):
    run("RMSProp", 2, centered=centered, momentum=0.5)
    assert converted(momentum=0.5)[0]["centered"] == centered


def save_paddle_adam(**arguments):
    ours, theirs = models()
    optimizer = paddle.optimizer.Adam(0.01, parameters=theirs.parameters(), **arguments)
    step(range(3), ours, None, theirs, optimizer)
    save_paddle_run("in", theirs, optimizer)


def test_a_learning_rate_that_was_not_saved_is_asked_for(ckpt):
    save_paddle_adam()
    assert "--set lr=" in ckpt(*EXPORT, status=2).err


def test_weight_decay_raises_the_question_of_adam_or_adamw(ckpt):
    save_paddle_adam()
    assert "--set kind=AdamW" in ckpt(*EXPORT, "--set", "lr=1e-3", "--set", "weight_decay=0.1", status=2).err


def test_the_report_says_where_each_setting_came_from(ckpt):
    save_paddle_adam()
    printed = ckpt(*EXPORT, "--set", "lr=1e-3").out
    assert "beta1 = 0.9; beta2 = 0.999" in printed
    assert "Paddle's defaults were written: eps = 1e-8; weight_decay = 0" in printed
    assert "torch.optim.Adam(param_groups, lr=0.001" in printed


def test_the_warning_about_defaults_has_its_remedy_as_data():
    save_paddle_adam()
    (warning,) = explorer.export("in.pdparams", "out.pth", set={"lr": 1e-3}).plan.warnings
    assert remedies_in(warning) == [Remedy("set", blank="KEY=VALUE")]


def test_a_whole_models_step_is_read():
    save_paddle_adam()
    assert converted()[1] == 3


def test_the_weights_alone_need_no_settings(ckpt):
    save_paddle_adam()
    ckpt(*EXPORT, "--weights-only")
    assert "fc.weight" in torch.load("out.pth")


def test_betas_that_do_not_fit_the_state_are_asked_for():
    save_paddle_adam(beta2=0.95)
    with pytest.raises(explorer.ValueNeeded, match="does not fit betas"):
        explorer.export("in.pdopt", "out.pth", set={"lr": 0.01, "betas": (0.9, 0.999)})


def test_rmsprop_takes_its_settings_in_paddles_words_and_meaning(ckpt):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4))
    optimizer = torch.optim.RMSprop(model.parameters())
    model(torch.ones(3)).sum().backward()
    optimizer.step()
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "start.pth")
    ckpt("export", "start.pth", "-o", "in.pdparams")
    ckpt(*EXPORT, "--set", "lr=0.1", "--set", "epsilon=1e-4", "--set", "rho=0.9")
    (group,) = torch.load("out.pth")["optimizer"]["param_groups"]
    assert (group["eps"], group["alpha"]) == (pytest.approx(1e-2), 0.9)


@needs_corpus
@pytest.mark.parametrize(
    ("name", "steps"), [("pd-cnnvis/0", 938), ("pd-cnnvis/2", 2814), ("pd-science/latest", 1000)]
)
def test_other_peoples_runs_show_their_steps(name, steps):
    assert converted(CORPUS / f"{name}.pdparams")[1] == steps
