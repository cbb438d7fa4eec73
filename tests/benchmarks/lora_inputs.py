"""Adapters that peft saves for the Llama of llama_inputs.py."""

import torch

ADAPTERS = {
    "attention": {"r": 8, "target_modules": ["q_proj", "v_proj"]},
    "all": {"r": 16, "target_modules": "all-linear"},
    "wide": {"r": 128, "target_modules": "all-linear"},
    "dora": {"r": 16, "target_modules": "all-linear", "use_dora": True},
}


def adapters_for(base):
    import peft
    from transformers import AutoModelForCausalLM

    for name, options in ADAPTERS.items():
        config = peft.LoraConfig(lora_alpha=24, init_lora_weights=False, task_type="CAUSAL_LM", **options)
        torch.manual_seed(0)
        peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(name)
