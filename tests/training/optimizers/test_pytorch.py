"""Each of torch's optimizers, as a state_dict or pickled whole."""

import warnings

import pytest
import torch
from torch import nn, optim

import explorer
from explorer.training.optimizers import catalog
from tests.support import Small, assert_same, save_run, train, two_groups
from tests.training.runs import names_in

KINDS = [
    "SGD",
    "Adagrad",
    "RMSprop",
    "Adadelta",
    "Adam",
    "Adamax",
    "SparseAdam",
    "ASGD",
    "Rprop",
    "LBFGS",
    "AdamW",
    "NAdam",
    "RAdam",
    "Adafactor",
    "Muon",
]


def build(kind):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(7, 4, sparse=kind == "SparseAdam"), nn.Linear(4, 3, bias=False))
    parameters = model[0].parameters() if kind == "SparseAdam" else model.parameters()
    return model, getattr(optim, kind)(
        parameters, lr=0.01, **({"momentum": 0.9} if kind in ("SGD", "RMSprop") else {})
    )


def descend(model, optimizer, steps):
    def loss():
        optimizer.zero_grad()
        value = model(torch.arange(5)).square().sum()
        value.backward()
        return value

    for _ in range(steps):
        optimizer.step(loss)


@pytest.fixture(scope="module", params=KINDS)
def stepped_kind(request, tmp_path_factory):
    """Each of torch's optimizers, and a checkpoint of it after three steps."""
    model, optimizer = build(request.param)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        descend(model, optimizer, 3)
    path = tmp_path_factory.mktemp("optimizer") / "in.pth"
    save_run(path, model, optimizer)
    return request.param, path


def test_each_optimizer_is_recognised(stepped_kind):
    kind, path = stepped_kind
    (found,) = explorer.info(path, layers=True)["optimizers"]
    assert found["kind"] == kind


def test_each_optimizers_buffers_and_settings_are_explained(stepped_kind):
    (found,) = explorer.info(stepped_kind[1])["optimizers"]
    assert all(found["buffers"].values())
    assert set(found["groups"][0]["settings"]) <= set(catalog.HYPERPARAMETERS)


def test_each_optimizers_parameters_are_named(stepped_kind):
    assert names_in(stepped_kind[1])[0] == "0.weight"


def setting_to_edit(kind):
    return ("etas", (0.4, 1.3)) if kind == "Rprop" else ("lr", 0.02)


@pytest.mark.filterwarnings("ignore")
def test_each_optimizer_resumes_from_an_edit_bit_for_bit(stepped_kind):
    kind, path = stepped_kind
    key, value = setting_to_edit(kind)
    explorer.edit(path, "out.pth", set={key: value})
    saved = torch.load("out.pth")
    resumed_model, resumed = build(kind)
    resumed_model.load_state_dict(saved["model"])
    resumed.load_state_dict(saved["optimizer"])
    descend(resumed_model, resumed, 2)

    model, optimizer = build(kind)
    descend(model, optimizer, 3)
    optimizer.param_groups[0][key] = value
    descend(model, optimizer, 2)
    assert_same(resumed_model.state_dict(), model.state_dict())


def test_editing_a_setting_leaves_each_optimizers_state_alone(stepped_kind):
    kind, path = stepped_kind
    explorer.edit(path, "out.pth", set=dict([setting_to_edit(kind)]))
    assert_same(torch.load("out.pth")["optimizer"]["state"], torch.load(path)["optimizer"]["state"])


@pytest.fixture
def pickled_run():
    model = Small()
    optimizer = optim.Adam(two_groups(model), 0.1)
    scheduler = optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 5)
    train(model, optimizer, 2, scheduler)
    torch.save({"scheduler": scheduler, "model": model, "optimizer": optimizer}, "in.pth")
    return "in.pth"


def test_a_pickled_optimizer_and_scheduler_stay_linked_after_an_edit(pickled_run):
    explorer.edit(pickled_run, "out.pth", lr_mult={"head.weight": 3})
    saved = torch.load("out.pth", weights_only=False)
    assert saved["scheduler"].optimizer is saved["optimizer"]
    assert saved["scheduler"].base_lrs == [0.1, 0.3]
    assert saved["optimizer"].param_groups[1]["params"][0] is saved["model"].head.weight
    assert saved["model"].head.weight in saved["optimizer"].state


def test_a_pickled_optimizer_is_named_exactly(pickled_run):
    (found,) = explorer.info(pickled_run)["optimizers"]
    assert found["groups"][1]["params"] == ["head.weight", "head.bias"]
    assert found["groups"][1]["certainty"] == ["exact"] * 2


def test_an_unknown_optimizer_is_shown_in_full():
    state = {"state": {7: {"m": torch.ones(2)}}, "param_groups": [{"lr": 1.0, "zeta": [1, 2], "params": [7]}]}
    torch.save([{"w": torch.ones(2)}, state], "in.pth")
    (found,) = explorer.info("in.pth")["optimizers"]
    assert (found["path"], found["kind"], found["buffers"]) == ("1", "unknown", {"m": ""})
    assert (found["groups"][0]["settings"], found["groups"][0]["params"]) == (
        {"lr": 1.0, "zeta": [1, 2]},
        ["w"],
    )


def test_update_sizes_are_those_of_the_last_real_step():
    model = Small()
    optimizer = optim.Adam(model.parameters(), 0.01)
    train(model, optimizer, 4)
    before = model.head.weight.detach().clone()
    train(model, optimizer, 1, seed=1)
    layer = explorer.info(save_run("in.pth", model, optimizer), layers=True)["optimizers"][0]["layers"][-2]
    weight = model.head.weight.detach()
    expected = [
        weight.norm(),
        optimizer.state[model.head.weight]["exp_avg"].norm(),
        (weight - before).norm() / weight.norm(),
    ]
    assert [layer[key] for key in ("weight_norm", "momentum_norm", "relative_update")] == pytest.approx(
        list(map(float, expected)), rel=1e-4
    )
