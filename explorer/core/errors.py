"""Every error that the product raises on purpose."""

from collections.abc import Sequence
from typing import Any

from explorer.core.messages import either, sentences, tr
from explorer.core.remedies import Remedy


class CheckpointError(Exception):
    """Names the thing, the cause and, where there is one, the next step."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Python would call the class with the message alone, which not every kind of error takes."""
        return _unpickled, (type(self), self.args), self._to_pickle()

    def _to_pickle(self) -> dict[str, Any]:
        return vars(self)


class Unreadable(CheckpointError):
    """The file is missing, damaged, or not a checkpoint that we read."""


class SourceChanged(Unreadable):
    """The file was rewritten after it was opened."""


class PastLimit(Unreadable):
    """One of the stated limits was met. The message is a clause, to which opening adds the file's name."""


class CutShort(Unreadable):
    """The file ends early. `survivors` is the checkpoint of its whole tensors, or None if it has none."""

    def __init__(self, message: str, survivors: Any = None) -> None:
        super().__init__(message)
        self.survivors = survivors

    def _to_pickle(self) -> dict[str, Any]:
        return vars(self) | {"survivors": None}


class Unreachable(CheckpointError):
    """The server of an open file failed or refused. It is not Unreadable, which would pass for damage."""


class Refused(CheckpointError):
    """Doing what was asked would lose data or give a wrong result."""


class ChoiceNeeded(Refused):
    """The file does not settle something. `setting` names it, and each of `answers` would settle it."""

    def __init__(self, question: str, setting: str, answers: Sequence[Remedy]) -> None:
        super().__init__(sentences(question, tr("Choose with {answers}.", answers=either(answers))))
        self.question = question
        self.setting = setting
        self.answers = tuple(answers)


class ValueNeeded(Refused):
    """The file lacks a number that only the user knows. `setting` is its key, and `advice` says how."""

    def __init__(self, question: str, setting: str, advice: str) -> None:
        super().__init__(sentences(question, advice))
        self.question = question
        self.setting = setting


class WouldNotHold(Refused):
    """Resumed training would ignore the edit. `code` is what makes the change in the script."""

    def __init__(self, reason: str, code: str) -> None:
        super().__init__(sentences(reason, tr("Make the change in your script:\n\n{code}", code=code)))
        self.reason = reason
        self.code = code


class WriteFailed(CheckpointError):
    """The output could not be written. Whatever had its name is untouched."""


class Cancelled(CheckpointError):
    def __init__(self, message: str | None = None) -> None:
        super().__init__(message or tr("Cancelled."))


def _unpickled(kind: type[CheckpointError], args: tuple[Any, ...]) -> CheckpointError:
    error = kind.__new__(kind)
    error.args = args
    return error
