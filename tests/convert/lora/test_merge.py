"""What a merge writes."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import explorer
from explorer.convert.lora.tensors import Effect, Merged, Update
from explorer.core.dtypes import DTYPES
from explorer.core.shapes import boxes
from explorer.core.source import MemorySource
from explorer.core.tensor import StoredTensor
from explorer.training.adapters.adapter import AdaptedLayer
from tests.adapters import (
    HEAD,
    TABLE,
    UP,
    Q,
    base_weights,
    factors,
    product,
    random,
    save_adapter,
    save_base,
    save_diffusers,
    save_kohya,
)
from tests.hugging_face import pipeline, read_json, write_json
from tests.support import RUNS, assert_same, needs_runs

WEIGHT = f"{Q}.weight"
BASES = {"bf16": "base_llama_bf16", "gpt2": "base_gpt2", "conv": "base_resnet"}


def merged(lora="adapter", source="base", **options):
    explorer.export(source, "out/", lora=lora, **options)
    return load_file("out/model.safetensors")


@needs_runs
@pytest.mark.parametrize(
    "case", ["plain", "rslora", "dora", "modules_to_save", "embedding", "bf16", "gpt2", "conv"]
)
def test_each_of_pefts_samples_merges_to_its_truth(case):
    ours = merged(RUNS / "peft" / case, RUNS / "peft" / BASES.get(case, "base_llama"))
    truth = load_file(RUNS / f"peft/truth/{case}.safetensors")
    if case == "gpt2":
        del truth["lm_head.weight"]
    assert_close(ours, truth, atol=3e-8, rtol=0)


@pytest.mark.parametrize(("stored", "cast"), [(torch.bfloat16, None), (torch.float32, "bfloat16")])
def test_an_average_is_not_rounded_to_16_bits_before_an_adapter_is_merged(stored, cast):
    saves = [{key: (one * n).to(stored) for key, one in base_weights().items()} for n in (1, 1.1, 1.3)]
    for number, weights in enumerate(saves):
        save_base(weights, str(number))
    save_adapter(pair := factors())
    explorer.average(["0", "1", "2"], "out/", lora="adapter", dtype=cast)
    mean = (sum(weights[WEIGHT].double() for weights in saves) / 3).float()
    once, twice = ((one + 1.5 * product(pair)).bfloat16() for one in (mean, mean.bfloat16()))
    assert not torch.equal(once, twice)
    assert torch.equal(load_file("out/model.safetensors")[WEIGHT], once)


@needs_runs
@pytest.mark.parametrize("adapter", ["kohya.safetensors", "diffusers_lora"])
@pytest.mark.parametrize("base", ["", "unet"])
def test_each_diffusion_sample_merges_to_its_truth(adapter, base):
    explorer.export(RUNS / "diffusers/pipeline" / base, "out/", lora=RUNS / "diffusers" / adapter)
    ours = load_file(Path("out", "" if base else "unet", "diffusion_pytorch_model.safetensors"))
    assert_close(ours, load_file(RUNS / "diffusers/truth_fused_unet.safetensors"), atol=3e-8, rtol=0)


@needs_runs
def test_a_quantized_base_gives_plain_weights_and_config():
    truth = load_file(RUNS / "quantized/nf4_double.truth.safetensors")
    module = "model.layers.0.self_attn.q_proj"
    pair = factors(module, truth[f"{module}.weight"].shape)
    save_adapter(pair)
    ours = merged(source=RUNS / "quantized/nf4_double")
    expected = truth[f"{module}.weight"].float() + 1.5 * product(pair)
    assert ours.keys() == load_file(RUNS / "quantized/base/model.safetensors").keys()
    assert_close(ours[f"{module}.weight"], expected.to(ours["model.norm.weight"].dtype))
    assert "quantization_config" not in read_json("out/config.json")


def lazy(tensor):
    return StoredTensor.over(MemorySource(tensor.numpy().tobytes()), DTYPES["float32"], tuple(tensor.shape))


@settings(max_examples=40)
@given(
    shape=st.lists(st.integers(1, 5), min_size=2, max_size=4),
    transposes=st.booleans(),
    is_dora=st.booleans(),
    strength=st.sampled_from([1, 0, -0.5, 2]),
    block=st.integers(1, 30),
)
def test_any_block_of_a_merged_weight_follows_the_formula(shape, transposes, is_dora, strength, block):
    transposes = transposes and len(shape) == 2
    weight, pair, lengths = random(*shape), factors("", shape), random(shape[0], seed=5)
    whole = weight + 1.5 * product(pair)
    if is_dora:
        whole = (whole.flatten(1) * (lengths / whole.flatten(1).norm(dim=1))[:, None]).reshape(shape)
    expected = weight + strength * (whole - weight)
    if transposes:
        weight, expected = weight.T.contiguous(), expected.T
    effect = Effect(AdaptedLayer("", "", *map(lazy, pair.values()), alpha=3), transposes, lazy(weight))
    update = Update(effect, strength, lazy(lengths) if is_dora else None)
    ours = Merged(lazy(weight), [update], DTYPES["float32"], "")
    for box in boxes(ours.shape, block):
        np.testing.assert_allclose(ours.read(box), expected.numpy()[box], atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(("stored", "cast"), [("float16", None), ("bfloat16", None), ("bfloat16", "float32")])
def test_a_merged_weight_is_rounded_only_once(stored, cast):
    weights = save_base({key: one.to(getattr(torch, stored)) for key, one in base_weights().items()})
    save_adapter(factors())
    expected = weights[WEIGHT].float() + product(factors()) * 1.5
    assert_close(merged(dtype=cast)[WEIGHT], expected.to(getattr(torch, cast or stored)), atol=1e-6, rtol=0)


def test_several_adapters_add_up_at_their_strengths(ckpt):
    weights = save_base()
    save_adapter(factors(), "lr=0.1")
    save_adapter(factors(seed=20), "other")
    ckpt("export", "base", "-o", "out/", "--lora", "lr=0.1", "--lora", "other\uff1d-0\uff0e5", "--verify")
    expected = weights[WEIGHT] + 1.5 * product(factors()) - 0.75 * product(factors(seed=20))
    assert_close(load_file("out/model.safetensors"), weights | {WEIGHT: expected})


def test_a_strength_moves_a_saved_module_part_of_the_way():
    weights, head = save_base(), random(5, 4, seed=30)
    save_adapter(factors() | {f"{HEAD}.weight": head}, modules_to_save=[HEAD])
    assert_close(merged({"adapter": 0.25})[f"{HEAD}.weight"], weights[f"{HEAD}.weight"].lerp(head, 0.25))


def test_strengths_that_add_up_to_one_give_the_mean_of_two_saved_modules():
    save_base()
    for seed, folder in enumerate("ab"):
        save_adapter(factors() | {"score.weight": random(3, 4, seed=seed)}, folder, modules_to_save=["score"])
    expected = 0.25 * random(3, 4, seed=0) + 0.75 * random(3, 4, seed=1)
    assert_close(merged([("a", 0.25), ("b", 0.75)])["score.weight"], expected)


@pytest.mark.parametrize("spell", ["module._orig_mod.{}", "net.{}", "language_model.{}"])
def test_a_base_may_have_wrappers_or_a_prefix(spell):
    weights = {spell.format(key): one for key, one in base_weights().items()}
    torch.save({"state_dict": weights, "epoch": 3}, "base.ckpt")
    save_adapter(factors())
    explorer.export("base.ckpt", "out.ckpt", lora="adapter")
    weights[spell.format(WEIGHT)] += 1.5 * product(factors())
    assert_close(torch.load("out.ckpt"), {"state_dict": weights, "epoch": 3})


def test_a_pickled_model_stays_a_model():
    model = torch.nn.Sequential(torch.nn.Linear(4, 6))
    torch.save(model, "base.pt")
    save_adapter(factors("0", (6, 4)))
    explorer.export("base.pt", "out.pt", lora="adapter")
    weight = torch.load("out.pt", weights_only=False)[0].weight
    assert isinstance(weight, torch.nn.Parameter)
    assert_close(weight, model[0].weight + 1.5 * product(factors("0", (6, 4))))


def test_a_new_head_gives_a_bare_base_its_prefix_and_its_labels():
    save_base({key.removeprefix("model."): one for key, one in base_weights({Q: (4, 4)}).items()})
    save_adapter(factors() | {"score.weight": random(3, 4)}, modules_to_save=["score"], task_type="SEQ_CLS")
    assert merged().keys() == {WEIGHT, "score.weight"}
    assert len(read_json("out/config.json")["id2label"]) == 3
    assert read_json("out/config.json")["architectures"] == ["LlamaForSequenceClassification"]


@pytest.fixture
def tied():
    return save_base(base_weights({Q: (4, 4), TABLE: (5, 4)}), tie_word_embeddings=True)


def test_a_lora_on_a_tied_head_changes_the_table_as_in_peft_and_warns(tied, ckpt):
    save_adapter(factors(HEAD))
    assert "--lora-untie" in "".join(ckpt("export", "base", "-o", "out/", "--lora", "adapter")[1:])
    tied[f"{TABLE}.weight"] += 1.5 * product(factors(HEAD))
    assert_close(load_file("out/model.safetensors"), tied)


def test_untying_gives_the_head_its_own_weight(tied):
    save_adapter(factors(HEAD))
    head = tied[f"{TABLE}.weight"] + 1.5 * product(factors(HEAD))
    assert_close(merged(lora_untie=True), tied | {f"{HEAD}.weight": head})
    assert read_json("out/config.json")["tie_word_embeddings"] is False


def test_new_tokens_bring_their_rows_their_count_and_their_tokenizer(tied):
    table = random(7, 4, seed=30)
    save_adapter(factors() | {f"{TABLE}.weight": table, f"{HEAD}.weight": table.clone()})
    write_json("base/special_tokens_map.json", {})
    write_json("adapter/tokenizer.json", {"tokens": 7})
    assert_close(merged({"adapter": 0})[f"{TABLE}.weight"], torch.cat([tied[f"{TABLE}.weight"], table[5:]]))
    assert read_json("out/config.json")["vocab_size"] == 7
    assert sorted(path.name for path in Path("out").glob("*token*")) == ["tokenizer.json"]


@pytest.mark.parametrize("given", ["adapter", "adapter/adapter_model.bin", "adapter/adapter_config.json"])
def test_an_adapter_is_found_by_its_folder_or_a_file_and_under_its_live_names(given):
    weights = save_base()
    save_adapter({})
    Path("adapter/adapter_model.safetensors").unlink()
    live = {
        f"base_model.model.{key}".replace(".weight", ".default.weight"): one for key, one in factors().items()
    }
    torch.save(live, "adapter/adapter_model.bin")
    Path("adapter/optimizer.pt").write_text("cut")
    assert_close(merged(given)[WEIGHT], weights[WEIGHT] + 1.5 * product(factors()))


def test_the_first_pattern_that_matches_from_a_dot_gives_a_layer_its_alpha():
    weights = save_base()
    patterns = {"proj": 100, r"layers\.\d\.up_proj": 6, "up_proj": 100}
    save_adapter(factors() | factors(UP, rank=3), rank_pattern={"up_proj": 3}, alpha_pattern=patterns)
    weights[WEIGHT] += 1.5 * product(factors())
    weights[f"{UP}.weight"] += 2 * product(factors(UP, rank=3))
    assert_close(merged(), weights)


@pytest.mark.parametrize(("alpha", "scale"), [("rank", 1), (8, 4)])
def test_an_alpha_that_no_file_holds_can_be_given(alpha, scale):
    weights = save_base()
    save_diffusers({f"transformer.{key}": one for key, one in factors().items()})
    ours = merged("diffusers.safetensors", lora_alpha=alpha)
    assert_close(ours[WEIGHT], weights[WEIGHT] + scale * product(factors()))


@pytest.fixture
def both_parts():
    pipeline("pipe")
    pair = factors("", (8, 8))
    save_kohya({"lora_unet_layer0": pair, "lora_te_layer1": pair})
    return 1.5 * product(pair)


def test_each_part_of_an_adapter_goes_to_its_model_of_a_pipeline(both_parts):
    explorer.export("pipe", "out/", lora="kohya.safetensors")
    assert_close(load_file("out/unet/diffusion_pytorch_model.safetensors")["layer0.weight"], both_parts)
    assert_close(load_file("out/text_encoder/model.safetensors")["layer1.weight"], 8 + both_parts)


def test_one_part_can_be_chosen(both_parts):
    explorer.export("pipe", "out/", lora="kohya.safetensors", lora_part="unet")
    assert_same(load_file("out/text_encoder/model.safetensors")["layer1.weight"], torch.full((8, 8), 8.0))


def test_kohyas_names_find_the_models_in_a_single_file_of_stable_diffusion():
    unet = "model.diffusion_model.input_blocks.4.1.transformer_blocks.0.attn1.to_q"
    text = "cond_stage_model.transformer.text_model.encoder.layers.0.mlp.fc1"
    weights = base_weights({unet: (4, 4), text: (4, 4)})
    save_file(weights, "sd.safetensors")
    names = (
        "unet_down_blocks_1_attentions_0_transformer_blocks_0_attn1_to_q",
        "te_text_model_encoder_layers_0_mlp_fc1",
    )
    save_kohya({f"lora_{name}": factors() for name in names})
    explorer.export("sd.safetensors", "out.safetensors", lora="kohya.safetensors")
    assert_close(
        load_file("out.safetensors"), {key: one + 1.5 * product(factors()) for key, one in weights.items()}
    )


def test_a_merge_is_converted_and_sharded_like_any_export():
    weights = save_base()
    save_adapter(factors(UP))
    explorer.export("base", "out.safetensors", lora="adapter", layout="paddle", max_shard_size=100)
    with explorer.open("out.safetensors.index.json") as written:
        ours = torch.from_numpy(written[f"{UP}.weight"].numpy())
    assert_close(ours, (weights[f"{UP}.weight"] + 1.5 * product(factors(UP))).T)


def test_the_plan_says_which_weights_are_merged():
    save_base()
    save_adapter(factors())
    rows = explorer.export("base", "out/", lora="adapter", dry_run=True).plan.rows
    assert {row.source: row.action for row in rows if row.action != "copy"} == {WEIGHT: "merge LoRA"}


def test_a_recipe_names_its_adapters_from_its_own_folder():
    save_base()
    save_adapter(factors(), "kit/adapter")
    first = merged("kit/adapter=0.5", save_recipe="kit/recipe.json")
    Path("kit").rename("moved")
    assert read_json("moved/recipe.json")["lora"] == ["adapter=0.5"]
    assert_same(merged(None, recipe="moved/recipe.json", force=True), first)


def test_a_merged_weight_of_several_blocks_has_the_same_values_when_it_is_verified():
    shape = (2049, 2048)
    base = save_base(base_weights({UP: shape}))
    save_adapter(pair := factors(UP, shape, rank=16), r=16, lora_alpha=16)
    explorer.export("base", "out.npz", lora="adapter", verify=True)
    merged = torch.from_numpy(explorer.open("out.npz").root[f"{UP}.weight"].numpy())
    torch.testing.assert_close(merged, base[f"{UP}.weight"] + product(pair), atol=1e-4, rtol=0)


def test_a_head_that_differs_from_the_table_only_in_its_last_row_is_not_tied():
    table = random(20_000, 4)
    head = torch.cat([table[:-1], -table[-1:]])
    save_base({f"{TABLE}.weight": table, f"{HEAD}.weight": head}, vocab_size=20_000)
    save_adapter(pair := factors(HEAD, (20_000, 4)))
    assert_close(merged(), {f"{TABLE}.weight": table, f"{HEAD}.weight": head + 1.5 * product(pair)})
