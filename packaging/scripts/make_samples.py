"""Trains a tiny network for two epochs in torch and in Paddle, and saves the bundled samples."""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import paddle
import torch

SAMPLES = Path(__file__).parents[2] / "resources" / "samples"
MULTIPLIERS = {"backbone": 1, "neck": 1, "classifier": 10}
LR, MOMENTUM, DECAY, EPOCHS = 0.01, 0.9, 5e-4, 30


def batches(epoch):
    """Noisy stripes, to be told apart by their angle."""
    rng = np.random.default_rng(epoch)
    y, x = np.mgrid[:16, :16]
    for labels in rng.integers(0, 10, (40, 32)):
        angles = labels[:, None, None, None] * np.pi / 10
        stripes = np.sin(x * np.cos(angles) + y * np.sin(angles) + rng.uniform(0, 6, angles.shape))
        yield (stripes + rng.normal(0, 1, (32, 3, 16, 16))).astype("float32"), labels


def network(nn, conv, norm, pool):
    def named(**layers):
        return nn.Sequential(OrderedDict(layers)) if nn is torch.nn else nn.Sequential(*layers.items())

    def block(inputs, outputs):
        return named(conv=conv(inputs, outputs, 3, padding=1), bn=norm(outputs), relu=nn.ReLU(), pool=pool(2))

    return named(
        backbone=named(stem=block(3, 16), stage=block(16, 32)),
        neck=named(flatten=nn.Flatten(), fc=nn.Linear(512, 48), relu=nn.ReLU()),
        classifier=nn.Linear(48, 10),
    )


def train_torch(folder, epochs):
    torch.manual_seed(0)
    nn = torch.nn
    model = network(nn, nn.Conv2d, nn.BatchNorm2d, nn.MaxPool2d)
    start = {key: value.numpy().copy() for key, value in model.state_dict().items()}
    groups = [
        {"params": getattr(model, name).parameters(), "lr": LR * k, "name": name}
        for name, k in MULTIPLIERS.items()
    ]
    optimizer = torch.optim.SGD(groups, LR, MOMENTUM, weight_decay=DECAY)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for epoch in range(1, epochs + 1):
        for images, labels in batches(epoch):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(torch.tensor(images)), torch.tensor(labels))
            loss.backward()
            optimizer.step()
        scheduler.step()
        states = {"model": nn.DataParallel(model), "optimizer": optimizer, "scheduler": scheduler}
        saved = {
            "epoch": epoch,
            "loss": loss.item(),
            **{key: owner.state_dict() for key, owner in states.items()},
        }
        torch.save(saved, folder / f"epoch_{epoch}.pth")
    return start


def train_paddle(start):
    nn = paddle.nn
    model = network(nn, nn.Conv2D, nn.BatchNorm2D, nn.MaxPool2D)
    for key, parameter in model.state_dict().items():
        if key in start:
            parameter.set_value(start[key].T.copy() if parameter.ndim == 2 else start[key])
    scheduler = paddle.optimizer.lr.CosineAnnealingDecay(LR, EPOCHS)
    groups = [
        {"params": model[name].parameters(), "learning_rate": float(k)} for name, k in MULTIPLIERS.items()
    ]
    optimizer = paddle.optimizer.Momentum(scheduler, MOMENTUM, groups, weight_decay=DECAY)
    for epoch in (1, 2):
        for images, labels in batches(epoch):
            optimizer.clear_grad()
            nn.functional.cross_entropy(model(paddle.to_tensor(images)), paddle.to_tensor(labels)).backward()
            optimizer.step()
        scheduler.step()
    paddle.save(model.state_dict(), str(SAMPLES / "epoch_2.pdparams"))
    paddle.save(optimizer.state_dict(), str(SAMPLES / "epoch_2.pdopt"))


if __name__ == "__main__":
    train_paddle(train_torch(SAMPLES, 2))
