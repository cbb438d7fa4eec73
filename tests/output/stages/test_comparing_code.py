"""The lines that compare the source's model with the fitted one are run here, in the real frameworks."""

import re
from collections import OrderedDict

import paddle
import pytest
import torch

from explorer import export

SUFFIXES = {torch: ".pth", paddle: ".pdparams"}


def network(framework, names, kind="linear", classes=3, activation="Tanh"):
    nn = framework.nn
    first = {
        "linear": lambda: [nn.Linear(5, 6)],
        "tokens": lambda: [nn.Embedding(9, 6)],
        "images": lambda: [(nn.Conv2d if framework is torch else nn.Conv2D)(3, 6, 224), nn.Flatten()],
    }[kind]()
    layers = [*first, getattr(nn, activation)(), nn.Dropout(), nn.Linear(6, classes)]
    named = [
        (names[0], layers[0]),
        *((f"f{at}", one) for at, one in enumerate(layers[1:-1])),
        (names[1], layers[-1]),
    ]
    return nn.Sequential(OrderedDict(named)) if framework is torch else nn.Sequential(*named)


def saved(framework, model, stem):
    framework.save(model.state_dict(), f"{stem}{SUFFIXES[framework]}")
    return f"{stem}{SUFFIXES[framework]}"


def difference(report, source, target, capsys):
    exec(report.plan.fit.comparing_code, {"source": source, "target": target})
    return float(re.search(r"Largest difference: (\S+)", capsys.readouterr().out)[1])


@pytest.mark.parametrize(
    ("ours", "theirs", "kind"),
    [
        (torch, torch, "tokens"),
        (torch, paddle, "images"),
        (paddle, torch, "linear"),
        (paddle, paddle, "tokens"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_right_fit_shows_no_difference(ours, theirs, kind, capsys):
    names = ("embedding", "head") if kind == "tokens" else ("stem", "head")
    source = saved(ours, network(ours, names, kind), "source")
    target = network(theirs, (names[0], "classifier"), kind)
    report = export(source, f"out{SUFFIXES[theirs]}", like=saved(theirs, target, "template"))
    assert difference(report, network(ours, names, kind), target, capsys) < 1e-3


def test_models_whose_code_differs_show_a_difference(capsys):
    torch.manual_seed(0)
    source, target = network(torch, "ab"), network(torch, "xy", activation="Sigmoid")
    report = export(saved(torch, source, "source"), "out.pth", like=saved(torch, target, "template"))
    assert difference(report, source, target, capsys) > 0.01


def test_the_classes_that_a_grown_head_shares_are_compared(capsys):
    source, target = network(torch, "ab"), network(torch, "xy", classes=7)
    like = saved(torch, target, "template")
    report = export(saved(torch, source, "source"), "out.pth", like=like, misshapen="overlap")
    assert difference(report, source, target, capsys) < 1e-6


@pytest.mark.parametrize(
    ("out", "options"),
    [
        ("out.pth", {}),
        ("out.safetensors", {"weights_only": True}),
        ("out.npz", {"weights_only": True}),
        ("model.safetensors", {"weights_only": True, "max_shard_size": "100"}),
    ],
)
def test_wrapped_weights_are_found_under_odd_keys_and_in_any_output(out, options, capsys):
    weights = {f"module._orig_mod.{key}": value for key, value in network(torch, "ab").state_dict().items()}
    torch.save({"it's/a\n{key}": [weights], "epoch": 3}, "it's {0}.pth")
    target = network(torch, "xy")
    report = export("it's {0}.pth", out, like=saved(torch, target, "template"), **options)
    assert difference(report, network(torch, "ab"), target, capsys) < 1e-6


def test_a_folder_of_shards_is_loaded_as_the_source(capsys):
    trained = saved(torch, network(torch, "ab"), "source")
    export(trained, "shards/", max_shard_size="100")
    target = network(torch, "xy")
    report = export("shards", "out.pth", like=saved(torch, target, "template"), weights_only=True)
    assert difference(report, network(torch, "ab"), target, capsys) < 1e-6


def test_a_pickled_model_is_left_for_the_user_to_load(capsys):
    source, target = network(torch, "ab"), network(torch, "xy")
    torch.save(source, "whole.pth")
    report = export("whole.pth", "out.pth", like=saved(torch, target, "template"), weights_only=True)
    assert "torch.load('whole.pth'" not in report.plan.fit.comparing_code
    assert difference(report, source, target, capsys) < 1e-6
