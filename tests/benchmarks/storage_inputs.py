"""Files to fetch from afar, and one to clone."""

import torch
from safetensors.torch import save_file


def far():
    def layers(count):
        return {f"layers.{number}.weight": torch.randn(1024, 1024) for number in range(count)}

    save_file(layers(4), "small.safetensors")
    torch.save(layers(32), "large.pth")
    torch.save({"fc.weight": torch.randn(8192, 8192), "fc.bias": torch.randn(8192)}, "matrix.pth")


def ten_gigabytes():
    """840 million parameters with AdamW's state. Its tensors overlap in memory, and not in the file."""
    block = [(2048, 2048)] * 4 + [(5632, 2048), (5632, 2048), (2048, 5632), (2048,), (2048,)]
    shapes = [(32000, 2048), *block * 15]
    noise, starts = torch.rand(32001 * 2048).numpy(), iter(range(2048))

    def tensor(shape):
        return torch.from_numpy(noise[next(starts) :][: torch.Size(shape).numel()]).view(shape)

    model = {f"layers.{number}.weight": tensor(shape) for number, shape in enumerate(shapes)}
    weights = list(model.values())
    optimizer = torch.optim.AdamW([{"params": weights[:1]}, {"params": weights[1:]}], 3e-4)
    for weight in weights:
        moments = {name: tensor(weight.shape) for name in ("exp_avg", "exp_avg_sq")}
        optimizer.state[weight] = {"step": torch.tensor(1000.0), **moments}
    torch.save({"model": model, "optimizer": optimizer.state_dict()}, "a.pth")
