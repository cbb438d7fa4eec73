"""A wrong name is worse than none."""

import random
from collections import OrderedDict

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import explorer
from tests.support import Small, save_run, train
from tests.training.runs import names_in


def true_names(model, optimizer):
    names = {parameter: name for name, parameter in model.named_parameters()}
    return [names[parameter] for group in optimizer.param_groups for parameter in group["params"]]


def random_model(rng):
    def size():
        return rng.choice([3, 3, 4, 5])

    def with_buffer():
        module = nn.Linear(size(), size())
        module.register_buffer("mask", torch.ones(rng.choice([(size(),), (size(), size())])))
        return module

    makers = (
        lambda: nn.Linear(size(), size(), bias=rng.random() < 0.7),
        lambda: nn.BatchNorm1d(size()),
        lambda: nn.LayerNorm(size()),
        lambda: nn.Embedding(size(), size()),
        with_buffer,
    )
    model = nn.Sequential(*(rng.choice(makers)() for _ in range(rng.randint(1, 12))))
    if rng.random() < 0.3:
        model.append(nn.Embedding(2, 2))
        model[-1].weight = model[0].weight
    for parameter in model.parameters():
        parameter.requires_grad = rng.random() < 0.9
    return model


def random_groups(rng, model):
    skip_frozen = rng.random() < 0.5
    named = [pair for pair in model.named_parameters() if pair[1].requires_grad or not skip_frozen] or list(
        model.named_parameters()
    )
    count = rng.randint(2, 4)
    key = rng.choice(
        [
            lambda name, parameter: 0,
            lambda name, parameter: parameter.ndim < 2,
            lambda name, parameter: name.endswith("bias"),
            lambda name, parameter: name,
            lambda name, parameter: rng.randrange(count),
            lambda name, parameter: int(name.split(".")[0]) // 3,
        ]
    )
    groups = {}
    for name, parameter in named:
        label = key(name, parameter)
        groups.setdefault(label, {"params": [], "weight_decay": 0 if label is True else 0.1})[
            "params"
        ].append(parameter)
    return rng.sample(list(groups.values()), len(groups)) if rng.random() < 0.5 else list(groups.values())


def test_random_models_and_groupings_never_get_a_wrong_name():
    named = total = 0
    for seed in range(600):
        rng = random.Random(seed)
        model = random_model(rng)
        optimizer = rng.choice([torch.optim.Adam, torch.optim.SGD, torch.optim.Adafactor])(
            random_groups(rng, model)
        )
        train(model, optimizer, 1)
        if rng.random() < 0.2:
            save_file({key: value.clone() for key, value in model.state_dict().items()}, "model.safetensors")
            torch.save(optimizer.state_dict(), "state.pt")
            found = names_in("state.pt", with_="model.safetensors")
        else:
            found = names_in(save_run("run.pth", model, optimizer))
        assert all(
            ours in (None, true) for ours, true in zip(found, true_names(model, optimizer), strict=True)
        ), seed
        named, total = named + len(found) - found.count(None), total + len(found)
    assert named > total / 3


def blocks():
    layers = [
        nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 4), nn.LayerNorm(4), nn.BatchNorm1d(4)) for _ in range(12)
    ]
    model = nn.Sequential(
        OrderedDict(embed=nn.Embedding(9, 4), blocks=nn.Sequential(*layers), head=nn.Linear(4, 9, False))
    )
    model.head.weight = model.embed.weight
    return model


@pytest.mark.parametrize(
    "split", [lambda n, p: False, lambda n, p: p.ndim < 2, lambda n, p: n.endswith("bias"), lambda n, p: n]
)
def test_common_groupings_are_named_in_full(split):
    model, groups = blocks(), {}
    model.blocks[3][0].weight.requires_grad = split("w.bias", model.embed.weight) is not False
    for name, parameter in model.named_parameters():
        label = split(name, parameter)
        groups.setdefault(label, {"params": [], "weight_decay": 0 if label is True else 0.1})[
            "params"
        ].append(parameter)
    optimizer = torch.optim.AdamW(groups.values())
    train(model, optimizer, 1)
    assert names_in(save_run("run.pth", model, optimizer)) == true_names(model, optimizer)


@pytest.fixture
def sorted_keys():
    """Twelve layers of one shape and a thirteenth of its own, with the weights in a safetensors file."""
    model = nn.Sequential(*(nn.Linear(4, 4, bias=False) for _ in range(12)), nn.Linear(4, 2, bias=False))
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer, 1)
    save_file(model.state_dict(), "model.safetensors")
    torch.save(optimizer.state_dict(), "optimizer.pt")
    return "optimizer.pt"


def test_sorted_safetensors_keys_are_not_matched_by_position(sorted_keys):
    assert names_in(sorted_keys) == [None] * 12 + ["12.weight"]


def test_a_glob_that_may_match_an_unnamed_parameter_is_refused(sorted_keys):
    with pytest.raises(explorer.Refused, match="cannot be matched safely"):
        explorer.edit(sorted_keys, "out.pt", lr_mult={"3.*": 2})


def test_a_named_parameter_can_be_selected_among_unnamed_ones(sorted_keys):
    explorer.edit(sorted_keys, "out.pt", lr_mult={"12.*": 2})
    assert [len(group["params"]) for group in torch.load("out.pt")["param_groups"]] == [12, 1]


