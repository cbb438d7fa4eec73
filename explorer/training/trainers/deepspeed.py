"""DeepSpeed. Under ZeRO each rank saves its share of the optimizer, and under ZeRO-3 of the weights too."""

from collections.abc import Sequence
from typing import Any

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import WouldNotHold
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.tensor import Tensor
from explorer.formats.values import number
from explorer.training.trainers.base import PartialFile, RateChange, SavedModel, Trainer, top_levels

_JOIN_RANKS = tr("Put the ranks together with the zero_to_fp32.py that DeepSpeed saved, and open its output.")


class DeepSpeed(Trainer):
    name = "DeepSpeed"
    marks = frozenset({"ds_config", "ds_version"})

    needed_files = r"_states\.pt$"
    picked_up_files = r"latest|global_step\d+"
    rank_files = r"zero_pp_rank_\d+_"

    @staticmethod
    def as_rank_file(checkpoint: Checkpoint, models: Sequence[SavedModel]) -> PartialFile | None:
        for top in top_levels(checkpoint):
            if "partition_count" in (fields_of(top.get("optimizer_state_dict")) or {}):
                what = tr("{name} holds one rank's share of a ZeRO optimizer.", name=checkpoint.name)
                return PartialFile(what, _JOIN_RANKS)
            if "param_shapes" in top and any(map(_is_empty, (fields_of(top.get("module")) or {}).values())):
                what = tr(
                    "{name} is one rank's file of a ZeRO-3 run, whose weights are empty here.",
                    name=checkpoint.name,
                )
                return PartialFile(what, _JOIN_RANKS)
        return None

    @staticmethod
    def as_ungathered(checkpoint: Checkpoint, models: Sequence[SavedModel]) -> PartialFile | None:
        empty = [
            model.path_of(key)
            for model in models
            for key, tensor in model.tensors.items()
            if tensor.shape == (0,) and tensor.dtype.trainable and key.endswith(".weight")
        ]
        if not empty:
            return None
        return PartialFile(
            tr(
                "{name} has empty weights, as when ZeRO-3 or FSDP saves without gathering them: {weights}.",
                name=checkpoint.name,
                weights=text.some(empty, 2),
            ),
            tr("Save it again with stage3_gather_16bit_weights_on_model_save, or run zero_to_fp32.py."),
            is_damage=True,
        )

    @staticmethod
    def state_is_elsewhere(top: dict[Any, Any]) -> str | None:
        config = fields_of(top.get("ds_config")) or {}
        zero = fields_of(config.get("zero_optimization")) or {}
        if "module" not in top or not number(zero.get("stage")):
            return None
        return tr(
            "The optimizer's state is in each rank's zero_pp_rank file, which cannot be put together yet."
        )

    def check_rates(self, change: RateChange) -> None:
        if not self.section("ds_config").get("scheduler"):
            return
        # Not translated: code.
        code = '# Under "scheduler", multiply each group\'s rates, such as warmup_max_lr, by: '
        raise WouldNotHold(
            tr(
                "DeepSpeed builds this scheduler from the JSON config of the new run, and it overwrites the "
                "saved rates after one step."
            ),
            code + ", ".join(map(repr, change.factors)),
        )


def _is_empty(value: Any) -> bool:
    return isinstance(value, Tensor) and value.shape == (0,)
