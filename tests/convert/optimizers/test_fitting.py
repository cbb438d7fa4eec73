"""A run goes on in another author's model as it would have in its own. The real frameworks are the judges."""

import warnings

import numpy as np
import paddle
import pytest
import torch

from explorer import export
from explorer.core.errors import Refused
from tests.convert.optimizers.ports import (
    AFTER,
    BEFORE,
    FUSED,
    REORDERED,
    SEPARATE,
    Net,
    Port,
    assert_goes_on_alike,
    assert_same_weights,
    by_decay,
    fit,
    optimizer_for,
    trained,
)
from tests.convert.runs import OPTIMIZERS, built_by
from tests.support import assert_same

MOVES = {"reordered": (SEPARATE, REORDERED), "fused": (SEPARATE, FUSED), "split": (FUSED, REORDERED)}


def group_each(net):
    groups = [
        {"params": [one], "lr": 0.02 if key.endswith("bias") else 0.01} for key, one in net.parameters.items()
    ]
    return torch.optim.SGD(groups, momentum=0.9)


def said(report):
    return "\n".join([*report.plan.notes, *report.plan.warnings])


@pytest.mark.parametrize(("case", "move"), [("Momentum", "reordered"), ("AdamW", "fused"), ("Adam", "split")])
@pytest.mark.parametrize("frameworks", ["torch torch", "paddle paddle", "torch paddle", "paddle torch"])
def test_a_plain_load_resumes_the_run(frameworks, case, move):
    ours, theirs = ({"torch": torch, "paddle": paddle}[name] for name in frameworks.split())
    source, unbroken = trained(MOVES[move][0], ours, lambda net: optimizer_for(net, case))
    target = Net(MOVES[move][1], theirs, seed=1)
    settings = {"lr": 0.01, "kind": OPTIMIZERS[case][0], **OPTIMIZERS[case][1]}
    options = {"set": settings} if frameworks == "paddle torch" else {}
    fit(source.save("run", unbroken), target, from_fused=move == "split", **options)
    resumed = optimizer_for(target, case)
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed, tolerance=1e-6)


@pytest.mark.parametrize(
    ("framework", "case"),
    [
        *(
            (torch, case)
            for case in ("amsgrad", "Adagrad", "Adadelta", "Adamax", "RMSprop", "RAdam", "Rprop")
        ),
        *((paddle, case) for case in ("Adam", "Adamax", "NAdam", "Rprop")),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_other_optimizers_resume_fused_and_start_a_new_block_afresh(framework, case):
    source, unbroken = trained(SEPARATE, framework, lambda net: optimizer_for(net, case))
    target, anew = (Net(FUSED, framework, blocks=2, seed=1) for _ in range(2))
    if framework is paddle and case == "Rprop":
        with pytest.raises(Refused, match=r"script's betas or rate.*--weights-only"):
            fit(source.save("run", unbroken), target, missing="template")
        return
    fit(source.save("run", unbroken), target, missing="template")
    resumed = optimizer_for(target, case)
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed, tolerance=1e-6)
    anew.train(optimizer_for(anew, case), AFTER)
    for role in ("q1", "down1"):
        np.testing.assert_allclose(
            target.by_role()[role, "weight"], anew.by_role()[role, "weight"], atol=1e-6
        )


@pytest.mark.parametrize(
    ("move", "build"), [("reordered", by_decay), ("fused", group_each), ("split", group_each)]
)
def test_groups_and_their_schedule_follow(move, build):
    def scheduled(net):
        optimizer = build(net)
        return optimizer, torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 4)

    source, target = Net(MOVES[move][0], torch), Net(MOVES[move][1], torch, seed=1)
    unbroken, schedule = scheduled(source)
    source.train(unbroken, BEFORE, schedule)
    fit(source.save("run", unbroken, scheduler=schedule.state_dict()), target, from_fused=move == "split")
    resumed, resumed_schedule = scheduled(target)
    target.resume(resumed, resumed_schedule)
    source.train(unbroken, AFTER, schedule)
    target.train(resumed, AFTER, resumed_schedule)
    assert_same_weights(target, source, 1e-6)


def test_the_code_builds_the_optimizer_by_the_new_names():
    source, unbroken = trained(SEPARATE, build=by_decay)
    target = Net(FUSED, torch, seed=1)
    resumed = built_by(fit(source.save("run", unbroken), target).plan.code, target.model)
    assert resumed.param_groups[1]["param_names"][0] == "model.layers.0.attn.o_proj.bias"
    assert_goes_on_alike(source, unbroken, target, resumed, 1e-6)


