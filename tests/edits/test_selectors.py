"""One language chooses parameters in every command."""

# ruff: noqa: RUF001 - it types what a Chinese keyboard does

import pytest
import torch
from torch import nn, optim

import explorer
from explorer.training.selecting.filtering import typed_filter
from tests.support import Small, save_run, train

EVERY = [name for name, _ in Small().named_parameters()]
BIASES = [name for name in EVERY if "bias" in name]
MEANINGS = {
    "backbone.0,head": ["backbone.0.weight", "backbone.0.bias", "head.weight", "head.bias"],
    "!backbone": ["head.weight", "head.bias"],
    "backbone,!*.bias": ["backbone.0.weight", "backbone.1.weight", "backbone.2.weight"],
    "@bias": BIASES,
    "！@norm，！＊．bias、 !head": ["backbone.0.weight", "backbone.2.weight"],
    "backbone.[0,2].weight,head.bias": ["backbone.0.weight", "backbone.2.weight", "head.bias"],
    "*.2": ["backbone.2.weight", "backbone.2.bias"],
    "@embedding,@BIAS": BIASES,
}


def slowed(selector, source="in.pth"):
    explorer.edit(source, "out.pth", lr_mult={selector: 0.5}, force=True)
    groups = explorer.info("out.pth").optimizers[0]["groups"]
    return [name for group in groups if group["lr_mult"] == 0.5 for name in group["params"]]


def exported(source="in.pth", **options):
    explorer.export(source, "out.pth", weights_only=True, force=True, **options)
    return list(torch.load("out.pth"))


def saved(**layers):
    model = nn.ModuleDict(layers)
    optimizer = optim.AdamW(model.named_parameters())
    train(model, optimizer, 1)
    return save_run("in.pth", model, optimizer)


@pytest.mark.parametrize(("selector", "names"), MEANINGS.items())
def test_a_selector_means_the_same_parameters_in_edits_and_exports(selector, names, run):
    assert sorted(slowed(selector)) == sorted(names)
    assert [name for name in exported(keep=selector) if name in EVERY] == names
    assert [name for name in EVERY if name not in exported(drop=selector)] == names


@pytest.mark.parametrize("choose", [slowed, lambda one: exported(drop=one), lambda one: exported(keep=one)])
@pytest.mark.parametrize("selector", ["head,nekc", "backbone,!nekc", "@nekc"])
def test_a_part_that_matches_nothing_is_refused_by_name(choose, selector, run):
    with pytest.raises(explorer.Refused, match=r'^"@?nekc"'):
        choose(selector)


def test_groups_are_parts_too(run):
    assert sorted(slowed("１，backbone.0,!@bias")) == ["backbone.0.weight", "head.weight"]


@pytest.mark.parametrize("key", ["a,b", "!a", "@norm", "a，b"])
def test_a_key_that_holds_such_a_sign_means_itself(key):
    saved(**{name: nn.Linear(2, 3, bias=False) for name in (key, "a", "b")})
    assert slowed(key) == [f"{key}.weight"]
    assert exported(drop=key) == ["a.weight", "b.weight"]


def test_a_glob_that_matches_weights_takes_no_modules_besides():
    torch.save({"pos_embed": torch.ones(2), "patch_embed.weight": torch.ones(2)}, "in.pth")
    assert exported(drop="*embed") == ["patch_embed.weight"]


def test_one_selector_drops_weights_and_other_parts(run):
    explorer.export("in.pth", "whole.pth", drop="head,optimizer,meta/*,!meta/ok")
    whole = torch.load("whole.pth")
    assert "optimizer" not in whole
    assert whole["meta"] == {"ok": True}
    assert exported(drop="head,optimizer") == list(whole["model"])


def test_an_exclusion_reaches_into_a_node(run):
    explorer.export("in.pth", "out.pth", drop="model,!head")
    assert list(torch.load("out.pth")["model"]) == ["head.weight", "head.bias"]


def test_kinds_go_by_what_a_layer_holds_and_not_by_its_name():
    saved(
        a=nn.LayerNorm(4),
        b=nn.GroupNorm(2, 6),
        c=nn.BatchNorm1d(3),
        d=nn.LayerNorm((2, 3)),
        normal_head=nn.Linear(4, 5),
        act=nn.PReLU(4),
        ln_f=nn.RMSNorm(7),
        rnn=nn.GRU(2, 2),
        wte=nn.Embedding(9, 4),
        lm_head=nn.Linear(4, 9, bias=False),
    )
    assert {name.partition(".")[0] for name in slowed("@norm")} == {"a", "b", "c", "d", "ln_f"}
    assert slowed("@bias,!@norm") == ["normal_head.bias", "rnn.bias_ih_l0", "rnn.bias_hh_l0"]
    assert slowed("@embedding") == ["wte.weight"]


def test_a_pickled_model_shows_its_kinds_by_their_classes():
    torch.save(
        nn.Sequential(nn.Embedding(9, 4), nn.RMSNorm(4), nn.PReLU(4), nn.Linear(4, 9, False)), "in.pth"
    )
    assert exported(keep="@norm,@embedding") == ["0.weight", "1.weight"]


@pytest.mark.parametrize(
    ("selector", "taken", "left"),
    [
        ("@norm", ["a.weight", "b.weight", "b.bias"], ["b.weight", "b.bias"]),
        ("!@norm", ["a.weight", "fc.weight"], ["fc.weight"]),
    ],
)
def test_a_kind_that_the_file_does_not_show_is_asked_about(selector, taken, left):
    saved(a=nn.RMSNorm(4), b=nn.LayerNorm(5), fc=nn.Linear(4, 4, bias=False))
    with pytest.raises(explorer.ChoiceNeeded, match=r"a\.weight") as question:
        slowed(selector)
    assert [slowed(next(iter(answer.value))) for answer in question.value.answers] == [taken, left]


def test_a_tied_weight_answers_to_either_name():
    wte, head = nn.Embedding(9, 4), nn.Linear(4, 9, bias=False)
    head.weight = wte.weight
    saved(wte=wte, fc=nn.Linear(4, 4), lm_head=head)
    assert slowed("lm_head") == ["wte.weight"]


def test_the_kind_of_layers_is_chosen_with_the_same_selectors():
    torch.save({f"{name}.weight": torch.ones(2, 3) for name in "abc"}, "in.pth")
    explorer.export("in.pth", "out.npz", layout="paddle", layer={"a,b": "linear", "!a,!b": "embedding"})
    assert [tensor["shape"] for tensor in explorer.info("out.npz").tensors] == [[3, 2], [3, 2], [2, 3]]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("HEAD， bone.0 bias", ["backbone.0.bias", "head.bias"]),
        ("！bone", ["head.weight", "head.bias"]),
        ("@norm,!running,!@bias,!num_*", ["backbone.1.weight"]),
        ("@no", []),
    ],
)
def test_the_windows_filter_takes_selectors_and_parts_of_names(query, names, run):
    with explorer.open("in.pth") as checkpoint:
        wanted = typed_filter(query, checkpoint)
        assert [key for key in checkpoint["model"] if wanted(key, f"model/{key}")] == names
