import copy
from pathlib import Path

import pytest
import torch
from torch import nn, optim

import explorer
from explorer.training.optimizers import catalog
from tests.support import Small, assert_same, files_here, save_run, tagged, three_group_run, train, two_groups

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


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_each_optimizer_is_recognised_explained_and_resumes_bit_for_bit(kind):
    model, optimizer = build(kind)
    descend(model, optimizer, 3)
    (found,) = explorer.info(save_run("in.pth", model, optimizer), layers=True)["optimizers"]
    assert found["kind"] == kind
    assert all(found["buffers"].values())
    assert set(found["groups"][0]["settings"]) <= set(catalog.HYPERPARAMETERS)
    assert found["groups"][0]["params"][0] == "0.weight"

    key, value = ("etas", (0.4, 1.3)) if kind == "Rprop" else ("lr", 0.02)
    explorer.edit("in.pth", "out.pth", set={key: value})
    saved = torch.load("out.pth")
    assert_same(saved["optimizer"]["state"], torch.load("in.pth")["optimizer"]["state"])
    resumed_model, resumed = build(kind)
    resumed_model.load_state_dict(saved["model"])
    resumed.load_state_dict(saved["optimizer"])
    optimizer.param_groups[0][key] = value
    descend(model, optimizer, 2)
    descend(resumed_model, resumed, 2)
    assert_same(resumed_model.state_dict(), model.state_dict())


def test_multipliers_are_shown_and_an_edit_changes_only_what_was_asked(ckpt):
    model, optimizer = three_group_run()
    train(model, optimizer)
    with tagged("cuda:0"):
        save_run("in.pth", model, optimizer, epoch=3)
    (found,) = ckpt("info", "in.pth", "--json").json["optimizers"]
    assert [(len(g["params"]), g["lr_mult"], g["decay_mult"]) for g in found["groups"]] == [
        (88, 1, 1),
        (4, 1, 1),
        (1, 10, 1),
    ]
    changes = ckpt("edit", "in.pth", "-o", "out.pth", "--lr-mult", "2=5", "--json").json["changes"]
    assert changes == [{"path": "optimizer/param_groups/2/lr", "old": 1.0, "new": 0.5}]
    expected = torch.load("in.pth", map_location="cpu")
    expected["optimizer"]["param_groups"][2]["lr"] = 0.5
    assert_same(torch.load("out.pth", map_location="cpu"), expected)
    assert {tensor["device"] for tensor in explorer.info("out.pth")["tensors"]} == {"cuda:0"}
    assert ckpt("edit", "out.pth", "-o", "again.pth", "--lr-mult", "2=5", "--json").json["changes"] == []


@pytest.fixture
def run():
    model = Small()
    optimizer = optim.AdamW(two_groups(model, name="head"), lr=0.1, weight_decay=0.01)
    train(model, optimizer)
    save_run(
        "in.pth",
        model,
        optimizer,
        optim.lr_scheduler.CosineAnnealingLR(optimizer, 9),
        epoch=3,
        meta={"tag": "a", "ok": True},
    )
    return model, optimizer


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--lr-mult 0=abc", "not a number"),
        ("--lr-mult 0=nan", "finite"),
        ("--lr-mult 0=-1", "negative"),
        ("--base-lr inf", "finite"),
        ("--lr-mult 7=1", "no group 7"),
        ("--lr-mult neck.*=1", "matches no group"),
        ("--lr-mult 3", "not of the form"),
        ("--set betas=0.9,1", "not including, 1"),
        ("--set betas=0.9", "takes 2 values"),
        ("--set 0:momentum=0.9", "no setting called momentum"),
        ("--set epoch=2.5", "whole number"),
        ("--set tag=b", "meta/tag"),
        ("--set model=1", "not a plain value"),
        ("--set T_max=0", "1 or more"),
        ("--drop-group 0-1", "at least one group"),
        ("--optimizer model --base-lr 1", "no optimizer at model"),
        ("", "No edit was given"),
    ],
)
def test_a_bad_edit_is_refused_and_writes_nothing(arguments, cause, run, ckpt):
    assert cause in ckpt("edit", "in.pth", "-o", "out.pth", *arguments.split(), status=2).err
    assert files_here() == ["in.pth"]


