"""Edits make the fewest groups, and a short script resumes them in real torch."""

import random
from itertools import permutations

import pytest
import torch
from torch import nn, optim
from torch.optim import lr_scheduler

import explorer
from explorer.documents.optimizer.choices import ready_choices
from explorer.edits.apply import apply_edits
from explorer.edits.edited import Edited
from explorer.edits.rates import SetBackboneRate, SetLayerDecay, SetMultiplier
from explorer.edits.renaming import Rename
from explorer.edits.shaping import Drop
from explorer.edits.summary import summary
from explorer.training.optimizers.discovery import optimizers
from tests.support import Small, assert_same, save_run, train, two_groups

BLOCKS = 4
USUAL = [
    SetMultiplier("lr", "!head", 0.1),
    SetMultiplier("decay", "@norm", 0),
    SetMultiplier("decay", "@bias", 0),
]


def encoder():
    torch.manual_seed(0)
    blocks = (nn.ModuleDict({"norm": nn.LayerNorm(4), "up": nn.Linear(4, 6)}) for _ in range(BLOCKS))
    parts = {"embed": nn.Embedding(9, 4), "blocks": nn.ModuleList(blocks), "head": nn.Linear(4, 3)}
    return nn.ModuleDict(parts)


def depth_of(name):
    part, number, *_ = name.split(".")
    return BLOCKS - 1 - int(number) if part == "blocks" else {"embed": BLOCKS, "head": 0}[part]


MEANINGS = {
    "!head": lambda name: not name.startswith("head"),
    "@norm,@bias": lambda name: "norm" in name or "bias" in name,
    "blocks.1,embed": lambda name: name.startswith(("blocks.1", "embed")),
    "blocks,!*.bias": lambda name: name.startswith("blocks") and "bias" not in name,
    "blocks.*.up": lambda name: ".up." in name,
    "@embedding,head.weight": lambda name: name in ("embed.weight", "head.weight"),
}
STARTS = {
    "one": lambda named: [named],
    "by rank": lambda named: [[one for one in named if (one[1].ndim > 1) == wide] for wide in (True, False)],
    "sorted": lambda named: [sorted(named)],
    "frozen": lambda named: [named[:-1]],
    "backwards": lambda named: [named[::-1]],
}


def sizes_after(*steps):
    with explorer.open("in.pth") as checkpoint:
        groups = apply_edits(checkpoint, *steps).checkpoint["optimizer/param_groups"]
        return [len(group["params"]) for group in groups]


@pytest.mark.parametrize("seed", range(25))
def test_the_script_resumes_any_edits_as_a_run_with_a_group_for_each_parameter_would(seed):
    rng = random.Random(seed)
    model, start = encoder(), STARTS[list(STARTS)[seed % len(STARTS)]]
    optimizer = optim.AdamW(
        [{"params": one} for one in start(list(model.named_parameters()))], 0.01, weight_decay=0.1
    )
    scheduler = lr_scheduler.CosineAnnealingLR(optimizer, 9)
    train(model, optimizer, 2, scheduler)
    options = {
        "lr_mult": {
            one: rng.choice([0.1, 0.5, 1]) for one in rng.sample(list(MEANINGS)[:5], rng.randint(1, 3))
        },
        "decay_mult": {one: rng.choice([0, 2]) for one in rng.sample(list(MEANINGS), rng.randint(1, 2))},
        "layer_decay": rng.choice([None, 0.5, 0.83]),
    }
    report = explorer.edit(save_run("in.pth", model, optimizer, scheduler), "out.pth", **options)

    def multiplier(name, option):
        return [1, *(value for one, value in options[option].items() if MEANINGS[one](name))][-1]

    wanted = {
        name: (
            0.01 * multiplier(name, "lr_mult") * (options["layer_decay"] or 1) ** depth_of(name),
            0.1 * multiplier(name, "decay_mult"),
        )
        for name, parameter in model.named_parameters()
        if parameter in optimizer.state
    }
    saved, scope = torch.load("out.pth"), {"torch": torch, "model": model}
    edited = report.plan.edited
    exec(edited.scripts(optimizers(edited.checkpoint)[0])["torch"], scope)
    resumed, names = scope["optimizer"], {parameter: name for name, parameter in model.named_parameters()}
    built = [[names[parameter] for parameter in group["params"]] for group in resumed.param_groups]
    assert built == [group["param_names"] for group in saved["optimizer"]["param_groups"]]
    if report.plan.code:
        assert len(built) == len({(f"{lr:.9g}", decay) for lr, decay in wanted.values()})
    for group, own in zip(resumed.param_groups, built, strict=True):
        assert (group["lr"], group["weight_decay"]) == pytest.approx(wanted[own[0]])

    new_scheduler = lr_scheduler.CosineAnnealingLR(resumed, 9)
    resumed.load_state_dict(saved["optimizer"])
    new_scheduler.load_state_dict(saved["scheduler"])
    for parameter, state in optimizer.state.items():
        assert_same(resumed.state[parameter], state)
    train(model, optimizer, 2, scheduler)
    train(model, resumed, 2, new_scheduler)
    progress = optimizer.param_groups[0]["lr"] / 0.01
    for group in resumed.param_groups:
        for name in group["param_names"]:
            assert (group["lr"] / progress, group["weight_decay"]) == pytest.approx(wanted[name])


@pytest.fixture
def one_group():
    model = encoder()
    optimizer = optim.AdamW(model.parameters(), 7.3e-4)
    train(model, optimizer, 1)
    save_run("in.pth", model, optimizer)


def test_the_usual_settings_take_four_groups_in_whatever_order_they_are_made(one_group):
    for edits in permutations(USUAL):
        assert sorted(sizes_after(*([edit] for edit in edits))) == [1, 1, 5, 12]


