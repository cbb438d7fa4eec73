"""The best short scripts that an expert would write: `python rivals.py JOB ARGUMENT...`.

The last line on standard error is the time taken after the imports.
"""

import math
import os
import shutil
import sys
import time
from pathlib import Path

# Of the sizes tried, the quickest: a block stays in the processor's cache.
BLOCK = 1 << 17

job, *arguments = sys.argv[1:]
if job not in ("list_paddle", "copy"):
    import torch
if "paddle" in job:
    import paddle
if "lora" in job:
    from peft import PeftModel
    from transformers import AutoModelForCausalLM
if job == "dequantize":
    from bitsandbytes.functional import QuantState, dequantize_4bit
if "zero" in job:
    os.environ["DS_ACCELERATOR"] = "cpu"
    from deepspeed.utils import zero_to_fp32 as deepspeeds


def load(path):
    if Path(path).is_dir():
        from safetensors.torch import load_file

        return {
            key: value
            for shard in Path(path).glob("*.safetensors")
            for key, value in load_file(shard).items()
        }
    return torch.load(path, map_location="cpu", mmap="legacy" not in path)


def tensors(value, path=""):
    if isinstance(value, dict):
        for key, child in value.items():
            yield from tensors(child, f"{path}/{key}")
    elif hasattr(value, "shape"):
        yield path, value


def synced(save, value, path):
    save(value, path)
    with Path(path).open("rb") as file:
        os.fsync(file.fileno())


def weights(path):
    loaded = load(path)
    return loaded.get("model", loaded)


def listing(path):
    for name, tensor in tensors(load(path)):
        print(name, tuple(tensor.shape), tensor.dtype)


def list_paddle(path):
    for name, array in tensors(paddle.load(path, return_numpy=True)):
        print(name, array.shape, array.dtype)


def as_stored(tensor):
    return (tensor if tensor.is_contiguous() else tensor.t()).view(-1)


def plain_stats(path):
    for name, tensor in tensors(load(path)):
        figures = (*tensor.aminmax(), *torch.std_mean(tensor, correction=0))
        print(name, *map(float, figures), *faults(tensor, *figures[:2]))


def faults(values, low, high):
    return (0, 0) if math.isfinite(high - low) else (int(values.isnan().sum()), int(values.isinf().sum()))


def stats(path):
    for name, tensor in tensors(load(path)):
        low, high, total, squares = math.inf, -math.inf, 0, 0
        for block in as_stored(tensor).split(BLOCK):
            block = block.float()
            least, most = block.aminmax()
            block = block.double()
            low, high = min(low, float(least)), max(high, float(most))
            total, squares = total + float(block.sum()), squares + float(block @ block)
        mean = total / tensor.numel()
        print(
            name, low, high, mean, abs(squares / tensor.numel() - mean**2) ** 0.5, *faults(tensor, 0, total)
        )


def pairs(first, second):
    others = dict(tensors(load(second)))
    for name, a in tensors(load(first)):
        yield name, as_stored(a), as_stored(others[name])


def plain_diff(first, second):
    for name, a, b in pairs(first, second):
        change, size = b - a, a.square().sum().sqrt()
        cosine = (a * b).sum() / size / b.square().sum().sqrt()
        figures = (change.abs().max(), change.square().sum().sqrt() / size, cosine, change.count_nonzero())
        print(name, *map(float, figures))


def diff(first, second, atol=0, rtol=0):
    for name, whole_a, whole_b in pairs(first, second):
        largest = changed = aa = bb = ab = dd = 0
        for a, b in zip(whole_a.split(BLOCK), whole_b.split(BLOCK), strict=True):
            a, b = a.float(), b.float()
            low, high = (change := b - a).aminmax()
            beyond = change.abs() > float(atol) + float(rtol) * a.abs() if atol or rtol else change
            largest, changed = max(largest, -float(low), float(high)), changed + int(beyond.count_nonzero())
            # In float32, sum() keeps its digits where norm() and @ do not.
            aa, bb = aa + float((a * a).sum()), bb + float((b * b).sum())
            ab, dd = ab + float((a * b).sum()), dd + float((change * change).sum())
        print(name, largest, (dd / (aa or 1)) ** 0.5, ab / (aa * bb or 1) ** 0.5, changed)


def check(path):
    for name, tensor in tensors(load(path)):
        if not tensor.sum().isfinite():
            print(name)


def history(folder):
    paths = sorted(Path(folder).iterdir(), key=lambda path: int(path.stem.split("_")[1]))
    for path in paths:
        loaded = load(str(path))
        print(path.name, loaded["epoch"], loaded["optimizer"]["param_groups"][0]["lr"])
    check(str(paths[-1]))


def drift(*paths):
    """Each tensor's size in each save, and its distance from the save before and from the first."""
    saves = [load(path) for path in paths]
    for name in saves[0]:
        sums = [[0, 0, 0] for _ in saves]
        for blocks in zip(*(as_stored(save[name]).split(BLOCK) for save in saves), strict=True):
            blocks = [block.float() for block in blocks]
            for at, now in enumerate(blocks):
                others = dict.fromkeys([at - 1, 0]) if at else ()
                for column, values in enumerate([now, *(now - blocks[other] for other in others)]):
                    sums[at][column] += float((values * values).sum())
        print(name, *(total**0.5 for own in sums for total in own))
    check(paths[-1])


