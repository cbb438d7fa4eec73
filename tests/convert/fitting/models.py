"""Small attention blocks in several spellings, whose outputs show whether a fit was right."""

import json
from pathlib import Path

import paddle
import torch
from torch import nn

WIDTH, HEADS, GROUPS, HEAD_SIZE, INNER, WORDS = 24, 4, 2, 6, 10, 17
SIZES = [HEADS * HEAD_SIZE, GROUPS * HEAD_SIZE, GROUPS * HEAD_SIZE]


def weights_of(order, blocks=2, bias=True, seed=0, root="model"):
    """One model, whatever the `order`. All but "separate" also fuse gate and up."""
    torch.manual_seed(seed)
    weights = {f"{root}.embed_tokens.weight": torch.randn(WORDS, WIDTH)}
    for block in range(blocks):
        sizes = dict(zip(("q_proj", "k_proj", "v_proj"), SIZES, strict=True))
        attention = {name: nn.Linear(WIDTH, size, bias).state_dict() for name, size in sizes.items()}
        mlp = {name: nn.Linear(WIDTH, INNER, False).state_dict() for name in ("gate_proj", "up_proj")}
        if order != "separate":
            attention = {"qkv_proj": _fused(attention, GROUPS if order == "interleaved" else 1)}
            mlp = {"gate_up_proj": _fused(mlp, 1)}
        attention["o_proj"] = nn.Linear(SIZES[0], WIDTH, False).state_dict()
        mlp["down_proj"] = nn.Linear(INNER, WIDTH, False).state_dict()
        for parent, layers in (("self_attn", attention), ("mlp", mlp)):
            for name, layer in layers.items():
                weights |= {
                    f"{root}.layers.{block}.{parent}.{name}.{leaf}": one for leaf, one in layer.items()
                }
    return weights | {"lm_head.weight": torch.randn(WORDS, WIDTH)}


def _fused(layers, groups):
    parts = list(layers.values())
    return {
        leaf: torch.cat([part[leaf].chunk(groups)[group] for group in range(groups) for part in parts])
        for leaf in parts[0]
    }


def in_paddles_layout(weights):
    return {
        key: one.T.contiguous() if one.ndim == 2 and "embed" not in key else one
        for key, one in weights.items()
    }


def save(weights, path, config=None):
    """`weights` have torch's layout, and the file gets that of its own framework."""
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".pdparams":
        arrays = in_paddles_layout(weights)
        paddle.save({key: paddle.to_tensor(one.numpy()) for key, one in arrays.items()}, str(path))
    else:
        torch.save(weights, path)
    if config:
        path.with_name("config.json").write_text(json.dumps(config))
    return path


def assert_holds(path, weights):
    """The same keys in the same order, with the same bits."""
    if Path(path).suffix == ".pdparams":
        found = {key: torch.from_numpy(one.numpy()) for key, one in paddle.load(str(path)).items()}
        weights = in_paddles_layout(weights)
    else:
        found = torch.load(path)
    assert list(found) == list(weights)
    torch.testing.assert_close(dict(found), dict(weights), rtol=0, atol=0)