def test_the_same_names_in_another_order_take_their_state_along():
    source, unbroken = trained(SEPARATE)
    target = Net(SEPARATE._replace(block=dict(reversed(SEPARATE.block.items()))), torch, seed=1)
    fit(source.save("run", unbroken), target)
    resumed = optimizer_for(target, "Adam")
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed)


def test_the_groups_of_a_templates_optimizer_are_followed():
    source, unbroken = trained(SEPARATE, build=by_decay)
    target = Net(REORDERED, torch, seed=1)
    script = by_decay(target, exempt_first=True)
    target.train(script, [9])
    fit(source.save("run", unbroken), target, like=target.save("template", script))
    resumed = by_decay(target, exempt_first=True)
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed)


def test_a_template_whose_groups_have_other_settings_is_warned_of():
    source, unbroken = trained(SEPARATE)
    target = Net(REORDERED, torch, seed=1)
    script = by_decay(target)
    target.train(script, [9])
    report = fit(source.save("run", unbroken), target, like=target.save("template", script))
    target.resume(script)
    assert "in place of your script's" in said(report)


def test_a_template_without_an_order_loads_by_name_or_fails():
    source, unbroken = trained(SEPARATE)
    target = Net(REORDERED, torch, seed=1)
    export(target.save("template"), "template.safetensors", weights_only=True)
    report = fit(source.save("run", unbroken), target, like="template.safetensors")
    with pytest.raises(ValueError, match="different number of parameter groups"):
        target.resume(optimizer_for(target, "Adam"))
    assert_goes_on_alike(source, unbroken, target, built_by(report.plan.code, target.model))


def test_a_script_that_sorts_its_parameters_cannot_load_state_onto_other_layers():
    def sorting(net):
        return torch.optim.Adam(sorted(one for one in net.parameters.items() if one[1].shape == (8, 8)))

    two = {"attn.o_proj": ("o",), "attn.q_proj": ("q",)}
    source, unbroken = trained(Port("", dict(reversed(two.items()))), build=sorting)
    target = Net(Port("", {"attn.query": ("q",), "attn.out": ("o",)}), torch, seed=1)
    report = fit(source.save("run", unbroken), target)
    with pytest.raises(ValueError, match="different number of parameter groups"):
        target.resume(sorting(target))
    resumed = built_by(report.plan.code, target.model)
    source.train(unbroken, AFTER)
    target.train(resumed, AFTER)
    assert_same_weights(target, source)


@pytest.mark.parametrize("is_listed", [True, False])
def test_frozen_weights_keep_their_slots_or_their_lack_of_one(is_listed):
    def freezing(net):
        next(net.model.parameters()).requires_grad_(False)
        return torch.optim.Adam([one for one in net.model.parameters() if is_listed or one.requires_grad])

    source, unbroken = trained(SEPARATE, build=freezing)
    target = Net(FUSED, torch, seed=1)
    fit(source.save("run", unbroken), target)
    resumed = freezing(target)
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed, 1e-6)


def test_two_optimizers_share_the_new_parameters_by_kind():
    def both(net):
        parameters = list(net.model.named_parameters())
        matrices, others = (
            [one for one in parameters if (one[1].ndim > 1) == wanted] for wanted in (True, False)
        )
        return torch.optim.Muon(matrices), torch.optim.Adam(others)

    source, target = Net(SEPARATE, torch), Net(FUSED, torch, blocks=2, seed=1)
    muon, adam = both(source)
    source.train(muon, BEFORE)
    source.train(adam, BEFORE)
    report = fit(source.save("run", muon, adam=adam.state_dict()), target, missing="template")
    saved = torch.load("out.pth")
    for optimizer, key in zip(both(target), ("optimizer", "adam"), strict=True):
        assert saved[key]["param_groups"][0]["param_names"] == optimizer.param_groups[0]["param_names"]
    assert "Muon scales each step by the whole tensor" in said(report)


@pytest.mark.parametrize("missing", ["template", "skip"])
def test_new_parameters_join_the_group_of_their_like(missing):
    source, unbroken = trained(SEPARATE, build=by_decay)
    target = Net(REORDERED, torch, blocks=2, seed=1)
    report = fit(source.save("run", unbroken), target, missing=missing)
    resumed = built_by(report.plan.code, target.model)
    for ours, theirs in zip(resumed.param_groups, by_decay(target).param_groups, strict=True):
        assert list(map(id, ours["params"])) == list(map(id, theirs["params"]))
    assert "New in group 1: backbone.layers.1.mlp.up_proj.bias" in said(report)
    assert_goes_on_alike(source, unbroken, target, resumed)


