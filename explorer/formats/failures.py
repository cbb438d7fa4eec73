"""Why bytes could not be read as a checkpoint. A file that holds others can go on without such a one.

Any other `Unreadable`, such as a lost connection, says nothing about the bytes.
"""

import pickle
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from explorer.core.errors import CutShort, PastLimit, Unreadable
from explorer.core.files import File
from explorer.core.messages import sentences, tr

# What a parser raises when the bytes are not what the format promises.
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    struct.error,
    pickle.UnpicklingError,
)
_MAX_CAUSE_CHARACTERS = 300


class NotACheckpoint(Unreadable):
    """It is something else, such as an archive of pictures."""


class Damaged(Unreadable):
    """It is not what its format promises."""


class Unsupported(Unreadable):
    """It may well be whole, but is past a limit or of a kind that is not read."""


@contextmanager
def parsing(file: File) -> Iterator[None]:
    """Turns whatever a parser raises into an error that names the file and the cause.

    A parser raises EOFError where the file ends early, and a plain ValueError with a clause that says
    what is damaged.
    """
    name = file.path.name
    try:
        yield
    except EOFError:
        raise cut_short(file) from None
    except PastLimit as error:
        raise Unsupported(tr("{name} is past a limit: {cause}.", name=name, cause=error)) from None
    except MemoryError:
        raise Unsupported(
            tr("The index of {name} does not fit in memory. The file may be damaged.", name=name)
        ) from None
    except _MALFORMED as error:
        cause = str(error) if type(error) is ValueError else tr("its index is garbled ({cause})", cause=error)
        raise damaged(name, cause[:_MAX_CAUSE_CHARACTERS]) from error


def damaged(name: str, cause: str) -> Damaged:
    return Damaged(tr("{name} is damaged: {cause}. Copy or download it again.", name=name, cause=cause))


def cut_short(file: File) -> CutShort:
    problem = tr("{name} is cut short after {size:,} bytes.", name=file.path.name, size=file.size)
    return CutShort(sentences(problem, what_to_do(file)))


def what_to_do(unfinished: File) -> str:
    if unfinished.just_written:
        return tr(
            "It was modified moments ago, so it may be still being written: try again when that is done."
        )
    return tr("The save or the copy was interrupted: fetch it again, or go back to an earlier checkpoint.")


def ranks_missing(problem: str) -> Damaged:
    """`problem` is a sentence that names their files."""
    return Damaged(sentences(problem, tr("Gather every rank's files in one folder.")))
