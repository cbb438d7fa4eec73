"""One rank of a real FSDP run on CPUs. `save` writes every layout, and `resume FOLDER...` goes on from each.

A folder's name starts with its layout. A FOLDER.py beside it is run after it has been loaded.
"""

import os
import sys
from collections import OrderedDict
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.distributed.fsdp import FullyShardedDataParallel, StateDictType, fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

RANK, WORLD = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
# accelerate's kind of state_dict, and whether it is saved through torch.distributed.checkpoint.
ACCELERATE = {"sharded": ("SHARDED", True), "bins": ("SHARDED", False), "full": ("FULL", True)}
LAYOUTS = ("plain", "flat", "apart", "tensorlr", "fsdp", "hsdp", "tp", *ACCELERATE)


def network():
    torch.manual_seed(0)
    layers = {"up": nn.Linear(5, 10), "down": nn.Linear(10, 7), "head": nn.Linear(7, 1)}
    return nn.Sequential(OrderedDict(layers))


def whole(value):
    if isinstance(value, dict):
        return {key: whole(one) for key, one in value.items()}
    return value.full_tensor() if isinstance(value, DTensor) else value


def rank_file(folder, kind):
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{kind}_world_size_{WORLD}_rank_{RANK}.pt"


class Run:
    def __init__(self, layout):
        self.layout, self.model = layout, network()
        mesh = GRID if layout in ("hsdp", "tp") else LINE
        if layout == "tp":
            parallelize_module(
                self.model, GRID["inner"], {"up": ColwiseParallel(), "down": RowwiseParallel()}
            )
            mesh = GRID["outer"]
        fully_shard(self.model, mesh=mesh)
        rate = torch.tensor if layout == "tensorlr" else float
        groups = [
            {"params": [one for one in self.model.parameters() if one.ndim > 1], "lr": rate(0.01)},
            {"params": [one for one in self.model.parameters() if one.ndim == 1], "lr": rate(0.02)},
        ]
        self.optimizer = torch.optim.AdamW(groups, foreach=False)
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimizer, lambda step: 1 - step / 20)
        self.options = StateDictOptions(flatten_optimizer_state_dict=layout == "flat")

    def train(self, steps):
        rates = []
        for _ in range(steps):
            rates.append([float(group["lr"]) for group in self.optimizer.param_groups])
            for parameter in self.model.parameters():
                parameter.grad = parameter.detach().cos()
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.scheduler.step()
        return rates

    def whole(self):
        return whole({"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()})

    def state(self):
        weights, state = get_state_dict(self.model, self.optimizer, options=self.options)
        model = weights if self.layout == "flat" else {"model": weights}
        return {**model, "optimizer": state, "lr_scheduler": self.scheduler.state_dict(), "step": 2}

    def through_accelerate(self, verb, folder):
        from accelerate import FullyShardedDataParallelPlugin, PartialState, utils

        kind, use_dcp = ACCELERATE[self.layout]
        plugin = FullyShardedDataParallelPlugin(fsdp_version=2, state_dict_type=f"{kind}_STATE_DICT")
        state = PartialState(cpu=True)
        state.is_fsdp2 = True
        getattr(utils, f"{verb}_fsdp_model")(plugin, state, self.model, folder, use_dcp=use_dcp)
        for_optimizer = getattr(utils, f"{verb}_fsdp_optimizer")
        for_optimizer(plugin, state, self.optimizer, self.model, folder, use_dcp=use_dcp)

    def save(self, folder):
        if self.layout in ACCELERATE:
            self.through_accelerate("save", folder)
            if RANK == 0:
                torch.save(self.scheduler.state_dict(), folder / "scheduler.bin")
        elif self.layout in ("fsdp", "hsdp", "tp"):
            torch.manual_seed(RANK)
            extra = {"lr_scheduler": self.scheduler.state_dict(), "rng": {"cpu": torch.get_rng_state()}}
            torch.save(self.model.state_dict(), rank_file(folder, "model"))
            torch.save(self.optimizer.state_dict(), rank_file(folder, "optim"))
            torch.save(extra, rank_file(folder, "extra_state"))
        else:
            dcp.save(self.state(), checkpoint_id=folder, use_collectives=self.layout != "apart")

    def load(self, folder):
        if self.layout in ACCELERATE:
            self.through_accelerate("load", folder)
            self.scheduler.load_state_dict(torch.load(folder / "scheduler.bin"))
        elif self.layout in ("fsdp", "hsdp", "tp"):
            self.model.load_state_dict(torch.load(rank_file(folder, "model"), weights_only=False))
            self.optimizer.load_state_dict(torch.load(rank_file(folder, "optim"), weights_only=False))
            self.scheduler.load_state_dict(torch.load(rank_file(folder, "extra_state"))["lr_scheduler"])
        else:
            state = self.state()
            dcp.load(state, checkpoint_id=folder)
            weights = state.get("model") or {key: state[key] for key in self.model.state_dict()}
            loaded = {"model_state_dict": weights, "optim_state_dict": state["optimizer"]}
            set_state_dict(self.model, self.optimizer, **loaded, options=self.options)
            self.scheduler.load_state_dict(state["lr_scheduler"])


def save_truth(name, truth):
    if RANK == 0:
        torch.save(truth, f"{name}.truth.pt")


def save_placements():
    placements = {
        "columns": (LINE, [Shard(1)]),
        "empty_pieces": (LINE, [Shard(2)]),
        "copied": (LINE, [Replicate()]),
        "both": (GRID, [Shard(1), Shard(0)]),
        "twice": (GRID, [Shard(0), Shard(0)]),
        "half_copied": (GRID, [Shard(1), Replicate()]),
        "strided": (GRID, [_StridedShard(1, split_factor=3), Replicate()]),
    }
    torch.manual_seed(0)
    truth = {key: torch.randn(7, 12, 2).bfloat16() for key in placements}
    spread = {key: distribute_tensor(truth[key], *how) for key, how in placements.items()}
    Path("placements").mkdir(exist_ok=True)
    torch.save(spread, f"placements/rank{RANK}.pt")
    save_truth("placements", truth)
    torch.save(
        {"sum": DTensor.from_local(torch.ones(2), LINE, [Partial()])}, rank_file(Path("partial"), "model")
    )


def save_first_fsdp():
    for name, mesh in (("fsdp1", None), ("fsdp1_mesh", LINE)):
        model = FullyShardedDataParallel(network(), device_id=torch.device("cpu"), device_mesh=mesh)
        with FullyShardedDataParallel.state_dict_type(model, StateDictType.SHARDED_STATE_DICT):
            torch.save(model.state_dict(), rank_file(Path(name), "model"))
        optimizer = torch.optim.Adam(model.parameters())
        for parameter in model.parameters():
            parameter.grad = parameter.detach().cos()
        optimizer.step()
        torch.save(optimizer.state_dict(), rank_file(Path(name), "optim"))
        save_truth(name, dict(network().state_dict()))
    with FullyShardedDataParallel.state_dict_type(
        model := FullyShardedDataParallel(network(), device_id=torch.device("cpu")),
        StateDictType.LOCAL_STATE_DICT,
    ):
        torch.save(model.state_dict(), rank_file(Path("local"), "model"))


def save():
    for layout in LAYOUTS:
        run = Run(layout)
        run.train(2)
        run.save(Path(layout))
        save_truth(layout, {**run.whole(), "lr_scheduler": run.scheduler.state_dict()})
    save_placements()
    save_first_fsdp()


def resume(folder):
    run = Run(folder.name.partition("-")[0])
    run.load(folder)
    if (script := folder.with_suffix(".py")).exists():
        exec(script.read_text(), {**vars(run), "torch": torch})
    torch.save({"rates": run.train(3), **run.whole()}, f"{folder}.{WORLD}.{RANK}.resumed")


dist.init_process_group("gloo")
LINE = init_device_mesh("cpu", (WORLD,))
if WORLD == 4:
    GRID = init_device_mesh("cpu", (2, 2), mesh_dim_names=("outer", "inner"))
os.chdir(sys.argv[1])
if sys.argv[2] == "save":
    save()
for name in sys.argv[3:]:
    resume(Path(name))
dist.barrier()
os._exit(0)  # gloo's teardown now and then aborts
