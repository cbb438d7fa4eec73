"""The best short scripts that an expert would write: `python rivals.py JOB ARGUMENT...`.

The last line on standard error is the time taken after the imports.
"""

import os
import sys
import time
from pathlib import Path

job, *arguments = sys.argv[1:]
if job != "list_paddle":
    import torch
if "paddle" in job:
    import paddle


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


def stats(path):
    for name, tensor in tensors(load(path)):
        values = tensor.float()
        low, high = values.aminmax()
        faults = (0, 0) if (high - low).isfinite() else (int(values.isnan().sum()), int(values.isinf().sum()))
        print(name, float(low), float(high), float(values.mean()), float(values.std(correction=0)), *faults)


def diff(first, second):
    others = dict(tensors(load(second)))
    for name, tensor in tensors(load(first)):
        a, b = tensor.float().flatten(), others[name].float().flatten()
        change, size = b - a, a.norm()
        low, high = change.aminmax()
        figures = (max(-low, high), change.norm() / size, a @ b / size / b.norm(), change.count_nonzero())
        print(name, *map(float, figures))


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


def clean(path, out):
    synced(torch.save, {key.removeprefix("module."): value for key, value in weights(path).items()}, out)


def cast(path, out):
    synced(torch.save, {key: value.bfloat16() for key, value in weights(path).items()}, out)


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


started = time.perf_counter()
globals()[job](*arguments)
sys.stdout.flush()
print(time.perf_counter() - started, file=sys.stderr)
