"""Refuses by name the saves whose ranks hold something other than equal shares of one whole model."""

import re
from collections.abc import Collection
from typing import Any

from explorer.core.messages import sentences, tr
from explorer.core.objects import section
from explorer.core.paths import Location
from explorer.formats.failures import Unsupported
from explorer.formats.values import number

_CONVERT = tr("Join the ranks with the conversion script of the library that trained it.")
_TENSOR_PARALLEL = tr("tensor parallelism"), _CONVERT
_PIPELINE_PARALLEL = tr("pipeline parallelism"), _CONVERT
_EXPERTS = tr("expert parallelism (MoE)"), _CONVERT
_GATHER = tr("Resume it, and save the weights with save_16bit_model.")
_MICS = tr("MiCS"), _GATHER
_NVME = tr("NVMe offload"), _GATHER
_EARLY_STAGE_1 = tr("the first version of ZeRO-1"), tr("Its model file has the whole weights.")

_BY_FILE_NAME = {
    r"(layer_\d+_)?expert_\d+_.*|expp_rank_\d+_.*": _EXPERTS,
    r"layer_\d+-model.*": _PIPELINE_PARALLEL,
    r"(\w+_)?mp_rank_0*[1-9]\d*_?(model|optim)_states\.pt": _TENSOR_PARALLEL,
    "offloaded_tensors": _NVME,
}


def refuse_by_names(save: Location, names: Collection[str]) -> None:
    if "zero" in names and not any(name.endswith("optim_states.pt") for name in names):
        raise Unsupported(
            tr(
                "{folder} is a universal checkpoint of DeepSpeed, which is not read. Open the checkpoint "
                "that it was made from, or a file in its folder zero.",
                folder=save,
            )
        )
    for pattern, kind in _BY_FILE_NAME.items():
        if any(map(re.compile(pattern).fullmatch, names)):
            raise _refusal(save, *kind)


def refuse_by_model_file(save: Location, saved: dict[Any, Any]) -> None:
    def exceeds_one(fields: dict[Any, Any], key: str) -> bool:
        return (number(fields.get(key)) or 0) > 1

    degrees = section(saved, "checkpoint_parallel_dimensions")
    if exceeds_one(degrees, "pp_degree") or saved["module"] is None:
        raise _refusal(save, *_PIPELINE_PARALLEL)
    # Ranks that only split the sequence count in mp_world_size too, and each has the whole model.
    is_split = exceeds_one(degrees, "tp_degree") if degrees else exceeds_one(saved, "mp_world_size")
    if is_split or exceeds_one(section(saved, "ds_config", "tensor_parallel"), "autotp_size"):
        raise _refusal(save, *_TENSOR_PARALLEL)
    has_experts = any(".deepspeed_moe." in str(key) for key in section(saved, "module"))
    if has_experts or saved.get("ds_autoep_layers"):
        raise _refusal(save, *_EXPERTS)
    if (number(section(saved, "ds_config", "zero_optimization").get("mics_shard_size")) or 0) > 0:
        raise _refusal(save, *_MICS)


def refuse_by_optimizer_file(save: Location, wrapper: dict[Any, Any]) -> None:
    if "local_sub_partitions_of_fp32_groups" in wrapper:
        raise _refusal(save, *_EARLY_STAGE_1)
    if wrapper.get("ds_zero_partition_groups"):
        raise _refusal(save, *_EXPERTS)


def _refusal(save: Location, kind: str, advice: str) -> Unsupported:
    problem = tr(
        "DeepSpeed saved {folder} with {kind}, and such ranks cannot be put together.", folder=save, kind=kind
    )
    return Unsupported(sentences(problem, advice))
