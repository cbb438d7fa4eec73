"""Which of a model file's values are the run's, and which only tell DeepSpeed how it saved."""

import json
from typing import Any

from explorer.core.account import SideData
from explorer.core.objects import fields_of, section
from explorer.core.source import MemorySource
from explorer.formats.folders.deepspeed.save import Save
from explorer.formats.folders.deepspeed.specs import SETTINGS
from explorer.formats.values import describe

BOOKKEEPING = frozenset(
    {
        *("module", "optimizer", "buffer_names", "param_shapes", "shared_params"),
        *("frozen_param_shapes", "frozen_param_fragments", "dp_world_size", "mp_world_size"),
        *("checkpoint_parallel_dimensions", "universal_checkpoint_info", "ds_config", "ds_version"),
        *("sparse_tensor_module_names", "csr_tensor_module_names"),
    }
)
# The classes in its bookkeeping, which no tree or export has.
OWN_CLASSES = frozenset(
    {
        "deepspeed.runtime.fp16.loss_scaler.LossScaler",
        "deepspeed.runtime.fp16.loss_scaler.DynamicLossScaler",
        "deepspeed.runtime.zero.config.ZeroStageEnum",
        "deepspeed.utils.tensor_fragment.fragment_address",
    }
)
# These are None where the run does not use them.
_OPTIONAL = ("lr_scheduler", "data_sampler", "random_ltd")
# A script may save something called "model" too. Not translated: a key of the tree.
_TREE_KEYS = {"model": "client model"}
_SCALER_KEYS = ("loss_scaler", "cur_scale", "clip_grad")


def run_state(saved: dict[Any, Any]) -> dict[Any, Any]:
    """The scheduler, the counters, and the script's own client_state."""
    return {
        _TREE_KEYS.get(key, key): value
        for key, value in saved.items()
        if key not in BOOKKEEPING and (value is not None or key not in _OPTIONAL)
    }


def key_in_file(key: Any) -> Any:
    return next((saved for saved, shown in _TREE_KEYS.items() if shown == key), key)


def settings_of(save: Save) -> SideData:
    """The config, with the version and the loss scale. An export has no use for them."""
    wrapper = save.shares[0].wrapper if save.shares else {}
    values = {
        **section(save.saved, "ds_config"),
        "ds_version": save.saved.get("ds_version"),
        "(saved)": {key: wrapper[key] for key in _SCALER_KEYS if key in wrapper},
    }
    try:
        spelled = json.dumps(
            values, indent=1, skipkeys=True, default=lambda one: fields_of(one) or describe(one)
        )
    except (ValueError, RecursionError):  # it holds itself
        spelled = "{}"
    return SideData(SETTINGS, MemorySource(spelled.encode()), carried=True)