def test_new_buffers_take_no_slots():
    source, unbroken = trained(SEPARATE)
    target = Net(REORDERED, torch, seed=1)
    target.model["backbone"].register_buffer("inv_freq", torch.ones(5))
    target.model["backbone"].register_parameter("cls_token", torch.nn.Parameter(torch.ones(7)))
    fit(source.save("run", unbroken), target, missing="template")
    assert torch.load("out.pth")["optimizer"]["param_groups"][0]["param_names"] == list(target.parameters)


@pytest.mark.parametrize("frameworks", ["torch torch", "paddle paddle", "torch paddle", "paddle torch"])
def test_a_grown_vocabulary_keeps_its_moments_and_its_new_rows_step_gently(frameworks):
    ours, theirs = ({"torch": torch, "paddle": paddle}[name] for name in frameworks.split())
    source = Net(SEPARATE, ours, blocks=0)
    unbroken = optimizer_for(source, "amsgrad")
    source.train(unbroken, range(100, 130))
    target = Net(SEPARATE, theirs, blocks=0, seed=1, embed=(14, 8))
    options = {"set": {"lr": 0.01}} if frameworks == "paddle torch" else {}
    fit(source.save("run", unbroken), target, misshapen="overlap", **options)
    resumed = optimizer_for(target, "amsgrad")
    target.resume(resumed)
    start = target.by_role()["embed", "weight"].copy()
    source.train(unbroken, [0])
    target.train(resumed, [0])
    rows = target.by_role()["embed", "weight"]
    np.testing.assert_allclose(rows[:11], source.by_role()["embed", "weight"], atol=1e-6)
    assert 0 < np.abs(rows - start)[11:].max() < 0.4 * 0.01


def tied(port, seed=0):
    net = Net(port, torch, seed=seed, head=(11, 8))
    embedding = next(net.model.parameters())
    net.model[port.head].weight = embedding
    return net


def test_a_tied_weight_keeps_its_one_slot():
    source, target = tied(SEPARATE), tied(FUSED, seed=1)
    unbroken = optimizer_for(source, "Adam")
    source.train(unbroken, BEFORE)
    fit(source.save("run", unbroken), target)
    resumed = optimizer_for(target, "Adam")
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed, 1e-6)


def test_weights_that_are_no_longer_tied_share_no_state():
    source, target = tied(SEPARATE), Net(FUSED, torch, seed=1, head=(11, 8))
    unbroken = optimizer_for(source, "Adam")
    source.train(unbroken, BEFORE)
    report = fit(source.save("run", unbroken), target)
    resumed = optimizer_for(target, "Adam")
    target.resume(resumed)
    assert "then train apart" in said(report)
    assert_goes_on_alike(source, unbroken, target, resumed, 1e-6)


def test_two_states_cannot_become_those_of_one_tied_weight():
    source, unbroken = trained(SEPARATE, head=(11, 8))
    with pytest.raises(Refused, match=r"(?s)state of their own.*--weights-only"):
        fit(source.save("run", unbroken), tied(FUSED, seed=1))


def out_of_step(net):
    optimizer = torch.optim.Adam(net.model.parameters())
    net.parameters["layers.0.attn.q_proj.weight"].grad = torch.ones(8, 8)
    optimizer.step()
    return optimizer


def partly_frozen(net):
    return torch.optim.Adam([one for one in net.parameters.items() if "k_proj" not in one[0]])


def parts_apart(net):
    items = net.parameters.items()
    keys, others = ([one for one in items if ("k_proj" in one[0]) == wanted] for wanted in (True, False))
    return torch.optim.Adam([{"params": others}, {"params": keys, "lr": 0.5}])


class Preconditioned(torch.optim.SGD):
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            self.state[parameter]["preconditioner"] = torch.ones_like(parameter)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (out_of_step, "at different steps"),
        (partly_frozen, "Only a part of"),
        (parts_apart, "in groups with different settings"),
        (lambda net: torch.optim.Adafactor(net.model.parameters()), "row_var is not a plain value"),
        (lambda net: Preconditioned(net.model.parameters()), "preconditioner is not a plain value"),
    ],
)
def test_state_that_cannot_be_fused_is_refused_and_the_weights_are_offered(build, cause):
    source, unbroken = trained(SEPARATE, build=build)
    target = Net(FUSED, torch)
    with pytest.raises(Refused, match=f"{cause}.*--weights-only"):
        fit(source.save("run", unbroken), target)
    fit("run.pth", target, weights_only=True)
    target.model.load_state_dict(torch.load("out.pth"))


