"""Saves of a Llama model, as folders that from_pretrained loads."""

import json
from pathlib import Path

_HEAD_WIDTH = 64
_VOCABULARY = 32_000


def _shapes(blocks, width):
    yield "model.embed_tokens.weight", (_VOCABULARY, width)
    for number in range(blocks):
        block = f"model.layers.{number}"
        yield from ((f"{block}.self_attn.{name}_proj.weight", (width, width)) for name in "qkvo")
        yield from ((f"{block}.mlp.{name}_proj.weight", (3 * width, width)) for name in ("gate", "up"))
        yield f"{block}.mlp.down_proj.weight", (width, 3 * width)
        yield from ((f"{block}.{name}_layernorm.weight", (width,)) for name in ("input", "post_attention"))
    yield "model.norm.weight", (width,)
    yield "lm_head.weight", (_VOCABULARY, width)


def llama_saves(count, blocks, width):
    """In bfloat16, in the folders 0, 1 and so on. Each is a little way on from the one before."""
    import torch
    from safetensors.torch import save_file

    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": "bfloat16",
        "hidden_size": width,
        "intermediate_size": 3 * width,
        "num_attention_heads": width // _HEAD_WIDTH,
        "num_hidden_layers": blocks,
        "vocab_size": _VOCABULARY,
        "tie_word_embeddings": False,
    }
    torch.manual_seed(0)
    weights = {key: torch.randn(shape).mul_(0.02).bfloat16() for key, shape in _shapes(blocks, width)}
    for number in range(count):
        (folder := Path(str(number))).mkdir()
        (folder / "config.json").write_text(json.dumps(config))
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        for tensor in weights.values():
            tensor.add_(tensor.roll(1 + number, -1), alpha=0.05)
