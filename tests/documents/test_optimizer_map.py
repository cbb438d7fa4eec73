"""The Optimizer page's map."""

import torch
from safetensors.torch import save_file

from explorer.core.progress import Progress
from explorer.documents.loading import load
from explorer.documents.optimizer.mapping import OptimizerMap
from explorer.edits.edited import Edited
from explorer.training.optimizers.discovery import optimizers


def readings(path, figure):
    checkpoint = load(path).contents.checkpoint
    (optimizer,) = optimizers(checkpoint)
    mapped = OptimizerMap(Edited(checkpoint, checkpoint), optimizer, figure, Progress())
    return [mapped.colouring.reading(cell) for cell in mapped.map.cells]


def test_a_layer_of_which_only_the_bias_is_trained_is_partly_trained(tmp_path):
    layer = torch.nn.Sequential(torch.nn.Linear(2, 3))
    optimizer = torch.optim.SGD(list(layer.named_parameters())[1:], lr=0.1, momentum=0.9)
    layer(torch.ones(2)).sum().backward()
    optimizer.step()
    torch.save({"model": layer.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "last.pth")
    assert readings(tmp_path / "last.pth", "trained") == ["partly trained"]


def test_open_names_are_on_the_map_of_several_models(tmp_path):
    keys = sorted(f"layers.{at}.self_attn.{role}_proj.weight" for at in range(2) for role in "qkvo")
    raw, other = ({key: torch.randn(3, 3) for key in keys} for _ in range(2))
    parameters = [torch.nn.Parameter(weight.clone()) for weight in raw.values()]
    optimizer = torch.optim.SGD(parameters, lr=0.1, momentum=0.9)
    sum(one.sum() for one in parameters).backward()
    optimizer.step()
    save_file(raw, tmp_path / "model.safetensors")
    save_file(other, tmp_path / "model_1.safetensors")
    torch.save(optimizer.state_dict(), tmp_path / "optimizer.bin")
    assert set(readings(tmp_path, "lr")) == {"×1"}
