"""Small training runs, and short ways to read and edit their checkpoints."""

import paddle
import torch
from torch.optim import lr_scheduler as schedule
from torch.optim.lr_scheduler import LambdaLR

import explorer
from tests.support import Small, train, two_groups


def names_in(path, **how):
    return [
        name for group in explorer.info(path, **how)["optimizers"][0]["groups"] for name in group["params"]
    ]


def parts(lr=0.1, scheduler=lambda optimizer: LambdaLR(optimizer, lambda step: 0.5**step)):
    model = Small()
    optimizer = torch.optim.AdamW(two_groups(model), lr)
    schedule = scheduler(optimizer)
    train(model, optimizer, 1, schedule)
    return model.state_dict(), optimizer.state_dict(), schedule.state_dict()


def changed(source, **edit):
    return {change.path: change.new for change in explorer.edit(source, "out", **edit).plan.edited.changes}


def saved(root):
    torch.save(root, "in.pth")
    return "in.pth"


def paddle_run(learning_rate):
    model = paddle.nn.Sequential(paddle.nn.Linear(3, 3), paddle.nn.Linear(3, 3))
    optimizer = paddle.optimizer.Momentum(learning_rate, parameters=model.parameters())
    model(paddle.ones([1, 3])).sum().backward()
    optimizer.step()
    paddle.save(model.state_dict(), "x.pdparams")
    paddle.save(optimizer.state_dict(), "x.pdopt")
    return model, optimizer


def adamw_run(scheduler=None, kind=torch.optim.AdamW, **head):
    model = Small()
    optimizer = kind(two_groups(model, **head), 0.1, weight_decay=0.01)
    made = scheduler(optimizer) if scheduler else None
    train(model, optimizer, 3, made)
    return model, optimizer, made


def verdicts(path, **edit):
    return explorer.edit(path, "out.pth", force=True, **edit).plan.edited.verdicts


def holds(path, **edit):
    return [verdict.holds for verdict in verdicts(path, **edit)]


def stepped(optimizer):
    return schedule.StepLR(optimizer, 2)
