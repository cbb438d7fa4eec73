"""Pairs of files for `--like`: one model, as two libraries would write it."""

import json
import random
from collections import OrderedDict
from pathlib import Path

# A block's layers: the source's name, the template's, and the weight's shape in widths.
BLOCK = (
    ("ln_1", "input_layernorm", (1,)),
    ("attention.query", "self_attn.q_proj", (1, 1)),
    ("attention.key", "self_attn.k_proj", (1, 1)),
    ("attention.value", "self_attn.v_proj", (1, 1)),
    ("attention.dense", "self_attn.o_proj", (1, 1)),
    ("ln_2", "post_attention_layernorm", (1,)),
    ("feed_forward.gate", "mlp.gate_proj", (3, 1)),
    ("feed_forward.up", "mlp.up_proj", (3, 1)),
    ("feed_forward.down", "mlp.down_proj", (1, 3)),
    ("ln_3", "post_mlp_layernorm", (1,)),
)


def regular(count):
    """One stack of like blocks."""
    for number in range(count // len(BLOCK)):
        for source, target, shape in BLOCK:
            yield f"h.{number}.{source}", f"model.layers.{number}.{target}", tuple(4 * one for one in shape)


def irregular(count):
    """Stages of any width and depth, whose blocks have any number of experts, and at times a shortcut."""
    rng, layers, stage = random.Random(0), [], 0
    while len(layers) < count:
        width = rng.randint(2, 9)
        for number in range(rng.randint(1, 12)):
            block = list(BLOCK[:6])
            for expert in range(rng.choice((0, 1, 2, 5))):
                block += [
                    (f"moe.{expert}.fc1", f"mlp.experts.{expert}.linear1", (2, 1)),
                    (f"moe.{expert}.fc2", f"mlp.experts.{expert}.linear2", (1, 2)),
                ]
            if rng.random() < 0.3:
                block.append(("downsample", "shortcut.dense", (1, 1)))
            for source, target, shape in block:
                names = f"stage{stage + 1}.{number}.{source}", f"body.levels.{stage}.blocks.{number}.{target}"
                layers.append((*names, tuple(width * one for one in shape)))
        stage += 1
    return layers[:count]


def many_layers(layers, count, is_sorted=False):
    import torch

    for side, name in enumerate(("a.pth", "like.pth")):
        weights = [(f"{layer[side]}.weight", torch.randn(layer[2])) for layer in layers(count)]
        torch.save(OrderedDict(sorted(weights) if is_sorted else weights), name)


def fused():
    """A LLaMA of 1.5 GB with grouped heads, and a template that fuses q, k, v and gate, up as Phi-3 does."""
    import torch

    width, kv, hidden, depth = 2048, 512, 5632, 14
    ends = {"model.embed_tokens": (32_000, width), "model.norm": (width,), "lm_head": (32_000, width)}
    shared = {
        "self_attn.o_proj": (width, width),
        "mlp.down_proj": (width, hidden),
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
    }
    apart = {
        f"self_attn.{role}_proj": (size, width) for role, size in zip("qkv", (width, kv, kv), strict=True)
    }
    apart |= {f"mlp.{role}_proj": (hidden, width) for role in ("gate", "up")}
    together = {"self_attn.qkv_proj": (width + 2 * kv, width), "mlp.gate_up_proj": (2 * hidden, width)}
    for name, block in (("a.pth", apart | shared), ("like.pth", together | shared)):
        layers = {f"model.layers.{at}.{one}": shape for at in range(depth) for one, shape in block.items()}
        shapes = (ends | layers).items()
        torch.save({f"{one}.weight": torch.randn(shape).bfloat16() for one, shape in shapes}, name)
    Path("config.json").write_text(json.dumps({"num_attention_heads": 32, "num_key_value_heads": 8}))
