"""The files of Paddle's trainers, written with Paddle alone as those trainers write them."""

import copy
import json
import pickle
from argparse import Namespace
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from safetensors.numpy import save_file

import explorer
from explorer.api.writing import carry_out
from explorer.edits.apply import apply_edits
from explorer.output.saving.edits import plan_save


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc1, self.norm, self.fc2 = nn.Linear(4, 6), nn.LayerNorm(6), nn.Linear(6, 6)

    def forward(self, x):
        return self.fc2(self.norm(self.fc1(x)))


def trained(steps=2, dtype="float32"):
    """In half precision the masters are finer than the weights. Paddle's CPU build cannot step those."""
    with paddle.utils.unique_name.guard():
        paddle.seed(0)
        model, scheduler = Net(), paddle.optimizer.lr.LambdaDecay(0.01, lambda step: 0.5**step)
        model.to(dtype=dtype)
        optimizer = paddle.optimizer.AdamW(
            scheduler,
            beta2=0.98,
            parameters=model.parameters(),
            weight_decay=0.1,
            multi_precision=True,
            apply_decay_param_fun=lambda name: name.startswith("linear") and ".w_" in name,
        )
        optimizer._create_accumulators(paddle.base.default_main_program().global_block(), model.parameters())
    for master in optimizer._master_weights.values():
        master.set_value(master * 1.0001)
    for _ in range(steps if dtype == "float32" else 0):
        model(paddle.ones([2, 4])).square().sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        scheduler.step()
    return model, optimizer


def masters_of(model, optimizer):
    return {key: optimizer._master_weights[one.name].numpy() for key, one in model.state_dict().items()}


def detection_set(prefix, epoch=2, dtype="float32"):
    """Gives the raw weights and their average."""
    model, optimizer = trained(3 * epoch, dtype)
    raw = copy.deepcopy(model.state_dict())
    model.set_state_dict({key: value * 0.5 for key, value in raw.items()})
    paddle.save(model.state_dict(), f"{prefix}.pdparams")
    paddle.save(raw, f"{prefix}.pdema")
    paddle.save(optimizer.state_dict() | {"last_epoch": epoch}, f"{prefix}.pdopt")
    return raw, model.state_dict()


def ocr_set(prefix, epoch=2, acc=0.75):
    model, optimizer = trained()
    paddle.save(model.state_dict(), f"{prefix}.pdparams")
    paddle.save(optimizer.state_dict(), f"{prefix}.pdopt")
    best = {"acc": np.float64(acc), "fps": 900.5, "best_epoch": 1, "is_float16": False}
    states = {"best_model_dict": best, "epoch": epoch, "global_step": 10 * epoch}
    Path(f"{prefix}.states").write_bytes(pickle.dumps(states, 2))


def clas_set(prefix, averaged=".pdparams", raw=".pdema"):
    model, optimizer = trained()
    paddle.save(copy.deepcopy(model).state_dict(), prefix + averaged)
    paddle.save(model.state_dict(), prefix + raw)
    paddle.save([optimizer.state_dict()], f"{prefix}.pdopt")
    paddle.save({"metric": 0.5, "epoch": 4}, f"{prefix}.pdstates")


def nlp_folder(folder="checkpoint-2", form="plain", dtype="float32", ranks=2, steps=2):
    """`form` is plain, unified, or shards for an optimizer's file for each sharding rank."""
    folder = Path(folder)
    model, optimizer = trained(steps, dtype)
    state = optimizer.state_dict()
    paddle.save(state["LR_Scheduler"], str(folder / "scheduler.pdparams"))
    paddle.save({"python": (3, (1, 2), None)}, str(folder / "rng_state.pth"))
    (folder / "trainer_state.json").write_text(
        json.dumps({"epoch": 0.5, "global_step": state["LR_Scheduler"]["last_epoch"], "log_history": []})
    )
    adam = {
        "optim": "adamw",
        "adam_beta1": 0.9,
        "adam_beta2": 0.98,
        "adam_epsilon": 1e-8,
        "weight_decay": 0.1,
    }
    arguments = Namespace(
        learning_rate=0.01, sharding_parallel_degree=ranks if form == "shards" else -1, **adam
    )
    (folder / "training_args.bin").write_bytes(pickle.dumps(arguments, 4))
    if form == "unified":
        _save_unified(folder, model, state, ranks)
        return model, optimizer
    paddle.save(model.state_dict(), str(folder / "model_state.pdparams"))
    if form == "plain":
        paddle.save(state, str(folder / "optimizer.pdopt"))
    for rank in range(ranks if form == "shards" else 0):
        own = tuple(one.name for one in model.parameters()[rank::ranks])
        share = {key: value for key, value in state.items() if key.startswith((*own, "LR_"))}
        if "master_weights" in state:
            share["master_weights"] = {name: state["master_weights"][name] for name in own}
        paddle.save(share, str(folder / f"optimizer.shard{rank:02}.pdopt"))
    return model, optimizer


def _save_unified(folder, model, state, ranks):
    keys = {one.name: key for key, one in model.state_dict().items()}
    masters = {keys[name]: master for name, master in state.get("master_weights", {}).items()}
    buffers = {
        f"{key}/{saved.removeprefix(name).removeprefix('_fp32_master_0')[1:]}": value
        for name, key in keys.items()
        for saved, value in state.items()
        if saved.startswith(name)
    }
    _save_shards(folder, "model", model.state_dict(), ranks)
    _save_shards(folder, "optimizer", buffers, ranks, master_weights=bool(masters))
    if masters:
        _save_shards(folder, "master_weights", masters, ranks)


def _save_shards(folder, stem, tensors, count, **more):
    arrays, weight_map = {key: value.numpy() for key, value in tensors.items()}, {}
    for rank in range(count):
        name, keys = f"{stem}-{rank + 1:05}-of-{count:05}.safetensors", list(arrays)[rank::count]
        save_file({key: arrays[key] for key in keys}, folder / name, {"format": "np"})
        weight_map |= dict.fromkeys(keys, name)
    totals = {"total_size": sum(one.nbytes for one in arrays.values())}
    index = {"metadata": totals, "weight_map": weight_map, **more}
    (folder / f"{stem}.safetensors.index.json").write_text(json.dumps(index))


def saved_with(source, out, *edits):
    """For the edits that only the window offers."""
    with explorer.open(source) as checkpoint:
        carry_out(plan_save(apply_edits(checkpoint, edits), Path(out)), False, False, None, None)
