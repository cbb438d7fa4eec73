"""Small bases and adapters, written without peft or diffusers."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from tests.hugging_face import write_json

Q, UP, TABLE, HEAD = "model.layers.0.q_proj", "model.layers.0.up_proj", "model.embed_tokens", "lm_head"
SHAPES = {Q: (4, 4), UP: (6, 4), TABLE: (5, 4), HEAD: (5, 4)}


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def base_weights(shapes=SHAPES):
    return {f"{name}.weight": random(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}


def save_base(weights=None, folder="base", **config):
    weights = base_weights() if weights is None else weights
    usual = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 5}
    write_json(Path(folder, "config.json"), usual | config)
    save_file(weights, Path(folder, "model.safetensors"), {"format": "pt"})
    return weights


def factors(module=Q, shape=None, rank=2, seed=10, names=("lora_A", "lora_B")):
    outputs, *inputs = shape or SHAPES[module]
    return {
        f"{module}.{names[0]}.weight": random(rank, *inputs, seed=seed),
        f"{module}.{names[1]}.weight": random(outputs, rank, *[1] * (len(inputs) - 1), seed=seed + 1),
    }


def product(pair):
    down, up = pair.values()
    return (up.flatten(1) @ down.flatten(1)).reshape(len(up), *down.shape[1:])


def save_adapter(tensors, folder="adapter", **config):
    """Its scale is 1.5."""
    write_json(Path(folder, "adapter_config.json"), {"peft_type": "LORA", "r": 2, "lora_alpha": 3} | config)
    named = {f"base_model.model.{key}": tensor for key, tensor in tensors.items()}
    save_file(named, Path(folder, "adapter_model.safetensors"))


def save_kohya(pairs, path="kohya.safetensors"):
    """`pairs` is by kohya's name for each layer. The scale is 1.5 at rank 2."""
    tensors = {}
    for name, pair in pairs.items():
        down, up = pair.values()
        own = {"lora_down.weight": down, "lora_up.weight": up, "alpha": torch.tensor(3.0)}
        tensors |= {f"{name}.{leaf}": tensor.clone() for leaf, tensor in own.items()}
    save_file(tensors, path)


def save_diffusers(tensors, path="diffusers.safetensors", **settings):
    metadata = {"lora_adapter_metadata": json.dumps(settings)} if settings else None
    save_file(tensors, path, metadata)
