"""The Trainer of PaddleNLP, and of its successor PaddleFormers. It saves a folder for each checkpoint."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.folders.paddle import nlp_files as files
from explorer.formats.folders.paddle.specs import PADDLENLP_FOLDER
from explorer.formats.folders.trainer_files import TRAINER_STATE
from explorer.formats.values import number
from explorer.storage.locations import has_file, listing
from explorer.training.auto_resume import AutoResume, last_of, numbered_folders
from explorer.training.trainers.base import Trainer
from explorer.training.trainers.configs import SavedOptimizer
from explorer.training.trainers.files import FolderContents, MissingFile, PartialFile, SavedModel
from explorer.training.trainers.folder_checks import without_random_state
from explorer.training.values.plain import tidy

_PLAIN_STATE = (files.OPTIMIZER, files.SCHEDULER, files.SCALER, TRAINER_STATE)
_OPTIMIZERS = (files.OPTIMIZER, files.UNIFIED_OPTIMIZER, files.FLEX_OPTIMIZER, files.AUTO_PARALLEL)
_ARGUMENTS = {
    "beta1": "adam_beta1",
    "beta2": "adam_beta2",
    "eps": "adam_epsilon",
    "weight_decay": "weight_decay",
}


class PaddleNLP(Trainer):
    name = "PaddleNLP"

    optimizer_files = _OPTIMIZERS
    needed_files = r"(^|/)(scheduler|scaler)\.pdparams$"
    picked_up_files = (
        r"((\w+_)?model_state|scheduler|scaler)(-\d+-of-\d+)?\.pdparams(\.index\.json)?|optimizer\.pdopt"
        r"|(peft_model|optimizer|master_weights)(-\d+-of-\d+)?\.safetensors(\.index\.json)?"
        r"|\w+\.(_?(tp|pp|shard|moe)\d+)+\.(pdparams|pdopt|safetensors)"
    )
    rank_files = r"^optimizer\.(_?(tp|pp|shard|moe)\d+)+\.(pdopt|safetensors)$"
    steps_together = True
    may_keep_saved_rate = False

    @classmethod
    def found_in(cls, checkpoint: Checkpoint, tops: list[dict[Any, Any]]) -> Self | None:
        """Its trainer_state.json has the marks of Hugging Face's."""
        if checkpoint.format != PADDLENLP_FOLDER.identity and not files.is_paddlenlps(set(checkpoint.parts)):
            return None
        state = checkpoint.parts.get(TRAINER_STATE)
        top = state.root if state and isinstance(state.root, dict) else {}
        return cls(top)

    @staticmethod
    def companion_paths(path: Location) -> Iterable[Location]:
        folder = path.parent
        if path.name not in (*files.PLAIN_WEIGHTS, *_PLAIN_STATE) or not has_file(folder / files.OPTIMIZER):
            return ()
        present = [name for name in files.PLAIN_WEIGHTS if has_file(folder / name)]
        weights = [] if path.name in present else present[:1]
        return [folder / name for name in (*weights, *_PLAIN_STATE)]

    @staticmethod
    def missing_files(folder: FolderContents) -> Iterator[MissingFile]:
        names = folder.names
        if not files.is_paddlenlps(names):
            return
        for weights, config in files.ADAPTERS.items():
            if weights in names and config not in names:
                message = tr("The folder lacks {name}, so the adapter cannot be loaded.", name=config)
                yield MissingFile(config, message, is_fatal=False)
        has_optimizer = not names.isdisjoint(_OPTIMIZERS) or bool(folder.matching(r"optimizer\..+"))
        if files.SCHEDULER in names and not has_optimizer:
            name = files.UNIFIED_OPTIMIZER if names.isdisjoint(files.PLAIN_WEIGHTS) else files.OPTIMIZER
            yield MissingFile(name, tr("The folder lacks {name}, so its state cannot be resumed.", name=name))
        if has_optimizer:
            yield from _missing_beside_optimizer(folder)

    @staticmethod
    def as_rank_file(checkpoint: Checkpoint, models: Sequence[SavedModel]) -> PartialFile | None:
        if checkpoint.parts or not files.rank_files({checkpoint.name}):
            return None
        what = tr("{name} is what one of PaddleNLP's ranks saved for itself.", name=checkpoint.name)
        return PartialFile(what, tr("Open its folder."))

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        folders = numbered_folders(run, r"checkpoint-(\d+)")
        if not any(files.is_paddlenlps({path.name for path in listing(folder)}) for folder in folders):
            return None
        return last_of(
            folders, tr("PaddleNLP takes the checkpoint-N with the highest number, whatever it holds.")
        )

    def follow_counter(self, key: str, shift: float) -> bool:
        return key == "global_step"

    @property
    def planned_lengths(self) -> list[Any]:
        return [self.top.get("max_steps")]

    def setting_to(self, key: str, value: Any) -> str | None:
        argument = "learning_rate" if key == "lr" else _ARGUMENTS.get(key)
        return f"--{argument} {value!r}" if argument else None

    def scaling_rate(self, factor: float, arguments: Mapping[str, Any]) -> str:
        """Not translated: code."""
        keys = ["learning_rate"]
        if arguments.get("lr_scheduler_type") == "polynomial":
            keys.append("lr_end")
        if arguments.get("min_lr"):
            keys.append("min_lr")
        rates = {key: rate for key in keys if (rate := number(arguments.get(key))) is not None}
        if "learning_rate" not in rates:
            return f"# Multiply --learning_rate by {factor!r}."
        return " ".join(f"--{key} {tidy(rate * factor)!r}" for key, rate in rates.items())

    def saved_optimizer(self, arguments: Mapping[str, Any]) -> SavedOptimizer | None:
        settings = {key: number(arguments.get(name)) for key, name in _ARGUMENTS.items()}
        if arguments.get("optim") != "adamw" or None in settings.values():
            return None
        return SavedOptimizer(
            {"kind": "AdamW", **settings}, lambda key: "bias" not in key and "norm" not in key
        )


def _missing_beside_optimizer(folder: FolderContents) -> Iterator[MissingFile]:
    if files.SCHEDULER not in folder.names:
        message = tr(
            "The folder lacks {name}, without which PaddleNLP does not resume.", name=files.SCHEDULER
        )
        yield MissingFile(files.SCHEDULER, message)
    if TRAINER_STATE not in folder.names:
        message = tr(
            "The folder lacks {name}, so the Trainer cannot tell how far the run had come.",
            name=TRAINER_STATE,
        )
        yield MissingFile(TRAINER_STATE, message)
    if folder.arguments.get("fp16") is True and files.SCALER not in folder.names:
        message = tr("The folder lacks {name}, so the loss scale starts afresh.", name=files.SCALER)
        yield MissingFile(files.SCALER, message, is_fatal=False)
    if not folder.matching(r"rng_state(_\d+)?\.pth"):
        yield without_random_state(["rng_state.pth"])
