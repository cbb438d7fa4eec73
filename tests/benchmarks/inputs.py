"""Makes the benchmark's files with the real frameworks: `python inputs.py NAME`, in the folder to fill."""

import json
import sys
from collections import OrderedDict
from functools import partial
from importlib import import_module
from pathlib import Path


def transformer():
    """GPT-2 small's sizes: 124 million parameters."""
    import torch
    from torch import nn

    def block():
        linears = {"qkv": (768, 2304), "proj": (768, 768), "fc1": (768, 3072), "fc2": (3072, 768)}
        norms = {name: nn.LayerNorm(768) for name in ("norm1", "norm2")}
        return nn.ModuleDict({**norms, **{name: nn.Linear(*sizes) for name, sizes in linears.items()}})

    torch.manual_seed(0)
    return nn.ModuleDict(
        {
            "word_embeddings": nn.Embedding(50257, 768),
            "position_embeddings": nn.Embedding(1024, 768),
            "blocks": nn.ModuleList(block() for _ in range(12)),
            "norm": nn.LayerNorm(768),
        }
    )


def step(model, optimizer):
    import torch

    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter) * 1e-2
    optimizer.step()


def save_steps(model, optimizer, *names):
    import torch

    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)
    for epoch, name in enumerate(names):
        step(model, optimizer)
        scheduler.step()
        parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
        torch.save({**{key: part.state_dict() for key, part in parts.items()}, "epoch": epoch}, name)


def main():
    import torch

    model = transformer()
    groups = [
        {"params": [one for one in model.parameters() if one.dim() > 1]},
        {"params": [one for one in model.parameters() if one.dim() == 1], "weight_decay": 0.0},
    ]
    save_steps(model, torch.optim.AdamW(groups, 3e-4, weight_decay=0.1), "a.pth", "b.pth")


def distant():
    """As checkpoints many steps apart are: unrelated momentum, tiny variances and a frozen embedding."""
    import torch

    for side in "ab":
        saved = torch.load(f"../main/{side}.pth")
        saved["model"]["word_embeddings.weight"] = weights("a")["word_embeddings.weight"]
        for state in saved["optimizer"]["state"].values():
            state["exp_avg"].normal_(std=1e-9)
            state["exp_avg_sq"] *= 1e-10
        torch.save(saved, f"{side}.pth")


def weights(side):
    import torch

    return torch.load(f"../main/{side}.pth", mmap=True)["model"]


def recast(change):
    import torch

    for side in "ab":
        torch.save({key: change(torch, value) for key, value in weights(side).items()}, f"{side}.pth")


def flat():
    from safetensors.torch import save_file

    for side in "ab":
        save_file(weights(side), f"{side}.safetensors")


