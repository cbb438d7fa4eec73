"""Checks that everything is there: each tensor's values, and each file that a resume needs."""

from collections.abc import Iterator

from explorer.analysis.health.findings import GO_BACK, SALVAGE, Finding
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import sentences, tr
from explorer.training.files.missing import missing_files
from explorer.training.files.partial import partial_file

_MAX_LOST_LISTED = 100


def missing_values(checkpoint: Checkpoint) -> Iterator[Finding]:
    if checkpoint.cut_short:
        yield Finding("error", "", sentences(*checkpoint.notes), SALVAGE)
    for path in checkpoint.lost[:_MAX_LOST_LISTED]:
        yield Finding("error", path, tr("{path} is lost: the file ends before it does.", path=path), SALVAGE)
    partial = partial_file(checkpoint)
    if partial and partial.is_damage:
        yield Finding("error", "", partial.in_words, GO_BACK)
    if meta := [path for path, tensor in checkpoint.tensors if tensor.device == "meta"]:
        message = tr("These meta tensors have a shape but no values: {paths}.", paths=text.some(meta))
        yield Finding("warning", meta[0], message)


def missing_resume_files(checkpoint: Checkpoint) -> Iterator[Finding]:
    for missing in missing_files(checkpoint):
        if missing.is_fatal:
            yield Finding("error", missing.name, missing.message, GO_BACK)
        else:
            yield Finding("warning", missing.name, missing.message)
