"""SpeechBrain's Checkpointer. It saves a folder with CKPT.yaml, and a .ckpt file for each object."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.paths import Location
from explorer.formats.folders.speechbrain.specs import META, PART_SUFFIX
from explorer.formats.values import number
from explorer.storage.locations import has_file, is_file
from explorer.training.auto_resume import AutoResume, entries_named, last_of
from explorer.training.trainers.base import Trainer
from explorer.training.trainers.files import FolderContents, MissingFile
from explorer.training.trainers.folder_checks import lost_since_last_save
from explorer.training.verdict import Verdict

# YAML that is cut short still parses.
_NEEDED_KEYS = {META: ("unixtime", "end-of-epoch"), "brain.ckpt": ("step", "avg_train_loss")}


class SpeechBrain(Trainer):
    name = "SpeechBrain"
    marks = frozenset({"unixtime", "end-of-epoch"})

    run_subfolders = ("CKPT+*",)
    step_keys = ("optimizer_step",)

    @staticmethod
    def companion_paths(path: Location) -> Iterable[Location]:
        if path.suffix != PART_SUFFIX or not has_file(path.with_name(META)):
            return ()
        from explorer.formats.folders.speechbrain.files import Kind, kind_of, saved_objects

        return [
            *(one for one in saved_objects(path.parent) if kind_of(one) is Kind.TENSORS),
            path.with_name(META),
        ]

    @staticmethod
    def missing_files(folder: FolderContents) -> Iterable[MissingFile]:
        if META not in folder.names:
            return
        # It passes over a data loader's place, which is saved only in the middle of an epoch.
        yield from lost_since_last_save(folder, r"(?!.*dataloader).*\.ckpt")
        for name, keys in _NEEDED_KEYS.items():
            fields = _fields_in(folder.path / name) if name in folder.names else None
            if fields is not None and (lacking := [key for key in keys if key not in fields]):
                message = tr(
                    "{name} lacks {key}, which SpeechBrain needs. It may be cut short.",
                    name=name,
                    key=lacking[0],
                )
                yield MissingFile(name, message)

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        saves = [save for save in entries_named(run, "CKPT.*") if is_file(save / META)]
        rule = tr("SpeechBrain takes the latest by the time in {file}.", file=META)
        times = {save: number((_fields_in(save / META) or {}).get("unixtime")) for save in saves}
        if broken := [save.name for save in saves if times[save] is None]:
            problem = tr(
                "Resuming would fail, as {file} of {name} has no time that can be read.",
                file=META,
                name=broken[0],
            )
            return AutoResume(rule, None, problem)
        return last_of(sorted(saves, key=lambda save: times[save] or 0), rule)

    def rate_verdict(self) -> Verdict:
        return Verdict(
            "depends",
            tr(
                "The folder has no scheduler's state. SpeechBrain's LinearScheduler and StepScheduler save "
                "none, and set lr from the recipe's hparams after each epoch. See that the recipe has "
                "neither."
            ),
        )


def _fields_in(path: Location) -> dict[Any, Any] | None:
    from explorer.formats.folders.speechbrain.files import open_saved
    from explorer.formats.opening import open_checkpoint

    try:
        with open_saved(path, open_checkpoint) as saved:
            return fields_of(saved.root) or {}
    except Unreadable:
        return None