def test_the_usual_settings_read_as_what_they_do(one_group):
    with explorer.open("in.pth") as checkpoint:
        assert summary(apply_edits(checkpoint, USUAL)) == [
            "17 tensors: lr 7.3e-4 → 7.3e-5",
            "13 tensors: weight_decay 0.01 → 0",
            "Groups: 1 → 4",
        ]


@pytest.mark.parametrize(("layer_decay", "lines"), [(None, 8), (0.75, 20)])
def test_the_script_is_a_few_rules_and_names_no_parameter(layer_decay, lines, one_group):
    options = {"lr_mult": {"!head": 0.1}, "decay_mult": {"@norm,@bias": 0}, "layer_decay": layer_decay}
    code = explorer.edit("in.pth", "out.pth", **options).plan.code
    assert len(code.splitlines()) <= lines
    assert ".weight" not in code


def test_an_edit_that_is_taken_back_leaves_the_files_own_groups(run):
    steps = ([SetMultiplier("lr", "backbone.0", factor)] for factor in (0.1, 1))
    with explorer.open("in.pth") as checkpoint:
        assert apply_edits(checkpoint, *steps).changes == []


def test_groups_keep_their_numbers_throughout_one_command():
    model = Small()
    train(model, optimizer := optim.AdamW(two_groups(model)), 1)
    save_run("in.pth", model, optimizer)
    explorer.edit("in.pth", "out.pth", lr_mult={"backbone.0": 0.1}, set={"1:eps": 0.5})
    groups = torch.load("out.pth")["optimizer"]["param_groups"]
    assert [group["param_names"] for group in groups if group["eps"] == 0.5] == [["head.weight", "head.bias"]]


@pytest.mark.parametrize(
    ("head", "schedule", "sizes"),
    [
        ({}, lambda one: lr_scheduler.StepLR(one, 3), [4, 4]),
        ({"eps": 1e-6}, lambda one: None, [3, 1, 3, 1]),
        ({"name": "head"}, lambda one: None, [3, 1, 3, 1]),
        (
            {},
            lambda one: lr_scheduler.LambdaLR(one, [lambda _: 1, lambda at: 1 / (1 + at // 9)]),
            [3, 1, 3, 1],
        ),
        ({}, lambda one: lr_scheduler.ReduceLROnPlateau(one, min_lr=[0, 1e-5]), [3, 1, 3, 1]),
    ],
)
def test_groups_that_a_setting_or_a_scheduler_tells_apart_are_not_joined(head, schedule, sizes):
    model = Small()
    optimizer = optim.AdamW(two_groups(model, **head))
    train(model, optimizer, 1)
    save_run("in.pth", model, optimizer, schedule(optimizer))
    assert sizes_after([SetMultiplier("decay", "@bias", 0)]) == sizes


def test_a_group_that_was_split_off_by_hand_stays(one_group):
    explorer.edit("in.pth", "out.pth", split="head", decay_mult={"@embedding": 0})
    assert [len(group["params"]) for group in torch.load("out.pth")["optimizer"]["param_groups"]] == [
        16,
        2,
        1,
    ]


def test_a_second_layer_wise_decay_takes_the_place_of_the_first(one_group):
    explorer.edit("in.pth", "first.pth", layer_decay=0.5)
    assert explorer.edit("first.pth", "same.pth", layer_decay=0.5).plan.edited.changes == []
    explorer.edit("first.pth", "out.pth", layer_decay=0.9)
    groups = explorer.info("out.pth").optimizers[0]["groups"]
    assert [group["lr_mult"] for group in groups] == pytest.approx([0.9**depth for depth in range(5)])


@pytest.mark.parametrize("decay", [0, 1.5, "nan", -1])
def test_a_layer_wise_decay_out_of_range_is_refused(decay, one_group):
    with pytest.raises(explorer.Refused, match="layer-wise decay"):
        explorer.edit("in.pth", "out.pth", layer_decay=decay)


def test_a_decay_over_two_blocks_reads_back_although_the_rates_hardly_show_it():
    model = encoder()
    del model.blocks[2:]
    train(model, optimizer := optim.AdamW(model.parameters()), 1)
    save_run("in.pth", model, optimizer)
    explorer.edit("in.pth", "first.pth", layer_decay=0.5, lr_mult={"blocks": 0.1})
    assert explorer.edit("first.pth", "same.pth", layer_decay=0.5).plan.edited.changes == []


def test_the_backbones_rate_and_a_layer_wise_decay_compose_in_either_order(one_group):
    for edits in permutations([SetBackboneRate("!head", 0.1), SetLayerDecay(0.5)]):
        with explorer.open("in.pth") as checkpoint:
            groups = apply_edits(checkpoint, edits).checkpoint["optimizer/param_groups"]
        wanted = [1, *(0.1 * 0.5**depth for depth in range(5))]
        assert [group["lr"] / 7.3e-4 for group in groups] == pytest.approx(wanted)


def test_the_head_of_a_sequential_is_not_taken_for_a_groups_number():
    model = Small().backbone
    train(model, optimizer := optim.AdamW(model.parameters()), 1)
    with explorer.open(save_run("in.pth", model, optimizer)) as checkpoint:
        choices = ready_choices(Edited(checkpoint, checkpoint), optimizers(checkpoint)[0])
    assert choices.backbone.selector == "!2.*"


def test_dropped_and_renamed_weights_are_a_line_each(one_group):
    with explorer.open("in.pth") as checkpoint:
        edited = apply_edits(checkpoint, [Drop(("head",)), Rename((("blocks.", "layers."),))])
        assert summary(edited) == [
            "2 tensors: momentum starts afresh",
            "2 tensors: dropped (model/head.weight, model/head.bias)",
            "16 tensors: renamed",
        ]
