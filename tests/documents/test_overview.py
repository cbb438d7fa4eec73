import json

import pytest
import torch
from safetensors.torch import save_file

from explorer.core.progress import Progress
from explorer.documents.loading import load
from explorer.documents.overview import measures
from explorer.documents.overview.survey import survey


def surveyed(path):
    return survey(load(path).contents, None, None, None, {})


def figures_of(found):
    return {figure.caption: figure.value for figure in found.description.figures}


def readings(found, measure):
    colouring = measure.colouring(found.mapped, {}, Progress())
    return [colouring.reading(cell) for cell in found.mapped.map.cells]


def test_the_shapes_of_a_model_overrule_its_config(tmp_path):
    weights = {"wte.weight": torch.ones(50, 6)}
    for block in range(2):
        weights |= {f"h.{block}.ln.weight": torch.ones(6), f"h.{block}.attn.weight": torch.ones(6, 6)}
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"vocab_size": 40}))
    found = figures_of(surveyed(tmp_path / "model.safetensors"))
    assert found == {"Blocks": "2", "Width": "6", "Vocabulary": "50", "Parameters": "384"}


@pytest.fixture
def after_a_step(tmp_path):
    """The first layer is in no group, the second at a tenth of the rate, and the last has no gradient."""
    net = torch.nn.Sequential(*(torch.nn.Linear(2 + at, 3 + at, bias=False) for at in range(4)))
    groups = [{"params": net[1].parameters(), "lr": 0.01}, {"params": net[2:].parameters()}]
    optimizer = torch.optim.SGD(groups, lr=0.1, momentum=0.9)
    net[:3](torch.ones(2)).sum().backward()
    optimizer.step()
    torch.save({"model": net.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "last.pth")
    return surveyed(tmp_path / "last.pth"), net


def test_the_map_has_each_layers_lr_multiplier(after_a_step):
    found, _ = after_a_step
    assert readings(found, measures.LR_MULTIPLIER)[1:3] == ["×0.1", "×1"]


def test_the_map_has_the_step_that_torch_took(after_a_step):
    found, net = after_a_step
    step = 0.1 * net[2].weight.grad.norm() / net[2].weight.norm()
    assert float(readings(found, measures.UPDATE)[2]) == pytest.approx(step.item(), rel=0.01)


def test_an_adapter_is_mapped_by_what_it_adds_to_each_layer(tmp_path):
    down, up = torch.randn(2, 5), torch.randn(4, 2)
    factors = {"base_model.model.q.lora_A.weight": down, "base_model.model.q.lora_B.weight": up}
    save_file(factors, tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 2, "lora_alpha": 6}))
    found = surveyed(tmp_path)
    (change,) = readings(found, found.measures[0])
    assert float(change) == pytest.approx(3 * (up @ down).norm().item(), rel=0.01)


def test_a_file_without_tensors_still_has_its_metrics(tmp_path):
    torch.save({"loss": 0.25}, tmp_path / "scores.pth")
    assert figures_of(surveyed(tmp_path / "scores.pth"))["loss"] == "0.25"
