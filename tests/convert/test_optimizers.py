"""Three steps in one framework, a conversion, and three more in both."""

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pn
from torch import nn as tn

import explorer
from tests.support import Small, files_here, save_run, train

pytestmark = pytest.mark.filterwarnings("ignore")

# torch's class and arguments; Paddle's; the largest weight difference allowed.
PAIRS = {
    "SGD": ("SGD", {"weight_decay": 0.1}, "SGD", {"weight_decay": 0.1}, 3e-7),
    "Momentum": (
        "SGD",
        {"momentum": 0.8, "weight_decay": 0.1},
        "Momentum",
        {"momentum": 0.8, "weight_decay": 0.1},
        3e-7,
    ),
    "Nesterov": ("SGD", {"momentum": 0.9, "nesterov": True}, "Momentum", {"use_nesterov": True}, 3e-7),
    "dampening": ("SGD", {"momentum": 0.9, "dampening": 0.5}, None, None, 3e-7),
    "Adam": (
        "Adam",
        {"betas": (0.8, 0.99), "weight_decay": 0.1},
        "Adam",
        {"beta1": 0.8, "beta2": 0.99, "weight_decay": 0.1},
        3e-7,
    ),
    "AdamW": ("AdamW", {"weight_decay": 0.1}, "AdamW", {"weight_decay": 0.1}, 3e-7),
    "amsgrad": ("Adam", {"amsgrad": True}, "Adam", {"amsgrad": True}, 3e-7),
    "Adagrad": ("Adagrad", {}, "Adagrad", {}, 3e-7),
    "Adadelta": ("Adadelta", {"lr": 0.5, "rho": 0.95}, "Adadelta", {"learning_rate": 0.5}, 3e-7),
    "Adamax": ("Adamax", {}, "Adamax", {}, 3e-7),
    "RMSprop": (
        "RMSprop",
        {"momentum": 0.5, "centered": True, "alpha": 0.95},
        "RMSProp",
        {"momentum": 0.5, "centered": True, "epsilon": 1e-16},
        3e-7,
    ),
    "NAdam": ("NAdam", {}, "NAdam", {}, 5e-7),
    "RAdam": ("RAdam", {}, "RAdam", {}, 3e-7),
    "Rprop": ("Rprop", {}, "Rprop", {}, 3e-7),
}


def models():
    """The attention's state must be split in three, and the Linear's transposed."""
    torch.manual_seed(0)
    paddle.seed(0)
    ours = tn.ModuleDict(
        {
            "conv": tn.Conv2d(1, 2, 2),
            "bn": tn.BatchNorm2d(2),
            "attn": tn.MultiheadAttention(4, 2),
            "fc": tn.Linear(4, 3),
        }
    )
    layers = {
        "conv": pn.Conv2D(1, 2, 2),
        "bn": pn.BatchNorm2D(2),
        "attn": pn.MultiHeadAttention(4, 2),
        "fc": pn.Linear(4, 3),
    }
    return ours, pn.LayerDict(layers)


@pytest.fixture(autouse=True)
def fresh_paddle_script():
    with paddle.utils.unique_name.guard():
        yield


def in_paddle_layout(values):
    """Written apart from the product, as its check."""
    turned = {}
    for key, value in values.items():
        if "in_proj" in key:
            turned |= {
                key.replace("in_proj_", f"{name}_proj."): part.T
                for name, part in zip("qkv", np.split(value, 3), strict=True)
            }
        else:
            turned[key] = value.T if value.ndim == 2 else value
    return turned


def step(seeds, ours, optimizer=None, theirs=None, paddle_optimizer=None):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        gradients = {
            key: rng.normal(size=value.shape).astype("float32") for key, value in ours.named_parameters()
        }
        if optimizer:
            for key, parameter in ours.named_parameters():
                parameter.grad = torch.tensor(gradients[key])
            optimizer.step()
        if paddle_optimizer:
            parameters = dict(theirs.named_parameters())
            paddle_optimizer.clear_grad()
            sum(
                (parameters[key] * paddle.to_tensor(value.copy())).sum()
                for key, value in in_paddle_layout(gradients).items()
            ).backward()
            paddle_optimizer.step()


def assert_agree(ours, theirs, tolerance):
    for key, value in in_paddle_layout(
        {key: value.detach().numpy() for key, value in ours.named_parameters()}
    ).items():
        np.testing.assert_allclose(
            theirs.state_dict()[key].numpy(), value, rtol=0, atol=tolerance, err_msg=key
        )


def built_by(code, model):
    scope = {"model": model, "torch": torch, "paddle": paddle}
    exec(code, scope)
    return scope["optimizer"]


def resume_in_paddle(theirs, **choices):
    return built_by(explorer.export("in.pth", "out.pdparams", **choices).plan.code, theirs)


