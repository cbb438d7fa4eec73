"""How far each layer has moved since the first checkpoint."""

import pytest
import torch

import explorer
from tests.analysis.runs import basicsr_run


def test_drift_is_each_layers_relative_change(ckpt):
    basicsr_run(500, 9000, 10000)
    first, last = (torch.load(f"models/net_g_{step}.pth")["params"] for step in (500, 10000))
    a, b = (torch.cat([weights["head.weight"].ravel(), weights["head.bias"]]) for weights in (first, last))
    assert ckpt("history", ".", "--json", "--drift").json["checkpoints"][2]["drift"] == {
        "backbone.0": 0,
        "backbone.1": 0,
        "backbone.2": 0,
        "head": pytest.approx(float((b - a).norm() / a.norm()), rel=1e-5),
    }


def test_a_deep_model_drifts_by_block():
    names = [f"blocks.{block}.{layer}.weight" for block in range(40) for layer in ("attn", "mlp")]
    for step in (1, 2):
        torch.save({name: torch.full([2, 2], float(step)) for name in names}, f"step_{step}.pth")
    drift = explorer.history(".", drift=True).checkpoints[1]["drift"]
    assert drift == pytest.approx({f"blocks.{block}": 1 for block in range(40)})