def updates(path):
    """Of Adam: the norms of each weight, of its momentum and of its next step."""
    loaded = load(path)
    for name, weight in loaded["model"].items():
        print(name, sum(float((block * block).sum()) for block in weight.view(-1).split(BLOCK)) ** 0.5)
    for number, state in loaded["optimizer"]["state"].items():
        momentum = update = 0
        for m, v in zip(
            *(state[key].view(-1).split(BLOCK) for key in ("exp_avg", "exp_avg_sq")), strict=True
        ):
            step = m / (v / (1 - 0.999 ** float(state["step"]))).sqrt_().add_(1e-8)
            momentum, update = momentum + float((m * m).sum()), update + float((step * step).sum())
        print(number, momentum**0.5, update**0.5)


def adapter_sizes(path):
    factors = load(path)
    for name in (name for name in factors if "lora_A" in name):
        down, up = factors[name].double(), factors[name.replace("lora_A", "lora_B")].double()
        print(name, float(((up.T @ up) * (down @ down.T)).sum().sqrt()))


def clean(path, out):
    synced(torch.save, {key.removeprefix("module."): value for key, value in weights(path).items()}, out)


def cast(path, out):
    synced(torch.save, {key: value.bfloat16() for key, value in weights(path).items()}, out)


def halve(path, out):
    from safetensors.torch import save_file

    synced(save_file, {key: value.half() for key, value in load(path).items()}, out)


def dequantize(path, out):
    from safetensors.torch import save_file

    saved = load(path)
    for key in [key for key in saved if key.endswith("_proj.weight")]:
        parts = {name: saved.pop(name) for name in list(saved) if name.startswith(f"{key}.")}
        saved[key] = dequantize_4bit(saved[key], QuantState.from_dict(parts, "cpu"))
    synced(save_file, saved, out)


def whole(path, out):
    synced(torch.save, load(path), out)


def to_safetensors(path, out):
    from safetensors.torch import save_file

    synced(save_file, {key: value.contiguous() for key, value in weights(path).items()}, out)


def edit(path, out):
    loaded = load(path)
    for field in ("lr", "initial_lr"):
        loaded["optimizer"]["param_groups"][1][field] *= 0.5
    loaded["scheduler"]["base_lrs"][1] *= 0.5
    synced(torch.save, loaded, out)


def to_paddle(path, out):
    converted = {
        key: (value.t() if value.dim() == 2 and "embeddings" not in key else value).numpy()
        for key, value in weights(path).items()
    }
    synced(paddle.save, converted, out)


def fuse(path, out):
    fused = load(path)
    for first, *others, whole in (
        ("q_proj", "k_proj", "v_proj", "qkv_proj"),
        ("gate_proj", "up_proj", "gate_up_proj"),
    ):
        for key in [key for key in fused if first in key]:
            parts = [fused.pop(key.replace(first, name)) for name in (first, *others)]
            fused[key.replace(first, whole)] = torch.cat(parts)
    synced(torch.save, fused, out)


def pair_in_order(path, template):
    for source, target in zip(load(path), load(template), strict=True):
        print(source, target)


def zero_to_fp32(path, out):
    """DeepSpeed's own script. It writes one file, into a folder."""
    deepspeeds.convert_zero_checkpoint_to_fp32_state_dict(path, Path(out).parent, max_shard_size=None)


def average(out, shares, *paths):
    """In float32, and so not exact. The files are mapped, and each block stays in the processor's cache."""
    from safetensors.torch import save_file

    sources, shares = [load(path) for path in paths], [float(share) for share in shares.split(",")]
    mean = {key: torch.empty_like(tensor) for key, tensor in sources[0].items()}
    for key, whole in mean.items():
        tensors = (whole, *(source[key] for source in sources))
        for block, *blocks in zip(*(one.view(-1).split(2 * BLOCK) for one in tensors), strict=True):
            total = torch.zeros(len(block))
            for values, share in zip(blocks, shares, strict=True):
                total.add_(values, alpha=share / sum(shares))
            block.copy_(total)
    synced(torch.save if out.endswith(".pth") else save_file, mean, out)


def merge_lora(base, adapter, out):
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), adapter)
    synced(
        lambda merged, _: merged.save_pretrained(out), model.merge_and_unload(), f"{out}/model.safetensors"
    )


def copy(path, out):
    shutil.copyfile(path, out)


def list_zero(path):
    for name, tensor in deepspeeds.get_fp32_state_dict_from_zero_checkpoint(path, lazy_mode=True).items():
        print(name, tuple(tensor.shape))


started = time.perf_counter()
globals()[job](*arguments)
sys.stdout.flush()
print(time.perf_counter() - started, file=sys.stderr)