def sharded():
    from safetensors.torch import save_file

    tensors, places = weights("a"), {}
    for number in range(8):
        name, keys = f"model-{number + 1:05}-of-00008.safetensors", list(tensors)[number::8]
        save_file({key: tensors[key] for key in keys}, name)
        places |= dict.fromkeys(keys, name)
    Path("model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))


def legacy():
    import torch

    torch.save(weights("a"), "a.pth", _use_new_zipfile_serialization=False)


def paddle_files():
    import paddle

    tensors = {key: paddle.to_tensor(value.numpy()) for key, value in weights("a").items()}
    for protocol in (2, 4):
        paddle.save(tensors, f"protocol{protocol}.pdparams", protocol=protocol)


def huge():
    import torch

    tensor = torch.randn(50_000, 4096)
    torch.save({"embedding.weight": tensor}, "a.pth")
    torch.save({"embedding.weight": tensor.mul_(1.001)}, "b.pth")


def tiny(count):
    import torch
    from safetensors.torch import save_file

    for side in "ab":
        names = (
            f"experts.{at // 200}.layers.{at // 2 % 100}.{('weight', 'bias')[at % 2]}" for at in range(count)
        )
        tensors = OrderedDict((name, torch.randn(4, 4)) for name in names)
        torch.save(tensors, f"{side}.pth")
    save_file(tensors, "b.safetensors")


def layers(count, width):
    from torch import nn

    return nn.Sequential(*(nn.Linear(width, width) for _ in range(count)))


def many_buffers():
    """25,000 parameters, and three buffers for each."""
    import torch

    model = layers(12_500, 4)
    save_steps(model, torch.optim.Adam(model.parameters()), "a.pth")


def many_groups():
    import torch

    model = layers(500, 64)
    save_steps(model, torch.optim.AdamW([{"params": [one]} for one in model.parameters()]), "a.pth")


def run():
    import torch

    model = layers(20, 256)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    save_steps(model, optimizer, *(f"epoch_{number}.pth" for number in range(100)))


def made_in(module, function, *arguments):
    """Those modules import torch, which would swell the runner, and with it the peak of what it starts."""
    getattr(import_module(f"tests.benchmarks.{module}"), function)(*arguments)


def many_layers(kind, count, is_sorted=False):
    from tests.benchmarks import fit_inputs

    fit_inputs.many_layers(getattr(fit_inputs, kind), count, is_sorted)


def llama_float32():
    """The same size, as torch files of fewer blocks."""
    import torch
    from safetensors.torch import load_file

    for number in range(3):
        saved = load_file(f"../llama/{number}/model.safetensors")
        kept = (key for key in saved if "layers" not in key or int(key.split(".")[2]) < 12)
        torch.save({key: saved[key].float().mul_(1.001) for key in kept}, f"{number}.pth")


def four_bit():
    """The first save, as bitsandbytes stores it."""
    from bitsandbytes.functional import quantize_4bit
    from safetensors.torch import load_file, save_file

    saved = load_file("../llama/0/model.safetensors")
    for key in [key for key in saved if "_proj" in key]:
        saved[key], state = quantize_4bit(saved[key], quant_type="nf4")
        saved |= {f"{key}.{name}": part.clone() for name, part in state.as_dict(packed=True).items()}
    save_file(saved, "model.safetensors", {"format": "pt"})


MAKERS = {
    "main": main,
    "distant": distant,
    "flat": flat,
    "sharded": sharded,
    "legacy": legacy,
    "paddle": paddle_files,
    "bfloat16": partial(recast, lambda torch, value: value.bfloat16()),
    "float16": partial(recast, lambda torch, value: value.half()),
    "float8": partial(recast, lambda torch, value: value.to(torch.float8_e4m3fn)),
    "transposed": partial(recast, lambda torch, value: value.t()),
    "huge": huge,
    "tiny": partial(tiny, 100_000),
    "tenth": partial(tiny, 10_000),
    "buffers": many_buffers,
    "groups": many_groups,
    "run": run,
    "fused": partial(made_in, "fit_inputs", "fused"),
    # Three saves of 3.1 GB.
    "llama": partial(made_in, "llama_inputs", "llama_saves", 3, 26, 2048),
    "llama32": llama_float32,
    "lora": partial(made_in, "lora_inputs", "adapters_for", "../llama/0"),
    "nf4": four_bit,
    "far": partial(made_in, "storage_inputs", "far"),
    "ten": partial(made_in, "storage_inputs", "ten_gigabytes"),
    **{
        f"{name}{count}": partial(many_layers, kind, count, name == "sorted")
        for name, kind in (("regular", "regular"), ("irregular", "irregular"), ("sorted", "irregular"))
        for count in (10_000, 100_000)
    },
    # The stage, the ranks, the width and the vocabulary. The first has 2.4 GB of weights.
    "zero3": partial(made_in, "zero_inputs", "zero_run", 3, 8, 1152, 32_000),
    "ranks2": partial(made_in, "zero_inputs", "zero_run", 2, 256, 128, 1000),
    "ranks3": partial(made_in, "zero_inputs", "zero_run", 3, 256, 128, 1000),
}

if __name__ == "__main__":
    MAKERS[sys.argv[1]]()
