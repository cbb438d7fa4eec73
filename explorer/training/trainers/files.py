"""What a trainer is shown of a checkpoint's files, and what it says of them."""

import re
from typing import Any, NamedTuple, Protocol

from explorer.core.messages import sentences
from explorer.core.paths import Location
from explorer.core.tensor import Tensor


def numbered_files(*stems: str) -> str:
    """A pattern for files or folders with these stems, such as rng_state.pth and rng_state_3.pth."""
    return rf"(^|/)({'|'.join(stems)})(_\d+)?(\.pth?|\.pkl|\.bin|\.safetensors|/)$"


class SavedModel(Protocol):
    """What a trainer sees of a `StateDict`."""

    entries: dict[str, Any]

    @property
    def tensors(self) -> dict[str, Tensor]: ...

    def path_of(self, key: str) -> str: ...


# Every listing loads this module, and a plain class takes a tenth of a named tuple's time to define.


class PartialFile:
    """A file that holds only a part of a model or its optimizer, and must not pass for the whole."""

    def __init__(
        self, what: str, advice: str, has_whole_tensors: bool = False, is_damage: bool = False
    ) -> None:
        # What the file is, and what to do about that: whole sentences.
        self.what = what
        self.advice = advice
        # Whether each of its weights is whole, so that only other weights are missing.
        self.has_whole_tensors = has_whole_tensors
        # Whether it was meant to be the whole.
        self.is_damage = is_damage

    @property
    def in_words(self) -> str:
        return sentences(self.what, self.advice)


class MissingFile(NamedTuple):
    # Empty where no one file is meant.
    name: str
    message: str
    # Whether a resume fails for it, or silently starts the optimizer, the schedule or the count again.
    is_fatal: bool = True
    # For one that is not fatal: whether it may be, depending on the script.
    leaves_doubt: bool = False


class FolderContents:
    def __init__(
        self,
        path: Location,
        names: set[str],
        arguments: dict[str, Any],
        has_optimizer_file: bool,
        has_optimizer: bool,
        lacks_scheduler: bool,
    ) -> None:
        self.path = path
        # Of the files and folders directly in it, whether or not they can be read.
        self.names = names
        # The training arguments that were saved in it.
        self.arguments = arguments
        # Whether there is a file for the optimizer's state, or one for each rank.
        self.has_optimizer_file = has_optimizer_file
        # Whether an optimizer was found in the files that were read.
        self.has_optimizer = has_optimizer
        # Whether that optimizer shows that a scheduler drove it, and none was found in those files.
        self.lacks_scheduler = lacks_scheduler

    def matching(self, pattern: str) -> list[str]:
        return sorted(name for name in self.names if re.fullmatch(pattern, name))
