"""Whole runs, as people and trainers save them, resume in another model."""

import copy
import json
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from explorer import export
from explorer.core.errors import Refused
from explorer.formats.opening import open_checkpoint
from explorer.training.naming.names import namings
from tests import paddle_runs
from tests.convert.optimizers.ports import (
    BEFORE,
    FUSED,
    REORDERED,
    SEPARATE,
    Net,
    assert_goes_on_alike,
    by_decay,
    fit,
    trained,
)
from tests.convert.runs import built_by
from tests.support import RUNS, needs_runs


class Block(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width)] if inputs != width else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet(nn.Module):
    def __init__(self, classes=10):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 4, 7, bias=False), nn.BatchNorm2d(4)
        self.layer1 = nn.Sequential(Block(4, 4), Block(4, 4))
        self.layer2 = nn.Sequential(Block(4, 8), Block(8, 8))
        self.fc = nn.Linear(8, classes) if classes else nn.Identity()

    def forward(self, x):
        return self.fc(self.layer2(self.layer1(self.bn1(self.conv1(x)).relu())).mean((2, 3)))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 37)
        self.backbone = ResNet(classes=None)

    def forward(self, x):
        return self.head(self.backbone(x))


def step(model, optimizer, seed):
    optimizer.zero_grad()
    model(torch.randn(2, 3, 9, 9, generator=torch.Generator().manual_seed(seed))).square().mean().backward()
    optimizer.step()


def test_a_resnet_with_adam_state_resumes_as_a_backbone_with_37_classes():
    source, target = ResNet(), Classifier()
    unbroken = torch.optim.Adam(
        [{"params": list(source.parameters())[:-2]}, {"params": source.fc.parameters(), "lr": 0.1}]
    )
    step(source, unbroken, 0)
    torch.save({"state_dict": source.state_dict(), "optimizer": unbroken.state_dict(), "epoch": 1}, "run.pth")
    torch.save(target.state_dict(), "template.pth")
    source.fc = copy.deepcopy(target.head)
    unbroken.param_groups[1]["params"] = list(source.fc.parameters())

    export("run.pth", "out.pth", like="template.pth", missing="template", misshapen="template")
    saved, target = torch.load("out.pth"), Classifier()
    target.load_state_dict(saved["state_dict"])
    resumed = torch.optim.Adam(
        [{"params": target.backbone.parameters()}, {"params": target.head.parameters()}]
    )
    resumed.load_state_dict(saved["optimizer"])
    for seed in (1, 2):
        step(source, unbroken, seed)
        step(target, resumed, seed)
    torch.testing.assert_close(
        [*target.backbone.parameters(), *target.head.parameters()], list(source.parameters())
    )


def test_a_new_head_in_the_same_model_needs_only_its_own_slots_named():
    source = Net(SEPARATE, torch)
    unbroken = by_decay(source)
    source.train(unbroken, BEFORE)
    Path("run").mkdir()
    save_file(source.model.state_dict(), "run/model.safetensors", {"format": "pt"})
    torch.save(unbroken.state_dict(), "run/optimizer.pt")
    Path("run/trainer_state.json").write_text(json.dumps({"global_step": 3, "log_history": []}))
    target = Net(SEPARATE, torch, seed=1, head=(37, 8))
    fit("run", target, misshapen="template")
    saved, resumed = torch.load("out.pth"), by_decay(target)
    target.model.load_state_dict(saved["model.safetensors"])
    resumed.load_state_dict(saved["optimizer.pt"])
    assert_goes_on_alike(source, unbroken, target, resumed, but=["head"])
    with pytest.raises(Refused, match=r"could not be matched to a weight.*--weights-only"):
        fit("run", Net(REORDERED, torch))


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_keeps_its_state_by_name():
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

    source, unbroken = trained(SEPARATE, build=by_decay)
    checkpoint.save(
        dict(zip(("model", "optimizer"), get_state_dict(source.model, unbroken), strict=True)),
        checkpoint_id="run",
    )
    target = Net(FUSED, torch, seed=1)
    fit("run", target)
    saved, resumed = torch.load("out.pth"), by_decay(target)
    set_state_dict(
        target.model, resumed, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
    )
    assert_goes_on_alike(source, unbroken, target, resumed, 1e-6)


