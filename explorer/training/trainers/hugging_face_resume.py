"""What the Hugging Face Trainer reads when it resumes, and what it does where a file is missing."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from explorer.core.messages import tr
from explorer.core.objects import section
from explorer.formats.folders.deepspeed.names import is_save
from explorer.formats.folders.trainer_files import TRAINER_OPTIMIZER, TRAINER_STATE
from explorer.storage.locations import is_file
from explorer.training.auto_resume import AutoResume, numbered_folders
from explorer.training.trainers.files import FolderContents, MissingFile
from explorer.training.trainers.folder_checks import missing_random_states, without_random_state

_SCHEDULER = "scheduler.pt"
_ARGUMENTS = "training_args.bin"
_RANDOM_STATE = "rng_state.pth"
_RANDOM_STATES = r"rng_state(_\d+)?\.pth"
_SAVE = r"checkpoint-(\d+)"
# It is there while a save is made on a signal.
_UNFINISHED = "checkpoint-is-incomplete.txt"
# PaddleNLP's Trainer has many of the same names.
_PADDLES = r".*\.pd(params|opt).*|optimizer.*\.safetensors.*"
_DEEPSPEED_TAG = r"global_step\d+"
_DEEPSPEED_POINTER = "latest"
_FSDP_WEIGHTS = r"pytorch_model_fsdp.*"
_FSDP_OPTIMIZER = r"optimizer(_0.*|\.bin)"
# The script builds these anew.
_NEVER_READ = r"training_args\.bin|(generation|adapter|(pre)?processor)_config\.json|tokenizer.*"
# For from_pretrained. DeepSpeed and FSDP resume from their own files.
_EXPORTED_MODEL = r"config\.json|(model|pytorch_model|adapter_model)(-\d+-of-\d+)?\.(safetensors|bin).*"


def checkpoint_taken(run: Path) -> AutoResume | None:
    saves = numbered_folders(run, _SAVE)
    if not any(is_file(save / name) for save in saves for name in (TRAINER_STATE, _ARGUMENTS)):
        return None
    rule = tr("The Trainer takes the highest checkpoint-N, whatever it holds.")
    if is_file(saves[-1] / TRAINER_STATE):
        return AutoResume(rule, saves[-1])
    problem = tr(
        "Auto-resume would take {name}, and fail, as that lacks {file}. Move it out of the run's folder.",
        name=saves[-1].name,
        file=TRAINER_STATE,
    )
    return AutoResume(rule, saves[-1], problem)


def is_not_read(folder: FolderContents, name: str) -> bool:
    if TRAINER_STATE not in folder.names or not _is_trainers(folder):
        return False
    has_own_files = folder.matching(_DEEPSPEED_TAG) or folder.matching(_FSDP_WEIGHTS)
    return bool(re.fullmatch(_NEVER_READ, name) or (has_own_files and re.fullmatch(_EXPORTED_MODEL, name)))


def missing_for_trainer(folder: FolderContents) -> Iterator[MissingFile]:
    if not _is_trainers(folder):
        return
    yield from _unfinished(folder)
    has_state = folder.has_optimizer or folder.has_optimizer_file or bool(folder.matching(_FSDP_OPTIMIZER))
    yield from _missing_progress(folder, has_state)
    if _is_under_deepspeed(folder):
        yield from _missing_for_deepspeed(folder)
    elif _SCHEDULER in folder.names and not has_state:
        yield _starts_afresh(TRAINER_OPTIMIZER)
    elif has_state and TRAINER_STATE in folder.names and not folder.matching(r"scheduler\.(pt|bin)"):
        yield _starts_afresh(_SCHEDULER)
    elif TRAINER_STATE in folder.names and not has_state:
        message = tr("The folder has no optimizer state, so a run cannot go on from it exactly.")
        yield MissingFile("", message, is_fatal=False)
    if folder.arguments and folder.matching(_FSDP_OPTIMIZER) and not folder.matching(_FSDP_WEIGHTS):
        name = "pytorch_model_fsdp*"
        yield MissingFile(name, tr("The folder lacks {name}, from which FSDP loads the weights.", name=name))
    if has_state and TRAINER_STATE in folder.names:
        yield from _missing_random_states(folder)


def _is_trainers(folder: FolderContents) -> bool:
    return not folder.names.isdisjoint((TRAINER_STATE, _ARGUMENTS, _SCHEDULER)) and not folder.matching(
        _PADDLES
    )


def _unfinished(folder: FolderContents) -> Iterator[MissingFile]:
    if _UNFINISHED in folder.names:
        yield MissingFile(
            _UNFINISHED, tr("The save did not finish: the Trainer removes this file when it does.")
        )
    if re.fullmatch(f"tmp-{_SAVE}", folder.path.name):
        yield MissingFile("", tr("The save did not finish: the Trainer renames its folder when it does."))


def _missing_progress(folder: FolderContents, has_state: bool) -> Iterator[MissingFile]:
    """A finished model is saved with its arguments too, but under another name and with no state."""
    is_a_save = has_state or re.fullmatch(_SAVE, folder.path.name)
    is_sure = _ARGUMENTS in folder.names or folder.matching(_RANDOM_STATES)
    if is_a_save and is_sure and TRAINER_STATE not in folder.names:
        message = tr(
            "The folder lacks {name}, without which the Trainer fails to resume. It is written last, so the "
            "save may not have finished.",
            name=TRAINER_STATE,
        )
        yield MissingFile(TRAINER_STATE, message)


def _starts_afresh(name: str) -> MissingFile:
    message = tr(
        "The folder lacks {name}, so the Trainer would silently start the optimizer and the schedule afresh.",
        name=name,
    )
    return MissingFile(name, message)


def _is_under_deepspeed(folder: FolderContents) -> bool:
    return (
        _DEEPSPEED_POINTER in folder.names
        or bool(folder.matching(_DEEPSPEED_TAG))
        or (_SCHEDULER in folder.names and bool(_deepspeed_config(folder)))
    )


def _missing_for_deepspeed(folder: FolderContents) -> Iterator[MissingFile]:
    missing = []
    # A web server lists no tag, though its files were read. And users empty a tag to make room.
    was_read = folder.has_optimizer and TRAINER_OPTIMIZER not in folder.names
    if not was_read and not any(is_save(folder.path / tag) for tag in folder.matching(_DEEPSPEED_TAG)):
        missing.append("global_step*")
    if _DEEPSPEED_POINTER not in folder.names:
        missing.append(_DEEPSPEED_POINTER)
    # Where the config has either, DeepSpeed builds the scheduler, and saves it with the rest.
    config = _deepspeed_config(folder)
    if config and config.keys().isdisjoint(("optimizer", "scheduler")) and _SCHEDULER not in folder.names:
        missing.append(_SCHEDULER)
    for name in missing:
        message = tr("The folder lacks {name}, without which the Trainer fails under DeepSpeed.", name=name)
        yield MissingFile(name, message)


def _deepspeed_config(folder: FolderContents) -> dict[str, Any]:
    """The argument itself may be only the config's path."""
    return section(folder.arguments, "hf_deepspeed_config", "config") or section(
        folder.arguments, "deepspeed"
    )


def _missing_random_states(folder: FolderContents) -> Iterator[MissingFile]:
    if _RANDOM_STATE in folder.names:
        return
    processes = section(folder.arguments, "distributed_state").get("num_processes")
    if folder.matching(_RANDOM_STATES) or processes not in (None, 1):
        yield from missing_random_states(folder, "rng_state", ".pth", processes)
    elif processes:
        yield without_random_state([_RANDOM_STATE])
