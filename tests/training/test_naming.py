"""A wrong name is worse than none."""

import itertools
import random
from collections import OrderedDict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch import nn

import explorer
from explorer.training.naming.matching import match_in_order
from tests.support import Small, save_run, train


def names_in(path, **how):
    return [
        name for group in explorer.info(path, **how)["optimizers"][0]["groups"] for name in group["params"]
    ]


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


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-1, 2), st.booleans()), min_size=1, max_size=7))
def test_matching_settles_exactly_what_every_valid_matching_agrees_on(rows):
    weights = [(shape,) for shape, _, _ in rows]
    slots = sorted((group, position) for position, (_, group, _) in enumerate(rows) if group >= 0)
    wanted = [weights[position] if rows[position][2] else None for _, position in slots]
    starts = [sum(group < number for group, _ in slots) for number in range(4)]
    groups = [range(*ends) for ends in itertools.pairwise(starts)]
    valid = [
        order
        for order in itertools.permutations(range(len(rows)), len(slots))
        if all(shape in (None, weights[at]) for shape, at in zip(wanted, order, strict=True))
        and all(order[slot] < order[slot + 1] for group in groups for slot in group[:-1])
    ]
    agreed = [column[0] if len(set(column)) == 1 else None for column in zip(*valid, strict=True)]
    assert match_in_order(wanted, groups, weights) == agreed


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


def test_sorted_safetensors_keys_are_not_matched_by_position():
    model = nn.Sequential(*(nn.Linear(4, 4, bias=False) for _ in range(12)), nn.Linear(4, 2, bias=False))
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer, 1)
    save_file(model.state_dict(), "model.safetensors")
    torch.save(optimizer.state_dict(), "optimizer.pt")
    assert names_in("optimizer.pt") == [None] * 12 + ["12.weight"]
    with pytest.raises(explorer.Refused, match="cannot be matched safely"):
        explorer.edit("optimizer.pt", "out.pt", lr_mult={"3.*": 2})
    explorer.edit("optimizer.pt", "out.pt", lr_mult={"12.*": 2})
    assert [len(group["params"]) for group in torch.load("out.pt")["param_groups"]] == [12, 1]


def test_saved_names_are_exact_and_a_moving_average_does_not_confuse():
    model = Small()
    optimizer = torch.optim.SGD(list(model.named_parameters())[::-1], 0.1)
    (group,) = explorer.info(save_run("a.pth", model, optimizer))["optimizers"][0]["groups"]
    assert (group["params"], set(group["certainty"])) == (true_names(model, optimizer), {"exact"})
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    assert names_in(save_run("b.pth", model, optimizer, ema=Small().state_dict())) == true_names(
        model, optimizer
    )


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


@pytest.mark.parametrize("shape", [(), (5,)])
def test_a_parameter_outside_the_model_keeps_a_dropped_weight_from_keeping_its_state(shape):
    model, outsider = Small(), nn.Parameter(torch.zeros(shape))
    optimizer = torch.optim.Adam([outsider, *model.parameters()])
    train(nn.ParameterList([outsider, *model.parameters()]), optimizer)
    save_run("run.pth", model, optimizer)
    if shape:  # a bias has this shape too
        with pytest.raises(explorer.Refused, match="cannot be cleared"):
            explorer.export("run.pth", "out.pth", drop="head.*")
        return
    assert names_in("run.pth") == [None, *dict(model.named_parameters())]
    explorer.export("run.pth", "out.pth", drop="head.*")
    assert list(torch.load("out.pth")["optimizer"]["state"]) == list(range(7))


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.Adam])
def test_the_optimizer_of_an_unsaved_model_is_neither_named_nor_faulted(kind):
    saved, unsaved = nn.Linear(3, 4), nn.Linear(4, 1)
    own, other = torch.optim.Adam(saved.parameters()), kind(unsaved.parameters())
    train(saved, own)
    train(unsaved, other)
    found = explorer.info(save_run("run.pth", saved, own, other=other.state_dict()))["optimizers"]
    assert [one["groups"][0]["params"] for one in found] == [["weight", "bias"], [None, None]]
    assert explorer.check("run.pth").healthy
