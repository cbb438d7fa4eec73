"""Info, check and diff go by the values of quantized tensors."""

import pytest
import torch

import explorer
from tests.formats.quantized.layouts import eight_bit_run, float8, four_bit, in_layer, int8

NESTED = "__bnb_optimizer_quant_state__"


def saved_as(name, saved):
    torch.save(in_layer(saved), name)
    return name


def test_a_weight_is_listed_and_measured_as_its_values():
    saved, values = four_bit((8, 16), storage=torch.bfloat16)
    weight = explorer.info(saved_as("in.pth", saved), stats=True).tensors[0]
    assert (weight["shape"], weight["form"]) == ([8, 16], "bitsandbytes nf4")
    assert weight["stats"]["max"] == values.max().item()


def test_decoded_weights_leave_nothing_unread():
    assert explorer.check(saved_as("in.pth", four_bit((8, 16))[0])).unread == []


def test_a_nan_in_a_scale_is_one_error_that_names_weight_and_scale():
    saved, _ = int8((4, 4))
    saved["SCB"][2] = torch.nan
    (finding,) = explorer.check(saved_as("in.pth", saved)).findings
    assert (finding["level"], finding["path"]) == ("error", "fc.weight")
    assert "fc.SCB" in finding["message"]


def test_a_negative_low_bit_variance_is_an_error():
    run, _ = eight_bit_run((20, 20))
    run["optimizer"]["state"][0][NESTED]["absmax2"][1] *= -1
    torch.save(run, "in.pth")
    (finding,) = explorer.check("in.pth").findings
    assert "state2 of fc.weight is a variance" in finding["message"]


@pytest.mark.parametrize("nested", [True, False])
def test_the_update_size_comes_from_the_decoded_moments(nested):
    run, moments = eight_bit_run((20, 20), nested=nested)
    torch.save(run, "in.pth")
    step = 0.01 * moments["state1"] / (1 - 0.9**3) / ((moments["state2"] / (1 - 0.999**3)).sqrt() + 1e-8)
    (layer,) = explorer.info("in.pth", layers=True).optimizers[0]["layers"]
    assert layer["update_norm"] == pytest.approx(step.norm().item(), rel=1e-5)


def test_a_diff_against_the_base_gives_the_error_and_no_rows_for_scales():
    saved, values = four_bit((8, 16), nested=True, dtype=torch.float32)
    (row,) = explorer.diff(saved_as("a.pth", {"weight": values * 2}), saved_as("b.pth", saved)).tensors
    assert row["rel_l2"] == pytest.approx(0.5)


def test_equal_values_in_another_quantization_would_not_load():
    saved, values = int8((4, 4))
    found = explorer.diff(saved_as("a.pth", {"weight": values}), saved_as("b.pth", saved))
    assert "float32 → bitsandbytes int8" in found.would_not_load[0]


def test_a_diff_sees_a_changed_scale_of_activations():
    saved, _ = float8((4, 4), (4, 4))
    a, b = (saved_as(f"{scale}.pth", saved | {"input_scale": torch.tensor(scale)}) for scale in (1.0, 2.0))
    assert [row["a"] for row in explorer.diff(a, b).tensors if row["status"] != "same"] == ["fc.input_scale"]
