"""Tells the kinds of SpeechBrain's files apart. All are called .ckpt, but each object chooses its format."""

import re
from contextlib import closing
from enum import Enum, auto

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.failures import Damaged
from explorer.formats.folders.folder import Opener
from explorer.formats.folders.speechbrain.specs import EPOCH, EPOCH_COUNTER, META, PART_SUFFIX
from explorer.formats.lookalikes import PLACEHOLDER_START
from explorer.formats.registry import HEAD_BYTES, head_of, sniffed
from explorer.formats.yaml_files import read_yaml
from explorer.storage.locations import listing, open_source

_BRAIN = "brain.ckpt"
_COUNTER_NAME = r"(epoch_?)?counter|epochs?"
# Positions of data loaders, tables of labels, and SentencePiece's models.
_OTHER_NAME = r"dataloader.*|.*(tokenizer|(label|lang|language)_encoder).*"
# These are always torch files, so text in one is damage.
_TORCH_NAME = r"model|opt|sched|anneal|normaliz|scaler"
_YAML_START = rb"(\xef\xbb\xbf)?\s*[\w-]+:\s"
_CONTROL_BYTE = rb"[\0-\x08\x0e-\x1f]"
_LFS_POINTER = b"version https://git-lfs"


class Kind(Enum):
    TENSORS = auto()
    YAML = auto()
    COUNTER = auto()
    # Known to hold no tensors, and no rates.
    SIDE_DATA = auto()


def saved_objects(folder: Location) -> list[Location]:
    return [path for path in listing(folder) if path.suffix == PART_SUFFIX and not path.name.startswith(".")]


def kind_of(path: Location) -> Kind:
    """A damaged file counts as what it should have been, so that opening it names the damage."""
    if path.name in (META, _BRAIN):
        return Kind.YAML
    try:
        with closing(open_source(path)) as file:
            head = head_of(file)
    except Unreadable:
        return Kind.TENSORS
    if not head or head.startswith((PLACEHOLDER_START, _LFS_POINTER)) or sniffed(head):
        return Kind.TENSORS
    if re.fullmatch(_COUNTER_NAME, path.stem):
        return Kind.YAML if re.match(_YAML_START, head) else Kind.COUNTER
    is_text = re.search(_CONTROL_BYTE, head) is None and not re.search(_TORCH_NAME, path.stem)
    return Kind.SIDE_DATA if is_text or re.fullmatch(_OTHER_NAME, path.stem) else Kind.TENSORS


def open_saved(path: Location, open_path: Opener) -> Checkpoint:
    kind = kind_of(path)
    if kind is Kind.TENSORS:
        return open_path(path)
    file = open_source(path)
    try:
        return read_yaml(file) if kind is Kind.YAML else _read_counter(file)
    except BaseException:
        file.close()
        raise


def _read_counter(file: File) -> Checkpoint:
    number = re.fullmatch(rb"\s*(\d{1,18})\s*", head_of(file))
    if number is None or file.size > HEAD_BYTES:
        raise Damaged(tr("{name} should hold the number of an epoch, but does not.", name=file.path.name))
    return Checkpoint.of(file, EPOCH_COUNTER.identity, {EPOCH: int(number[1])})
