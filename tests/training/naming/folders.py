"""Folders as the Trainer and accelerate save them, written without those libraries."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

import explorer


def save_folder(shapes, groups, config=None, by_trainer=True, weights="model.safetensors", stateless=()):
    """`groups` has the keys of each param group, or their shapes. The last group has no decay."""
    folder = Path(f"checkpoint-{len(list(Path().glob('checkpoint-*')))}")
    folder.mkdir()
    save_file({key: torch.ones(shape) for key, shape in shapes.items()}, folder / weights)
    state, param_groups, count = {}, [], 0
    for group in groups:
        decay = 0.0 if group is groups[-1] else 0.1
        ids = list(range(count, count := count + len(group)))
        param_groups.append(
            {"params": ids, "lr": 0.1, "weight_decay": decay, "momentum": 0.9, "dampening": 0}
        )
        for number, key in zip(ids, group, strict=True):
            if key not in stateless:
                state[number] = {"momentum_buffer": torch.ones(shapes.get(key, key))}
    name = "optimizer.pt" if by_trainer else "optimizer.bin"
    torch.save({"state": state, "param_groups": param_groups}, folder / name)
    if by_trainer:
        (folder / "trainer_state.json").write_text(json.dumps({"global_step": 1, "log_history": []}))
    if config is not None:
        name = "adapter_config.json" if weights.startswith("adapter") else "config.json"
        (folder / name).write_text(json.dumps(config))
    return folder


def by_rank(shapes):
    return [
        [key for key, shape in shapes.items() if (len(shape) > 1) == decayed] for decayed in (True, False)
    ]


def llama(layers=2, attention="qkvo", mlp=None):
    """The shapes of its parameters, in order."""
    mlp = mlp or {"gate_proj.weight": (6, 4), "up_proj.weight": (6, 4), "down_proj.weight": (4, 6)}
    block = {
        **{f"self_attn.{role}_proj.weight": (4, 4) for role in attention},
        **{f"mlp.{key}": shape for key, shape in mlp.items()},
        "input_layernorm.weight": (4,),
        "post_attention_layernorm.weight": (4,),
    }
    blocks = {f"model.layers.{at}.{key}": shape for at in range(layers) for key, shape in block.items()}
    return {
        "model.embed_tokens.weight": (9, 4),
        **blocks,
        "model.norm.weight": (4,),
        "lm_head.weight": (9, 4),
    }


def possible_names(folder):
    """For each slot its name, or else its candidates. None if those are too many to list."""
    groups = explorer.info(folder)["optimizers"][0]["groups"]
    return [
        [name] if name else candidates
        for group in groups
        for name, candidates in zip(group["params"], group["candidates"], strict=True)
    ]