def test_values_keep_their_types(run, ckpt):
    sets = (
        "epoch=1e1",
        "meta/tag=007",
        "meta/ok=no",
        "head:betas=(0.8, 0.9)",
        "optimizer/param_groups/0/betas/1=0.5",
        "eps=1e-6",
    )
    ckpt("edit", "in.pth", "-o", "out.pth", *(word for one in sets for word in ("--set", one)))
    saved = torch.load("out.pth")
    assert_same([saved["epoch"], saved["meta"]], [10, {"tag": "007", "ok": False}])
    assert [(group["betas"], group["eps"]) for group in saved["optimizer"]["param_groups"]] == [
        ((0.9, 0.5), 1e-6),
        ((0.8, 0.9), 1e-6),
    ]


def resume_with(code, model, path):
    scope = {"model": model, "torch": torch}
    exec(code, scope)
    scope["optimizer"].load_state_dict(torch.load(path)["optimizer"])
    return scope["optimizer"]


@pytest.mark.parametrize(
    ("edit", "sizes"),
    [
        ({"lr_mult": {"backbone.0": 0.1}, "decay_mult": {"*.bias": 0}}, [2, 1, 1, 2, 1, 1]),
        ({"split": "*.1.*"}, [4, 2, 2]),
        ({"merge": "1,0"}, [8]),
        ({"drop_group": "backbone.2.*"}, [4, 2]),
        ({"one_group_each": True}, [1] * 8),
    ],
)
def test_after_regrouping_the_generated_code_puts_every_buffer_on_its_own_parameter(edit, sizes, run):
    model, optimizer = run
    resumed = resume_with(explorer.edit("in.pth", "out.pth", **edit).plan.code, model, "out.pth")
    assert [len(group["params"]) for group in resumed.param_groups] == sizes
    assert len(resumed.state) == sum(sizes) == len(torch.load("out.pth")["optimizer"]["state"])
    for parameter, state in resumed.state.items():
        assert_same(state, optimizer.state[parameter])
    assert len(torch.load("out.pth")["scheduler"]["base_lrs"]) == len(sizes)
    if "lr_mult" in edit:
        settings = {
            name: (group["lr"], group["weight_decay"])
            for group in resumed.param_groups
            for name in group["param_names"]
        }
        assert settings == {
            name: (0.01 if name.startswith("backbone.0") else 0.1, 0 if "bias" in name else 0.01)
            for name, _ in model.named_parameters()
        }


def test_groups_without_names_get_code_that_goes_by_position(run):
    model, optimizer = run
    torch.save({"optimizer": optimizer.state_dict()}, "alone.pth")
    scope = {"torch": torch, "optimizer": optim.AdamW(two_groups(model))}
    exec(explorer.edit("alone.pth", "out.pth", merge="1,0").plan.code, scope)
    scope["optimizer"].load_state_dict(torch.load("out.pth")["optimizer"])
    assert all(
        torch.equal(scope["optimizer"].state[p]["exp_avg"], optimizer.state[p]["exp_avg"])
        for p in model.parameters()
    )


def test_a_key_that_looks_like_code_stays_text_in_the_script():
    name = "a\"]]}]; import os; os.mkdir('ran') #\n"
    model = nn.ModuleDict({"b": nn.Linear(2, 3), name.replace(".", "_"): nn.Linear(3, 4)})
    optimizer = optim.SGD(model.parameters(), 0.1, 0.9)
    train(model, optimizer)
    code = explorer.edit(save_run("in.pth", model, optimizer), "out.pth", split="b.*").plan.code
    assert len(resume_with(code, model, "out.pth").param_groups) == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize("kind", ["Adam", "Adagrad"])
def test_a_group_can_be_added_for_weights_that_were_frozen(kind):
    model = Small()
    optimizer = getattr(optim, kind)(model.head.parameters())
    train(model, optimizer)
    report = explorer.edit(
        save_run("in.pth", model, optimizer), "out.pth", add_group="backbone.*", lr_mult={1: 0.1}
    )
    resumed = resume_with(report.plan.code, model, "out.pth")
    train(model, resumed, 1)
    assert [resumed.state[p]["step"] for p in model.parameters()] == [1] * 6 + [3] * 2
    assert resumed.param_groups[1]["lr"] == pytest.approx(resumed.param_groups[0]["lr"] * 0.1)


