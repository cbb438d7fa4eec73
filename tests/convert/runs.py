"""The same steps of training in both real frameworks."""

import warnings

import numpy as np
import paddle
import torch
from paddle import nn as pn
from torch import nn as tn

# torch's class and arguments; Paddle's; the largest weight difference allowed.
OPTIMIZERS = {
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
WITH_PADDLE_TWIN = [case for case, (_, _, paddle_name, *_) in OPTIMIZERS.items() if paddle_name]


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


def torch_optimizer(case, model):
    name, arguments, *_ = OPTIMIZERS[case]
    return getattr(torch.optim, name)(model.parameters(), **{"lr": 0.01, **arguments})


def save_paddle_run(stem, model, optimizer):
    paddle.save(model.state_dict(), f"{stem}.pdparams")
    with warnings.catch_warnings():
        # Plain SGD has no state.
        warnings.filterwarnings("ignore", "The input state dict is empty")
        paddle.save(optimizer.state_dict(), f"{stem}.pdopt")
