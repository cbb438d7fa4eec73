"""Codes and scales as each library saves them, made with plain torch, and the values that they stand for."""

import json
from math import prod

import numpy as np
import torch


def random_bytes(*shape):
    return torch.randint(0, 256, shape, dtype=torch.uint8)


def by_blocks(values, scales, block):
    return values.flatten() * scales.repeat_interleave(block)[: values.numel()]


def four_bit(shape, block=64, nested=False, dtype=torch.bfloat16, storage=torch.uint8):
    count, blocks = prod(shape), -(-prod(shape) // block)
    codes, table, scales = random_bytes(-(-count // 2)), torch.randn(16), torch.rand(blocks)
    settings = {"quant_type": "nf4", "blocksize": block, "dtype": str(dtype)[6:], "shape": shape}
    saved = {"weight": codes.view(storage)[:, None], "weight.quant_map": table, "weight.absmax": scales}
    if nested:
        inner, inner_table, outer = random_bytes(blocks), torch.randn(256), torch.rand(-(-blocks // 256))
        settings |= {"nested_blocksize": 256, "nested_dtype": "float32", "nested_offset": 0.3}
        saved |= {
            "weight.absmax": inner,
            "weight.nested_quant_map": inner_table,
            "weight.nested_absmax": outer,
        }
        scales = by_blocks(inner_table[inner.long()], outer, 256) + 0.3
    saved["weight.quant_state.bitsandbytes__nf4"] = as_tensor(json.dumps(settings))
    halves = torch.stack([codes >> 4, codes & 15], 1).flatten()[:count]
    return saved, by_blocks(table[halves.long()], scales, block).view(shape).to(dtype)


def as_tensor(text):
    return torch.tensor(list(text.encode()), dtype=torch.uint8)


def int8(shape):
    codes, scales = random_bytes(*shape).view(torch.int8), torch.rand(shape[0])
    saved = {"weight": codes, "SCB": scales, "weight_format": torch.tensor(0, dtype=torch.uint8)}
    return saved, codes * scales[:, None] * 7.874015718698502e-3


def float8(shape, tile, name="weight_scale_inv", exponents=None, dtype=torch.float8_e4m3fn):
    codes = (torch.randn(shape) * 50).to(dtype)
    grid = [-(-length // side) for length, side in zip(shape, tile, strict=True)]
    scales = spread = torch.rand(grid)
    if exponents:
        powers = torch.randint(110, 130, grid, dtype=torch.uint8)
        scales, spread = powers.view(exponents), 2.0 ** (powers - 127.0)
    for axis, (length, side) in enumerate(zip(shape, tile, strict=True)):
        spread = spread.repeat_interleave(side, axis).narrow(axis, 0, length)
    return {"weight": codes, name: scales}, codes.float() * spread


def eight_bit_run(shape, block=256, nested=True):
    """A layer with bitsandbytes' Adam, and that optimizer's two moments."""
    state, moments = {}, {}
    for at, table in ((1, torch.randn(256)), (2, torch.rand(256) + 0.1)):
        codes, scales = random_bytes(*shape), torch.rand(-(-prod(shape) // block))
        state |= {f"state{at}": codes, f"qmap{at}": table, f"absmax{at}": scales}
        moments[f"state{at}"] = by_blocks(table[codes.long()], scales, block).view(shape)
    state = {"step": 3, **({"__bnb_optimizer_quant_state__": state} if nested else state)}
    group = {"lr": 0.01, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.0, "params": [0]}
    optimizer = {"state": {0: state}, "param_groups": [group]}
    return {"model": {"fc.weight": torch.randn(shape)}, "optimizer": optimizer}, moments


def in_layer(saved, layer="fc"):
    return {f"{layer}.{key}": value for key, value in saved.items()}


def as_torch(tensor):
    return torch.from_numpy(tensor.numpy().astype(np.float32)).to(getattr(torch, tensor.dtype.name))