@pytest.mark.parametrize("pair", PAIRS)
def test_torch_training_goes_on_in_paddle(pair):
    name, arguments, _, _, tolerance = PAIRS[pair]
    ours, theirs = models()
    optimizer = getattr(torch.optim, name)(ours.parameters(), **{"lr": 0.01, **arguments})
    step(range(3), ours, optimizer)
    save_run("in.pth", ours, optimizer)
    step(range(3, 6), ours, optimizer, theirs, resume_in_paddle(theirs))
    assert_agree(ours, theirs, tolerance)


@pytest.mark.parametrize("pair", [pair for pair in PAIRS if PAIRS[pair][2]])
def test_paddle_training_goes_on_in_torch(pair):
    _, _, name, arguments, tolerance = PAIRS[pair]
    ours, theirs = models()
    arguments = {"learning_rate": 0.01, **arguments}
    paddle_optimizer = getattr(paddle.optimizer, name)(parameters=theirs.parameters(), **arguments)
    step(range(3), ours, None, theirs, paddle_optimizer)
    paddle.save(theirs.state_dict(), "in.pdparams")
    paddle.save(paddle_optimizer.state_dict(), "in.pdopt")
    given = {key: value for key, value in arguments.items() if key != "amsgrad"} | {"kind": name}
    optimizer = built_by(explorer.export("in.pdparams", "out.pth", set=given).plan.code, ours)
    saved = torch.load("out.pth")
    assert list(saved) == ["model", "optimizer"]
    ours.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    step(range(3, 6), ours, optimizer, theirs, paddle_optimizer)
    assert_agree(ours, theirs, tolerance)


@pytest.mark.parametrize("pair", PAIRS)
def test_a_training_checkpoint_compares_as_the_same_as_its_conversion(pair):
    name, arguments, *_ = PAIRS[pair]
    ours, _ = models()
    optimizer = getattr(torch.optim, name)(ours.parameters(), **{"lr": 0.01, **arguments})
    step(range(3), ours, optimizer)
    explorer.export(save_run("in.pth", ours, optimizer, epoch=3), "out.pdparams")
    for sides in (("in.pth", "out.pdparams"), ("out.pdparams", "in.pth")):
        found = explorer.diff(*sides)
        assert found.same, found.summary
        assert any(entry["role"] == "optimizer" for entry in found.tensors) == bool(optimizer.state)


@pytest.mark.parametrize("pair", [pair for pair in PAIRS if PAIRS[pair][2]])
def test_state_that_each_framework_trained_and_saved_is_compared_by_parameter(pair):
    name, arguments, paddle_name, paddle_arguments, _ = PAIRS[pair]
    ours, theirs = models()
    torch.save(ours.state_dict(), "start.pth")
    explorer.export("start.pth", "start.pdparams")
    theirs.set_state_dict(paddle.load("start.pdparams"))
    optimizer = getattr(torch.optim, name)(ours.parameters(), **{"lr": 0.01, **arguments})
    paddle_optimizer = getattr(paddle.optimizer, paddle_name)(
        parameters=theirs.parameters(), **{"learning_rate": 0.01, **paddle_arguments}
    )
    step(range(3), ours, optimizer, theirs, paddle_optimizer)
    paddle.save(theirs.state_dict(), "b.pdparams")
    paddle.save(paddle_optimizer.state_dict(), "b.pdopt")
    found = explorer.diff(save_run("a.pth", ours, optimizer), "b.pdparams", atol=1e-6, rtol=1e-4)
    assert found.same, found.summary

    buffers = {key: value for key, value in optimizer.state[ours["fc"].weight].items() if value.ndim}
    for value in buffers.values():
        value[2, 1] += 1
    found = explorer.diff("b.pdparams", save_run("a.pth", ours, optimizer), atol=1e-6, rtol=1e-4)
    changed = [(entry["b"], entry["share_changed"]) for entry in found.tensors if entry["status"] != "same"]
    assert sorted(changed) == [(f"optimizer/state/8/{key}", 1 / 12) for key in sorted(buffers)]


@pytest.mark.parametrize(
    ("name", "arguments", "says"),
    [
        ("Adam", {"amsgrad": True}, "10 optimizer tensors removed"),
        ("SGD", {"momentum": 0.9}, "SGD in A, but Adam"),
    ],
)
def test_state_that_the_paddle_side_lacks_is_not_passed_over(name, arguments, says, ckpt):
    ours, _ = models()
    optimizer = torch.optim.Adam(ours.parameters())
    step(range(1), ours, optimizer)
    explorer.export(save_run("a.pth", ours, optimizer), "b.pdparams")
    optimizer = getattr(torch.optim, name)(ours.parameters(), lr=0.0, **arguments)
    step(range(1), ours, optimizer)
    assert says in ckpt("diff", save_run("a.pth", ours, optimizer), "b.pdparams", status=1).out