def test_any_state_follows_a_weight_that_only_moves():
    source, unbroken = trained(SEPARATE, build=lambda net: torch.optim.Adafactor(net.model.parameters()))
    target = Net(REORDERED, torch, seed=1)
    fit(source.save("run", unbroken), target)
    resumed = torch.optim.Adafactor(target.model.parameters())
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed)


def test_a_pdopt_is_fitted_on_its_own_by_the_weights_beside_it():
    source, unbroken = trained(SEPARATE, paddle)
    target = Net(REORDERED, paddle, seed=1)
    fit(source.save("run", unbroken), target, weights_only=True)
    export("run.pdopt", "out.pdopt", like="template.pdparams")
    resumed = optimizer_for(target, "Adam")
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed)


@pytest.mark.parametrize(
    "options",
    [{"rename": {"layers.": "blocks."}}, {"drop": ["head.*"], "missing": "template"}, {"dtype": "bfloat16"}],
    ids=lambda options: next(iter(options)),
)
def test_edits_before_the_fit_do_not_unsettle_whose_state_is_whose(options):
    source, unbroken = trained(SEPARATE)
    target = Net(REORDERED, torch, seed=1)
    source.model.bfloat16().float()
    fit(source.save("run", unbroken), target, **options)
    resumed = optimizer_for(target, "Adam")
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed, but=["head"])


def test_weights_that_the_user_drops_give_up_their_slots():
    source, unbroken = trained(SEPARATE, blocks=2)
    target = Net(SEPARATE, torch, seed=1)
    fit(source.save("run", unbroken), target, drop=["layers.1.*"])
    resumed = optimizer_for(target, "Adam")
    target.resume(resumed)
    source.train(unbroken, AFTER)
    target.train(resumed, AFTER)
    assert_same_weights(source, target)


def test_a_fit_to_the_same_model_leaves_the_optimizer_as_it_is():
    source, unbroken = trained(SEPARATE, build=by_decay)
    fit(source.save("run", unbroken), Net(SEPARATE, torch, seed=1))
    assert_same(torch.load("out.pth")["optimizer"], unbroken.state_dict())


def test_slots_without_state_need_no_names():
    source, target = Net(SEPARATE, torch), Net(FUSED, torch, seed=1)
    for net in (source, target):
        net.model["head"].register_buffer("mask", torch.ones(5))
    unbroken = torch.optim.SGD(source.model.parameters(), lr=0.3)
    fit(source.save("run", unbroken), target)
    resumed = torch.optim.SGD(target.model.parameters())
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed)


@pytest.mark.parametrize("seed", range(6))
def test_any_order_and_any_fusing_resumes(seed):
    random = np.random.default_rng(seed)

    def port(prefix):
        block = dict(SEPARATE.block)
        for name, roles in (("attn.qkv_proj", ("q", "k", "v")), ("mlp.gate_up_proj", ("gate", "up"))):
            if random.random() < 0.5:
                block = {key: own for key, own in block.items() if own[0] not in roles} | {name: roles}
        return Port(prefix, {name: block[name] for name in random.permutation(list(block)).tolist()})

    build = [by_decay, group_each, lambda net: optimizer_for(net, "NAdam")][seed % 3]
    ours, theirs = port(""), port("net.")
    source, unbroken = trained(ours, build=build)
    target = Net(theirs, torch, seed=1)
    fit(source.save("run", unbroken), target, from_fused="attn.qkv_proj" in ours.block)
    resumed = build(target)
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed, 1e-6)


def test_paddles_state_takes_the_groups_of_a_torch_templates_optimizer():
    source, unbroken = trained(SEPARATE, paddle, lambda net: optimizer_for(net, "AdamW"))
    target = Net(FUSED, torch, blocks=2, seed=1)
    script = by_decay(target)
    target.train(script, [9])
    settings = {"lr": 0.01, "kind": "AdamW", "weight_decay": 0.1}
    like = target.save("template", script)
    fit(source.save("run", unbroken), target, like=like, missing="template", set=settings)
    resumed = by_decay(target)
    target.resume(resumed)
    assert_goes_on_alike(source, unbroken, target, resumed, 1e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(torch, paddle), (paddle, torch)], ids=["to paddle", "to torch"]
)
def test_a_conversion_gives_skipped_parameters_a_fresh_start(ours, theirs):
    source, unbroken = trained(SEPARATE, ours, lambda net: optimizer_for(net, "Adagrad"))
    target = Net(REORDERED, theirs, blocks=2, seed=1)
    options = {"set": {"lr": 0.01}} if theirs is torch else {}
    report = fit(source.save("run", unbroken), target, missing="skip", **options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skip loading for")
        resumed = built_by(report.plan.code, target.model)
    assert_goes_on_alike(source, unbroken, target, resumed, 1e-5)
