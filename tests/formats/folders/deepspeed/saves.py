"""Writes a model and its optimizer as DeepSpeed's ranks would, with plain torch.save."""

from pathlib import Path

import torch
from torch import nn

from tests.support import Small, tagged, train, two_groups

MODEL_FILE = "mp_rank_00_model_states.pt"


def model_file(rank):
    return f"zero_pp_rank_{rank}_{MODEL_FILE}"


def optimizer_file(rank):
    return f"zero_pp_rank_{rank}_mp_rank_00_optim_states.pt"


def _padded(flat, length):
    return nn.functional.pad(flat, (0, length - len(flat)))


def _share(tensor, rank, ranks):
    width = -(-tensor.numel() // ranks)
    return _padded(tensor.detach().reshape(-1)[rank * width : (rank + 1) * width], width)


def _gaps(parameters, alignment):
    return [-one.numel() % alignment for one in parameters[:-1]] + [0]


def _piece(tensors, rank, ranks, stage, alignment, is_trimmed=False):
    if stage == 3:
        return torch.cat([_share(one, rank, ranks) for one in tensors])
    spaced = zip(tensors, _gaps(tensors, alignment), strict=True)
    flat = torch.cat([_padded(one.detach().reshape(-1), one.numel() + gap) for one, gap in spaced])
    width = 2 * -(-len(flat) // (2 * ranks))
    piece = flat[rank * width : (rank + 1) * width].clone()
    return piece if is_trimmed else _padded(piece, width)


def _optimizer_state(optimizer, runs, rank, ranks, stage, alignment):
    """`runs` has each flat's group and parameters."""
    state = {}
    for at, (_, members) in enumerate(runs):
        if own := optimizer.state.get(members[0]):
            state[at] = {
                key: value
                if key == "step"
                else _piece([optimizer.state[one][key] for one in members], rank, ranks, stage, alignment)
                for key, value in own.items()
            }
    groups = [
        group | {"params": [at for at, (owner, _) in enumerate(runs) if owner is group]}
        for group in optimizer.param_groups
    ]
    inner = {"state": state, "param_groups": groups}
    masters = [_piece(members, rank, ranks, stage, alignment, is_trimmed=True) for _, members in runs]
    if stage == 3:
        return {
            "zero_stage": 3,
            "partition_count": ranks,
            "optimizer_state_dict": inner,
            "fp32_flat_groups": masters,
        }
    return {
        "zero_stage": stage,
        "partition_count": [ranks] * len(runs),
        "base_optimizer_state": inner,
        "single_partition_of_fp32_groups": masters,
        "param_alignment_paddings": [_gaps(members, alignment) for _, members in runs],
    }


def _model_state(model, runs, rank, ranks, stage, dtype):
    names = {one: name for name, one in model.named_parameters()}
    module = model.state_dict(keep_vars=True)
    ties = {key: names[one] for key, one in module.items() if one in names and names[one] != key}
    copies = {one: one.new_empty(0) if stage == 3 else one.detach().to(dtype) for one in names}
    copies |= {one: one.detach() for one in names if not one.requires_grad and stage < 3}
    module.update({key: copies.get(one, one) for key, one in module.items()})
    frozen = {name: one for one, name in names.items() if not one.requires_grad}
    fragments = {name: _share(one, rank, ranks) if stage == 3 else one.data for name, one in frozen.items()}
    return {
        "module": module,
        "buffer_names": [name for name, _ in model.named_buffers()],
        "optimizer": None,
        "param_shapes": [{names[one]: one.shape for one in members} for _, members in runs],
        "frozen_param_shapes": {name: one.shape for name, one in frozen.items()} if stage > 1 else None,
        "frozen_param_fragments": fragments if stage > 1 else None,
        "shared_params": {} if rank else ties,
    }


def save_zero(
    run,
    model,
    optimizer,
    stage,
    ranks,
    scheduler=None,
    step=2,
    sub_group=None,
    alignment=1,
    dtype=torch.bfloat16,
    **more,
):
    """Returns the tag's folder. At stage 3, `sub_group` is how many parameters a flat has at most."""
    folder = Path(run, f"global_step{step}")
    folder.mkdir(parents=True)
    runs = []
    for group in optimizer.param_groups:
        members = group["params"]
        size = (stage == 3 and sub_group) or len(members) or 1
        runs += [(group, members[at : at + size]) for at in range(0, len(members), size)]
    config = {"zero_optimization": {"stage": stage}, **more.pop("config", {})}
    common = {"ds_config": config, "ds_version": "0.20.4"}
    counts = {"skipped_steps": 0, "global_steps": step, "dp_world_size": ranks, "mp_world_size": 1}
    for rank in range(ranks):
        with tagged(f"cuda:{rank % 8}"):
            if stage == 3 or not rank:
                saved = _model_state(model, runs, rank, ranks, stage, dtype)
                saved |= {"lr_scheduler": scheduler and scheduler.state_dict(), **counts, **common, **more}
                torch.save(saved, folder / (model_file(rank) if stage == 3 else MODEL_FILE))
            wrapper = _optimizer_state(optimizer, runs, rank, ranks, stage, alignment)
            torch.save({"optimizer_state_dict": wrapper, **common}, folder / optimizer_file(rank))
    Path(run, "latest").write_text(folder.name)
    return folder


def small_run(run="run", stage=2, ranks=3, kind=torch.optim.AdamW, steps=2, settings=None, **more):
    """Returns the tag's folder."""
    torch.manual_seed(0)
    model = Small()
    optimizer = kind(two_groups(model, lr=0.2), 0.1, **(settings or {}))
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 10)
    train(model, optimizer, steps, scheduler)
    return save_zero(run, model, optimizer, stage, ranks, **{"scheduler": scheduler, "step": steps, **more})


def rewrite(path, change):
    saved = torch.load(path, map_location="cpu")
    change(saved)
    torch.save(saved, path)


def inner_optimizer(saved):
    wrapper = saved["optimizer_state_dict"]
    return wrapper.get("base_optimizer_state") or wrapper["optimizer_state_dict"]


def rank_optimizers(folder):
    paths = sorted(Path(folder).glob("*/*optim_states.pt"))
    return [inner_optimizer(torch.load(path, map_location="cpu")) for path in paths]
