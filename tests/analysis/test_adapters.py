"""An adapter is described, and compared, by what it does."""

from pathlib import Path

import pytest
from safetensors.torch import save_file

import explorer
from explorer.core.errors import Refused
from tests.adapters import (
    UP,
    Q,
    factors,
    product,
    random,
    save_adapter,
    save_base,
    save_diffusers,
    save_kohya,
)
from tests.support import RUNS, needs_runs

SIZE = float(1.5 * product(factors()).norm())


def changed(result):
    return {one["a"] or one["b"]: one for one in result.tensors if one["status"] != "same"}


def test_info_gives_an_adapters_settings_and_the_size_of_each_change(ckpt):
    save_adapter(factors() | {"score.weight": random(3, 4)}, base_model_name_or_path="org/tiny")
    layer = {"name": Q, "shape": [4, 4], "rank": 2, "alpha": 3, "scale": 1.5, "change": pytest.approx(SIZE)}
    assert ckpt("info", "adapter", "--json").json["adapter"] == {
        "method": "LoRA",
        "style": "peft",
        "rank": 2,
        "alpha": 3,
        "base_model": "org/tiny",
        "targets": ["q_proj"],
        "layers": [layer],
        "saved": ["score.weight"],
        "problems": [],
    }
    assert "LoRA adapter · rank 2 · alpha 3 · 1 layer · for org/tiny" in ckpt("info", "adapter").out


@pytest.mark.parametrize("shape", [(3, 2, 3, 3), (20_000, 3), (3, 20_000)])
def test_the_size_of_a_change_is_the_norm_of_the_whole_product(shape):
    save_adapter(factors(Q, shape))
    (layer,) = explorer.info("adapter").adapter["layers"]
    assert layer["change"] == pytest.approx(1.5 * product(factors(Q, shape)).double().norm().item())


def test_info_says_what_no_file_settles_and_what_prevents_a_merge(ckpt):
    save_diffusers(factors() | {f"{UP}.lora_A.weight": random(2, 4)})
    listing = ckpt("info", "diffusers.safetensors").out
    assert "alpha unknown" in listing
    assert "It cannot be merged. Some layers lack one of their two factors." in listing


def test_a_model_with_an_adapter_inside_is_no_adapter():
    save_file(factors() | {f"{Q}.base_layer.weight": random(4, 4)}, "live.safetensors")
    assert explorer.info("live.safetensors").adapter is None


@pytest.mark.parametrize("order", [("base", "adapter"), ("adapter", "base")])
def test_a_diff_against_the_base_is_that_against_the_merged_model(order):
    save_base()
    save_adapter(factors())
    explorer.export("base", "merged/", lora="adapter")
    ours = explorer.diff(*order)
    assert list(changed(ours)) == [f"{Q}.weight"]
    assert ours.tensors == explorer.diff(*(one.replace("adapter", "merged") for one in order)).tensors
    assert ours["values"] == []


def test_a_diff_against_another_base_is_refused():
    save_base()
    save_adapter(factors(Q, (8, 8)))
    with pytest.raises(Refused, match="adapter does not fit base"):
        explorer.diff("base", "adapter")


def test_one_effect_is_the_same_at_another_rank_and_alpha_in_another_format():
    down, up = factors().values()
    wider = {f"unet.{Q}.lora_A.weight": down.repeat(2, 1), f"unet.{Q}.lora_B.weight": up.repeat(1, 2)}
    save_diffusers(wider, **{"unet.r": 4, "unet.lora_alpha": 3})
    save_kohya({"lora_unet_model_layers_0_q_proj": factors()})
    result = explorer.diff("kohya.safetensors", "diffusers.safetensors", atol=1e-5)
    assert [one["status"] for one in result.tensors] == ["same"]


def test_the_same_factors_at_another_alpha_differ():
    save_adapter(factors(), "a")
    save_adapter(factors() | factors(UP), "b", lora_alpha=6)
    found = changed(explorer.diff("a", "b"))
    assert found[f"{Q}.weight"]["rel_l2"] == pytest.approx(1)
    assert found[f"{UP}.weight"]["status"] == "added"


def test_a_diff_says_that_it_does_not_know_a_scale():
    save_base()
    save_adapter(factors())
    Path("adapter/adapter_config.json").unlink()
    assert "scale of 1" in explorer.diff("base", "adapter").unread[0]["reason"]


@needs_runs
@pytest.mark.parametrize("run", ["peft/trainer", "hf_trainer/zero3_lora"])
def test_two_checkpoints_of_a_run_keep_their_optimizer_and_values(run):
    result = explorer.diff(RUNS / run / "checkpoint-2", RUNS / run / "checkpoint-4")
    assert any(path.endswith("/model.layers.0.self_attn.q_proj.weight") for path in changed(result))
    assert any(one["role"] == "optimizer" for one in changed(result).values())
    assert any(one["a"] == "trainer_state.json/global_step" for one in result["values"])