@pytest.mark.parametrize("name", ["Adam", "AdamW", "NAdam", "RAdam", "Adamax", "RMSprop"])
def test_groups_a_template_and_parameters_without_state_carry_over(name):
    pn.Linear(1, 1)  # shifts Paddle's numbering
    ours, theirs = models()
    paddle.save(theirs.state_dict(), "like.pdparams")
    rest = [pair for pair in ours.named_parameters() if not pair[0].startswith("fc")]
    groups = [
        {"params": rest},
        {"params": ours["fc"].named_parameters("fc"), "lr": 0.05, "weight_decay": 0.0},
    ]
    optimizer = getattr(torch.optim, name)(groups, lr=0.01, weight_decay=0.1)
    step(range(3), ours, optimizer)
    del optimizer.state[ours["conv"].weight]
    save_run("in.pth", ours, optimizer)
    step(range(3, 9), ours, optimizer, theirs, resume_in_paddle(theirs, like="like.pdparams"))
    assert_agree(ours, theirs, 1e-5)


def save_paddle_adam(**arguments):
    ours, theirs = models()
    optimizer = paddle.optimizer.Adam(0.01, parameters=theirs.parameters(), **arguments)
    step(range(3), ours, None, theirs, optimizer)
    paddle.save(theirs.state_dict(), "in.pdparams")
    paddle.save(optimizer.state_dict(), "in.pdopt")


def test_what_a_pdopt_lacks_is_asked_for_and_defaults_are_listed(ckpt):
    save_paddle_adam()
    export = ("export", "in.pdparams", "-o", "out.pth")
    assert "--set lr=" in ckpt(*export, status=2).err
    assert "--set kind=AdamW" in ckpt(*export, "--set", "lr=1e-3", "--set", "weight_decay=0.1", status=2).err
    printed = ckpt(*export, "--set", "lr=1e-3").out
    assert "beta1 = 0.9; beta2 = 0.999" in printed
    assert "Paddle's defaults were written: eps = 1e-8; weight_decay = 0" in printed
    assert "torch.optim.Adam(param_groups, lr=0.001" in printed
    assert torch.load("out.pth")["optimizer"]["state"][0]["step"] == 3
    ckpt(*export, "--weights-only", "--force")
    assert "fc.weight" in torch.load("out.pth")


def test_betas_that_do_not_fit_the_state_are_asked_for():
    save_paddle_adam(beta2=0.95)
    with pytest.raises(explorer.ValueNeeded, match="does not fit betas"):
        explorer.export("in.pdopt", "out.pth", set={"lr": 0.01, "betas": (0.9, 0.999)})


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("ASGD", {}), ("Adafactor", {}), ("Adagrad", {"lr_decay": 0.1}), ("Adam", {"maximize": True})],
)
def test_an_optimizer_without_equivalent_is_refused_offering_weights_only(name, arguments):
    model = Small()
    optimizer = getattr(torch.optim, name)(model.parameters(), **arguments)
    train(model, optimizer)
    with pytest.raises(explorer.Refused, match="--weights-only"):
        explorer.export(save_run("in.pth", model, optimizer), "out.pdparams")
    explorer.export("in.pth", "out.pdparams", weights_only=True)
    assert files_here() == ["in.pth", "out.pdparams"]


def test_an_old_adam_file_with_decay_is_asked_about_and_the_pair_is_never_half_replaced():
    model = Small()
    optimizer = torch.optim.AdamW(model.parameters())
    train(model, optimizer)
    del optimizer.param_groups[0]["decoupled_weight_decay"]
    with pytest.raises(explorer.ChoiceNeeded, match="kind=AdamW"):
        explorer.export(save_run("in.pth", model, optimizer), "out.pdparams")
    paddle.save({}, "out.pdopt")
    with pytest.raises(explorer.Refused, match=r"out\.pdopt exists"):
        explorer.export("in.pth", "out.pdparams", set={"kind": "AdamW"})
    assert files_here() == ["in.pth", "out.pdopt"]


def test_rmsprop_takes_its_settings_in_paddles_words_and_meaning(ckpt):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4))
    optimizer = torch.optim.RMSprop(model.parameters())
    model(torch.ones(3)).sum().backward()
    optimizer.step()
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "in.pth")
    ckpt("export", "in.pth", "-o", "twin.pdparams")
    ckpt(
        "export",
        "twin.pdparams",
        "-o",
        "out.pth",
        "--set",
        "lr=0.1",
        "--set",
        "epsilon=1e-4",
        "--set",
        "rho=0.9",
    )
    (group,) = torch.load("out.pth")["optimizer"]["param_groups"]
    assert (group["eps"], group["alpha"]) == (pytest.approx(1e-2), 0.9)