def test_saved_names_are_exact():
    model = Small()
    optimizer = torch.optim.SGD(list(model.named_parameters())[::-1], 0.1)
    (group,) = explorer.info(save_run("run.pth", model, optimizer))["optimizers"][0]["groups"]
    assert group["params"] == true_names(model, optimizer)
    assert set(group["certainty"]) == {"exact"}


def test_a_moving_average_beside_the_model_does_not_unsettle_the_names():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    path = save_run("run.pth", model, optimizer, ema=Small().state_dict())
    assert names_in(path) == true_names(model, optimizer)


def test_one_optimizer_over_two_saved_models_is_named_from_both():
    encoder, decoder = nn.Linear(4, 3), nn.Sequential(nn.Linear(3, 5))
    optimizer = torch.optim.Adam([*decoder.parameters(), *encoder.parameters()])
    train(nn.Sequential(encoder, decoder), optimizer)
    torch.save(
        {"encoder": encoder.state_dict(), "decoder": decoder.state_dict(), "opt": optimizer.state_dict()},
        "run.pth",
    )
    assert names_in("run.pth") == ["0.weight", "0.bias", "weight", "bias"]


def test_groups_listed_alphabetically_get_no_wrong_name():
    model = nn.Sequential(*(nn.Linear(4, 4) for _ in range(12)))
    named = sorted(model.named_parameters())
    groups = [
        {"params": [one for name, one in named if name.endswith(leaf)], "weight_decay": decay}
        for leaf, decay in (("weight", 0.1), ("bias", 0))
    ]
    optimizer = torch.optim.AdamW(groups)
    train(model, optimizer, 1)
    found = names_in(save_run("run.pth", model, optimizer))
    assert found[:2] == ["0.weight", "1.weight"]
    assert all(ours in (None, true) for ours, true in zip(found, true_names(model, optimizer), strict=True))


def save_with_outsider(shape):
    """The optimizer's first parameter is not the model's."""
    model, outsider = Small(), nn.Parameter(torch.zeros(shape))
    optimizer = torch.optim.Adam([outsider, *model.parameters()])
    train(nn.ParameterList([outsider, *model.parameters()]), optimizer)
    return save_run("run.pth", model, optimizer)


def test_a_parameter_outside_the_model_leaves_the_others_named():
    assert names_in(save_with_outsider(())) == [None, *dict(Small().named_parameters())]


def test_a_dropped_weight_loses_its_state_beside_a_parameter_outside_the_model():
    explorer.export(save_with_outsider(()), "out.pth", drop="head.*")
    assert list(torch.load("out.pth")["optimizer"]["state"]) == list(range(7))


def test_a_drop_is_refused_where_a_parameter_outside_the_model_has_the_shape_of_a_bias():
    with pytest.raises(explorer.Refused, match="cannot be cleared"):
        explorer.export(save_with_outsider((5,)), "out.pth", drop="head.*")


@pytest.fixture(params=[torch.optim.SGD, torch.optim.Adam])
def with_unsaved_model(request):
    kept, unsaved = nn.Linear(3, 4), nn.Linear(4, 1)
    own, other = torch.optim.Adam(kept.parameters()), request.param(unsaved.parameters())
    train(kept, own)
    train(unsaved, other)
    return save_run("run.pth", kept, own, other=other.state_dict())


def test_the_optimizer_of_an_unsaved_model_is_not_named(with_unsaved_model):
    found = explorer.info(with_unsaved_model)["optimizers"]
    assert [one["groups"][0]["params"] for one in found] == [["weight", "bias"], [None, None]]


def test_the_optimizer_of_an_unsaved_model_is_no_fault(with_unsaved_model):
    assert explorer.check(with_unsaved_model).healthy


def towers(named):
    model = nn.ModuleDict({"image": nn.Linear(4, 4), "text": nn.Linear(4, 4)})
    optimizer = torch.optim.SGD(model.named_parameters() if named else model.parameters(), 0.1, 0.9)
    train(model, optimizer)
    return save_run("in.pth", model, optimizer)


@pytest.mark.parametrize(("named", "certainty"), [(False, "inferred"), (True, "exact")])
def test_saving_makes_a_name_no_surer(named, certainty):
    explorer.edit(towers(named), "split.pth", lr_mult={"image": 0.1})
    explorer.edit("split.pth", "merged.pth", merge="0,1")
    for path in ("split.pth", "merged.pth"):
        groups = explorer.info(path)["optimizers"][0]["groups"]
        assert {one for group in groups for one in group["certainty"]} == {certainty}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    "words",
    ["edit --lr-mult image=2", "edit --reset-momentum image", "edit --one-group-each", "export --drop text"],
)
def test_an_output_that_rests_on_inferred_names_says_so(words, named, ckpt):
    command, *options = words.split()
    assert ("inferred" in ckpt(command, towers(named), "-o", "out.pth", *options).out) != named


def test_an_edit_by_number_rests_on_no_name(ckpt):
    assert "inferred" not in ckpt("edit", towers(False), "-o", "out.pth", "--lr-mult", "0=2").out