def test_a_parameter_outside_the_model_keeps_its_slot():
    def with_loss(net, loss):
        return torch.optim.Adam([*net.model.parameters(), *loss.parameters()])

    source, target, loss = Net(SEPARATE, torch), Net(FUSED, torch, seed=1), nn.Sequential(nn.Linear(13, 17))
    unbroken = with_loss(source, loss)
    loss(torch.ones(13)).sum().backward()
    source.train(unbroken, BEFORE)
    fit(source.save("run", unbroken, loss=loss.state_dict()), target)
    resumed = with_loss(target, loss)
    target.resume(resumed)
    torch.testing.assert_close(resumed.state[loss[0].bias], unbroken.state[loss[0].bias])
    assert_goes_on_alike(source, unbroken, target, resumed, 1e-6)


def test_the_state_goes_with_the_raw_weights_beside_their_average():
    source, unbroken = trained(SEPARATE)
    target = Net(REORDERED, torch, seed=1)
    report = fit(source.save("run", unbroken, ema=Net(SEPARATE, torch, seed=2).model.state_dict()), target)
    assert_goes_on_alike(source, unbroken, target, built_by(report.plan.code, target.model))


def test_paddles_master_weights_are_fused_and_named_as_the_new_script_names_them():
    def halved(net):
        net.model.to(dtype="bfloat16")
        optimizer = paddle.optimizer.AdamW(parameters=net.model.parameters(), multi_precision=True)
        # The CPU build cannot take a step, but it makes the state.
        optimizer.helper = paddle.base.layer_helper.LayerHelper("AdamW")
        optimizer._create_accumulators(
            paddle.static.default_main_program().global_block(), net.model.parameters()
        )
        return optimizer

    source, target = Net(SEPARATE, paddle), Net(FUSED, paddle, blocks=2, seed=1)
    unbroken, anew = halved(source), halved(target)
    for master in unbroken._master_weights.values():
        master.set_value(master + 1e-4)
    fit(source.save("run", unbroken), target, missing="template")
    saved, expected = paddle.load("out.pdopt"), anew.state_dict()
    assert saved.keys() == expected.keys()
    names = {key: master.name for key, master in saved["master_weights"].items()}
    assert names == {key: master.name for key, master in expected["master_weights"].items()}
    parts = [source.parameters[f"layers.0.mlp.{role}_proj.weight"].name for role in ("gate", "up")]
    fused = saved["master_weights"][target.parameters["model.layers.0.mlp.gate_up_proj.weight"].name]
    assert paddle.equal_all(fused, paddle.concat([unbroken._master_weights[name] for name in parts], 1))


def test_paddles_scheduler_stays_where_it_was():
    def scheduled(net):
        schedule = paddle.optimizer.lr.ExponentialDecay(0.1, 0.5)
        return paddle.optimizer.Momentum(schedule, parameters=net.model.parameters()), schedule

    source, target = Net(SEPARATE, paddle), Net(REORDERED, paddle, seed=1)
    unbroken, schedule = scheduled(source)
    source.train(unbroken, BEFORE, schedule)
    report = fit(source.save("run", unbroken), target)
    resumed, _ = scheduled(target)
    exec(report.plan.code, {"paddle": paddle, "model": target.model, "optimizer": resumed})
    assert_goes_on_alike(source, unbroken, target, resumed)


@pytest.mark.parametrize("form", ["plain", "unified"])
def test_the_state_in_a_paddlenlp_folder_goes_by_the_new_names(form):
    paddle_runs.nlp_folder("run", form)
    model, optimizer = paddle_runs.trained()
    wrapper = paddle.nn.LayerDict({"first": paddle.nn.Linear(2, 9), "backbone": paddle_runs.Net()})
    paddle.save(wrapper.state_dict(), "template.pdparams")
    export("run", "out.pdparams", like="template.pdparams", missing="template")
    with open_checkpoint(Path("out.pdparams")) as output:
        ((found, naming),) = namings(output).items()
        moments = {
            name.text: slot.state["moment1"].numpy()
            for name, slot in zip(naming.names, found.slots, strict=True)
        }
    assert list(moments) == list(wrapper.state_dict())
    for key, parameter in model.named_parameters():
        expected = optimizer.state_dict()[f"{parameter.name}_moment1_0"].numpy()
        np.testing.assert_array_equal(moments[f"backbone.{key}"], expected)


@needs_runs
@pytest.mark.parametrize("run", ["bnb_adamw8", "ao_adamw4"])
def test_quantized_moments_are_not_rearranged(run):
    source = RUNS / "optimizers" / f"{run}.pt"
    export(source, "weights.pth", weights_only=True)
    grown = {key: torch.cat([value, value]) for key, value in torch.load("weights.pth").items()}
    torch.save(grown, "template.pth")
    with pytest.raises(Refused, match=r"quantized state in blocks.*--weights-only"):
        export(source, "out.pth", like="template.pth", misshapen="overlap")