@pytest.mark.parametrize("kind", ["Adam", "Adagrad"])
def test_reset_parameters_step_like_new_ones(kind):
    model = Small()
    optimizer = getattr(optim, kind)(model.parameters())
    train(model, optimizer)
    explorer.edit(save_run("in.pth", model, optimizer), "out.pth", reset_momentum="head.*")
    twin = copy.deepcopy(model)
    optimizer.load_state_dict(torch.load("out.pth")["optimizer"])
    train(model, optimizer, 1)
    train(twin, getattr(optim, kind)(twin.parameters()), 1)
    assert torch.equal(model.head.weight, twin.head.weight)
    assert not torch.equal(model.backbone[0].weight, twin.backbone[0].weight)


@pytest.mark.parametrize(
    ("kind", "setting"), [("Adam", {"amsgrad": True}), ("RMSprop", {"centered": True, "momentum": 0.9})]
)
def test_switching_a_setting_on_adds_the_buffer_that_it_needs(kind, setting):
    model = Small()
    optimizer = getattr(optim, kind)(model.parameters())
    train(model, optimizer)
    explorer.edit(save_run("in.pth", model, optimizer), "out.pth", set=setting)
    optimizer.load_state_dict(torch.load("out.pth")["optimizer"])
    train(model, optimizer)
    buffers = [value for value in optimizer.state[model.head.weight].values() if value.ndim]
    assert len({buffer.data_ptr() for buffer in buffers}) == 3
    assert model.head.weight.isfinite().all()


def test_added_initial_lr_lets_a_scheduler_start_midway():
    model = Small()
    optimizer = optim.SGD(model.parameters(), 0.1)
    explorer.edit(save_run("in.pth", model, optimizer), "out.pth", add_initial_lr=True)
    optimizer.load_state_dict(torch.load("out.pth")["optimizer"])
    assert optim.lr_scheduler.StepLR(optimizer, 3, last_epoch=4).base_lrs == [0.1]


def test_rprop_rate_is_refused_with_code_that_works():
    model = Small()
    optimizer = optim.Rprop(model.parameters(), 0.01)
    train(model, optimizer, 1)
    with pytest.raises(explorer.WouldNotHold) as refusal:
        explorer.edit(save_run("in.pth", model, optimizer), "out.pth", base_lr=0.1)
    exec(refusal.value.code, {"optimizer": optimizer})
    assert optimizer.state[model.head.bias]["step_size"].tolist() == pytest.approx([0.1] * 3)


def test_a_pickled_optimizer_and_scheduler_stay_linked_after_an_edit():
    model = Small()
    optimizer = optim.Adam(two_groups(model), 0.1)
    scheduler = optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 5)
    train(model, optimizer, 2, scheduler)
    torch.save({"scheduler": scheduler, "model": model, "optimizer": optimizer}, "in.pth")
    (found,) = explorer.info("in.pth")["optimizers"]
    assert found["groups"][1]["params"] == ["head.weight", "head.bias"]
    assert found["groups"][1]["certainty"] == ["exact"] * 2
    explorer.edit("in.pth", "out.pth", lr_mult={"head.weight": 3})
    saved = torch.load("out.pth", weights_only=False)
    assert saved["scheduler"].optimizer is saved["optimizer"]
    assert saved["scheduler"].base_lrs == [
        0.1,
        0.1,
        0.3,
    ]
    assert saved["optimizer"].param_groups[2]["params"][0] is saved["model"].head.weight
    assert saved["model"].head.weight in saved["optimizer"].state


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


@pytest.mark.parametrize("setting", ["betas=0.5", "betas=", "optimizer/param_groups/0/betas/0=5"])
def test_betas_held_as_a_list_are_checked_like_any_others(ckpt, setting):
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    optimizer.param_groups[0]["betas"] = [0.9, 0.99]
    save_run("in.pth", model, optimizer)
    assert "betas" in ckpt("edit", "in.pth", "-o", "out.pth", "--set", setting, status=2).err


def test_many_groups_are_listed_in_one_row_for_each_setting(ckpt):
    groups = [{"params": [torch.ones(1)], "lr": 0.2 if number % 2 else 0.1} for number in range(40)]
    torch.save({"optimizer": torch.optim.SGD(groups).state_dict()}, "in.pt")
    rows = [line.split()[:3] for line in ckpt("info", "in.pt").out.splitlines() if "…" in line]
    assert rows == [["0,2,4,6,8,10,12,14,16,…", "20", "0.1"], ["1,3,5,7,9,11,13,15,17,…", "20", "0.2"]]
