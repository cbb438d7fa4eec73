"""An adapter is merged whole, or refused by name."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import explorer
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.remedies import Remedy
from tests.adapters import (
    HEAD,
    TABLE,
    UP,
    Q,
    base_weights,
    factors,
    random,
    save_adapter,
    save_base,
    save_kohya,
)

DOWN = f"{Q}.lora_A.weight"
# What is added to a sound adapter's tensors, what to its config, and what the refusal names.
FAULTS = {
    "no such layer": (factors("model.layers.1.q_proj", (4, 4)), {}, "layers.1.q_proj"),
    "another shape": (factors(UP, (4, 6)), {}, "up_proj"),
    "half a pair": ({f"{UP}.lora_A.weight": random(2, 4)}, {}, "lack one.*up_proj"),
    "ranks that differ": ({DOWN: random(3, 4)}, {}, "do not go together.*q_proj"),
    "NaN": ({DOWN: torch.full((2, 4), torch.nan)}, {}, "NaN.*q_proj"),
    "Inf in a saved weight": ({f"{HEAD}.weight": torch.full((5, 4), torch.inf)}, {}, "NaN.*lm_head"),
    "factors that exploded": ({DOWN: torch.full((2, 4), 1e30)}, {}, "exploded.*q_proj"),
    "a saved module that is gone": ({}, {"modules_to_save": [HEAD]}, "nothing for: lm_head"),
    "an unknown factor": ({f"{Q}.lora_mid.weight": random(2, 2)}, {}, "lora_mid"),
    "an unknown weight": ({"gate.weight": random(2, 2)}, {}, "gate.weight"),
    "a saved weight of another shape": ({f"{UP}.weight": random(7, 4)}, {}, "up_proj"),
    "new tokens without a head": ({f"{TABLE}.weight": random(7, 4)}, {}, "7 tokens.*lm_head"),
    "a second adapter": (factors(UP, names=("lora_A.one", "lora_B.two")), {}, "one, two"),
    "a bias with no place": ({f"{Q}.lora_B.bias": random(4)}, {"lora_bias": True}, "q_proj.bias"),
    "PiSSA": ({}, {"init_lora_weights": "pissa_niter_4"}, "pissa_niter_4"),
    "LoftQ": ({}, {"init_lora_weights": "loftq"}, "loftq"),
    "IA3": ({}, {"peft_type": "IA3"}, "IA3"),
    "an unknown key": ({}, {"use_magic": 0.5}, "use_magic"),
    "another config's rank": ({}, {"r": 8}, "another rank.*q_proj"),
    "DoRA without lengths": ({}, {"use_dora": True}, "use_dora.*q_proj"),
    "an alpha of text": ({}, {"lora_alpha": "3"}, "lora_alpha"),
    "a pattern that would hang": ({}, {"alpha_pattern": {"(.*)*x": 1}}, "alpha_pattern"),
    "a pattern that is no regex": ({}, {"alpha_pattern": {"q_proj[": 1}}, "alpha_pattern"),
}


def refusal(lora="adapter", source="base", kind=Refused, match=None, **options):
    with pytest.raises(kind, match=match) as raised:
        explorer.export(source, "out/", lora=lora, **options)
    assert not Path("out").exists()
    return raised.value


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_refused_by_name(fault):
    tensors, config, named = FAULTS[fault]
    save_base(tie_word_embeddings=False)
    save_adapter(factors() | tensors, **config)
    refusal(match=named)


@pytest.mark.parametrize("targets", [["q_proj"], ".*q_proj"])
def test_an_adapter_for_a_model_with_fewer_blocks_is_refused(targets):
    save_base(base_weights({Q: (4, 4), "model.layers.1.q_proj": (4, 4)}))
    save_adapter(factors(), target_modules=targets)
    refusal(match="nothing for: model.layers.1.q_proj")


def test_layers_that_fit_two_parts_of_a_model_are_refused():
    save_base(base_weights({f"student.{Q}": (4, 4), f"teacher.{Q}": (4, 4)}))
    save_adapter(factors())
    refusal(match="student., teacher.")


def test_lycoris_is_refused_by_its_method():
    save_base()
    save_file({"lora_unet_q_proj.hada_w1_a": random(4, 2)}, "loha.safetensors")
    refusal("loha.safetensors", match="LoHa")


def test_a_model_is_no_adapter():
    save_base()
    refusal("base", match="base is not an adapter")


def test_an_adapter_is_no_base():
    save_base()
    save_adapter(factors())
    refusal("base", source="adapter", match="adapter is itself an adapter")


def test_an_adapter_without_its_config_is_asked_about():
    save_base()
    save_adapter(factors())
    Path("adapter/adapter_config.json").unlink()
    assert refusal(kind=ChoiceNeeded).setting == "lora_alpha"


def test_a_damaged_config_is_named():
    save_base()
    save_adapter(factors())
    Path("adapter/adapter_config.json").write_text("{")
    refusal(match="adapter_config.json is not valid JSON")


def test_an_adapter_for_more_models_than_the_base_is_asked_about():
    save_base()
    save_kohya({"lora_unet_model_layers_0_q_proj": factors(), "lora_te_fc1": factors()})
    assert refusal("kohya.safetensors", kind=ChoiceNeeded).answers == (Remedy("lora_part", ("unet",)),)


def test_two_adapters_that_each_replace_a_module_are_refused():
    save_base()
    for folder in "ab":
        save_adapter(factors() | {f"{HEAD}.weight": random(5, 4)}, folder, modules_to_save=[HEAD])
    refusal(["a", "b"], match="a, b each replace lm_head.weight")


def test_codes_whose_rule_is_unknown_are_refused():
    save_base({f"{Q}.qweight": torch.ones(1, 4, dtype=torch.int32), f"{Q}.scales": torch.ones(1, 4)})
    save_adapter(factors())
    refusal(match="quantized")


@pytest.mark.parametrize(("dtype", "strength"), [(torch.float16, 1e6), (torch.float32, 3e38)])
def test_a_change_that_the_weights_type_cannot_hold_is_refused(dtype, strength):
    save_base({key: one.to(dtype) for key, one in base_weights().items()})
    save_adapter(factors())
    refusal({"adapter": strength}, match="too large")


@pytest.mark.parametrize(
    "options", [{"lora_alpha": 4}, {"lora_part": "unet"}, {"lora": None, "lora_untie": True}]
)
def test_an_option_that_would_do_nothing_is_refused(options):
    save_base()
    save_adapter(factors())
    refusal(**options)


def test_an_adapters_files_are_never_replaced(ckpt):
    save_base()
    save_adapter(factors())
    before = Path("adapter/adapter_model.safetensors").read_bytes()
    ckpt(
        "export", "base", "-o", "adapter/adapter_model.safetensors", "--lora", "adapter", "--force", status=2
    )
    assert Path("adapter/adapter_model.safetensors").read_bytes() == before
