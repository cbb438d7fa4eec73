"""The answer to "will it resume?", from what a check has read."""

import re
from typing import Literal, NamedTuple

from explorer.analysis.health.findings import Finding
from explorer.analysis.health.mixed_saves import mixed_saves
from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import sentences, tr
from explorer.formats.folders.specs import PADDLE_SET, TORCH_DISTRIBUTED
from explorer.formats.folders.trainer_files import TRAINER_OPTIMIZER
from explorer.formats.registry import spec_of
from explorer.training.files.missing import has_optimizer_file, missing_files, resumes_without
from explorer.training.files.names import is_one_file_of_several
from explorer.training.files.partial import partial_file, state_is_elsewhere
from explorer.training.optimizers.discovery import optimizers
from explorer.training.trainers import trainer_of
from explorer.training.trainers.base import top_levels
from explorer.training.weights.discovery import state_dicts

# These words are fixed: they are in the JSON.
Answer = Literal["yes", "no", "weights_only", "unknown"]

# One that is no other save of the run, and so may hold the optimizer's state.
_SUBFOLDER = r"(?!checkpoint[-_]\d).*/"
_HEADLINES: dict[Answer, str] = {
    "yes": tr("Will it resume? Yes."),
    "no": tr("Will it resume? No."),
    "weights_only": tr("Will it resume? Weights only."),
    "unknown": tr("Will it resume? Not known."),
}


class Resumability(NamedTuple):
    answer: Answer
    reason: str

    @property
    def in_words(self) -> str:
        return sentences(_HEADLINES[self.answer], self.reason)


def resumability(whole: Checkpoint, errors: list[Finding], unread: list[Unread]) -> Resumability | None:
    """`whole` includes the other halves. None for sound data that is neither a model nor an optimizer."""
    if fatal := [error for error in errors if _matters(whole, error.path)]:
        return Resumability("no", fatal[0].message)
    partial = partial_file(whole)
    if elsewhere := partial.in_words if partial else state_is_elsewhere(whole):
        return Resumability("unknown", elsewhere)
    if not optimizers(whole):
        return _without_optimizer(whole, unread)
    if doubt := _doubt(whole, [one.name for one in unread if _matters(whole, one.name)]):
        return Resumability("unknown", doubt)
    lesser = [missing.message for missing in missing_files(whole)]
    if damaged := [error.path.partition("/")[0] for error in errors]:
        lesser.append(tr("A resume does without {files}.", files=text.some(list(dict.fromkeys(damaged)))))
    found = tr("The weights and the optimizer's state are whole, and nothing that a resume needs is missing.")
    return Resumability("yes", sentences(found, *lesser))


def doubt_about_files(checkpoint: Checkpoint) -> str | None:
    """For a checkpoint without errors: what suggests that a file is missing, or is from another save."""
    doubts = [missing.message for missing in missing_files(checkpoint) if missing.leaves_doubt]
    doubts += [finding.message for finding in mixed_saves(checkpoint)]
    return doubts[0] if doubts else None


def _matters(whole: Checkpoint, path: str) -> bool:
    return not resumes_without(whole, path.partition("/")[0])


def _without_optimizer(whole: Checkpoint, unread: list[Unread]) -> Resumability | None:
    is_elsewhere = has_optimizer_file(whole)
    for one in unread:
        if is_elsewhere or re.fullmatch(_SUBFOLDER, one.name):
            return Resumability("unknown", one.reason)
    names = [key for top in top_levels(whole) for key, value in top.items() if type(value) is dict and value]
    names += [*whole.parts, *(one.name for one in whole.unread)]
    if name := next((name for name in map(str, names) if name.lower().startswith("optim")), None):
        return Resumability("unknown", tr("{name} was not recognised as an optimizer's state.", name=name))
    if not state_dicts(whole):
        return None
    return Resumability(
        "weights_only", tr("It has no optimizer state, so it can start a run but not go on with one.")
    )


def _doubt(whole: Checkpoint, unread: list[str]) -> str | None:
    if whole.format != PADDLE_SET.identity and is_one_file_of_several(whole):
        return tr("{name} is one file of a checkpoint. Check its folder.", name=whole.name)
    if not state_dicts(whole):
        return tr("It has an optimizer's state, but no weights were found with it.")
    if doubt := doubt_about_files(whole) or _doubt_about_groups(whole):
        return doubt
    if unread:
        return tr("Not all of it was read: {names}.", names=text.some(unread))
    if not _has_known_loader(whole):
        return tr(
            "The weights and the optimizer's state are whole, but what else the script that saved them "
            "needs is not known."
        )
    return None


def _doubt_about_groups(whole: Checkpoint) -> str | None:
    """An edit that moves parameters leaves their names in the groups, which the trainer itself never does."""
    expected = trainer_of(whole).own_groups
    if expected is None or TRAINER_OPTIMIZER not in whole.parts:
        return None
    groups = optimizers(whole)[0].groups
    if len(groups) == expected and not any("param_names" in group.fields for group in groups):
        return None
    return tr(
        "The files are whole, but the optimizer's groups are not those that the trainer builds by itself. It "
        "resumes only if the script builds the same groups."
    )


def _has_known_loader(whole: Checkpoint) -> bool:
    """A library that spreads a checkpoint over ranks also says which files there must be."""
    spec = spec_of(whole.format)
    is_gathered = spec is TORCH_DISTRIBUTED or whole.is_gathered
    # Any script may call a file so. The Trainer has marks of its own.
    is_named_by_library = spec.trainer and TRAINER_OPTIMIZER not in whole.parts
    return bool(trainer_of(whole).name or is_named_by_library or is_gathered)
