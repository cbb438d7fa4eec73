"""What a glob drops."""

import pytest
import torch

import explorer


@pytest.mark.parametrize(
    ("glob", "left"),
    [
        ("*head*", {"model/body.weight", "args/n_head", "head_size", "scores/head"}),
        ("head*", {"model/body.weight", "args/n_head", "head_size", "scores/head"}),
        ("args/*head*", {"model/body.weight", "model/head.weight", "head_size", "scores/head"}),
        ("*_size", {"model/body.weight", "model/head.weight", "args/n_head", "scores/head"}),
    ],
)
def test_a_glob_that_fits_weights_spares_settings(glob, left):
    weights = {"body.weight": torch.ones(2), "head.weight": torch.ones(2)}
    saved = {"model": weights, "args": {"n_head": 4}, "head_size": 8, "scores": {"head": torch.tensor(0.5)}}
    torch.save(saved, "in.pth")
    explorer.export("in.pth", "out.pth", drop=glob)
    out = torch.load("out.pth")
    nested = {f"{key}/{name}" for key, value in out.items() if isinstance(value, dict) for name in value}
    assert nested | out.keys() & {"head_size"} == left


def test_a_glob_that_fits_only_a_nested_setting_drops_nothing():
    torch.save({"model": {"body.weight": torch.ones(2)}, "args": {"n_head": 4}}, "in.pth")
    with pytest.raises(explorer.Refused, match="matches no weight"):
        explorer.export("in.pth", "out.pth", drop="*head*")
