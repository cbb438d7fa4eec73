"""Saves as ranks would, in one process: torch's fake backend makes real DTensors without any peers."""

from contextlib import contextmanager
from math import prod
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

from tests.support import Small, train, two_groups


@contextmanager
def as_rank(rank, mesh_shape):
    dist.init_process_group("fake", rank=rank, world_size=prod(mesh_shape), store=FakeStore())
    try:
        yield init_device_mesh("cpu", mesh_shape)
    finally:
        dist.destroy_process_group()


def share(tensor, mesh, placements=None):
    return distribute_tensor(tensor.detach(), mesh, placements or [Shard(0)] * mesh.ndim, src_data_rank=None)


def sharded(value, mesh):
    if isinstance(value, dict):
        return {key: sharded(one, mesh) for key, one in value.items()}
    return share(value, mesh) if isinstance(value, torch.Tensor) and value.ndim else value


def rank_path(kind, rank, count=3, folder="run"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder, f"{kind}_world_size_{count}_rank_{rank}.pt")


class Run:
    def __init__(self, steps=2, groups=lambda model: two_groups(model, lr=0.02), kind=torch.optim.AdamW):
        torch.manual_seed(0)
        self.model = Small()
        self.optimizer = kind(groups(self.model), lr=0.01)
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimizer, lambda step: 1 - step / 20)
        train(self.model, self.optimizer, steps, self.scheduler)

    @property
    def rates(self):
        return [group["lr"] for group in self.optimizer.param_groups]

    def save_as_verl(self, folder="run", count=3):
        for rank in range(count):
            extra = {"lr_scheduler": self.scheduler.state_dict(), "rng": {"cpu": torch.tensor([rank, 1])}}
            with as_rank(rank, (count,)) as mesh:
                for kind, saved in (("model", self.model), ("optim", self.optimizer)):
                    torch.save(sharded(saved.state_dict(), mesh), rank_path(kind, rank, count, folder))
            torch.save(extra, rank_path("extra_state", rank, count, folder))
        return self

    def state(self, flat):
        options = StateDictOptions(flatten_optimizer_state_dict=flat)
        weights, state = get_state_dict(self.model, self.optimizer, options=options)
        return {"model": weights, "optimizer": state, "scheduler": self.scheduler.state_dict()}

    def save_distributed(self, folder="run", flat=False):
        dcp.save(self.state(flat), checkpoint_id=folder, no_dist=True)
        return self

    def load_distributed(self, folder, flat=False):
        state = self.state(flat)
        dcp.load(state, checkpoint_id=folder, no_dist=True)
        set_state_dict(
            self.model, self.optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
        )
        self.scheduler.load_state_dict(state["scheduler"])
        return self

    def trained(self, steps=1):
        train(self.model, self.optimizer, steps, self.scheduler)
        return self
