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


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_long_run_of_large_tensors_drifts_as_in_float64(dtype):
    torch.manual_seed(0)
    start, push = torch.randn(2, 400, 400)
    weights = [(start + push * step / 100).to(dtype) for step in range(18)]
    for step, weight in enumerate(weights):
        torch.save({"fc.weight": weight}, f"step_{step}.pth")
    first = weights[0].double()
    expected = [float((weight - first).norm() / first.norm()) for weight in weights]
    found = explorer.history(".", drift=True).checkpoints
    assert [one["drift"]["fc"] for one in found] == pytest.approx(expected, rel=1e-5)


def test_a_run_that_was_resumed_under_a_wrapper_still_lines_up():
    torch.save({"fc.weight": torch.ones(2, 2)}, "step_1.pth")
    torch.save({"module.fc.weight": torch.full([2, 2], 1.5)}, "step_2.pth")
    assert explorer.history(".", drift=True).checkpoints[1]["drift"] == {"fc": 0.5}


def test_a_mask_that_is_kept_as_a_parameter_is_not_followed():
    layer = torch.nn.Linear(2, 2, bias=False)
    layer.mask = torch.nn.Parameter(torch.ones(2, 2, dtype=torch.bool), requires_grad=False)
    for step in (1, 2):
        torch.save(layer, f"step_{step}.pth")
    assert explorer.history(".", drift=True).checkpoints[1]["drift"] == {"weight": 0}
