"""The arguments that several functions take, and the forms in which callers may give them."""

import os
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.options import SALVAGE, Option, Repeated
from explorer.core.paths import Location, PathLike, as_location, as_path
from explorer.core.remedies import Remedy
from explorer.core.urls import Url

Address = PathLike | Url
Source = Address | Checkpoint
Number = float | str

With = Annotated[
    Address | Iterable[Address] | None,
    Repeated(tr("Attach"), tr("The other half, when model and optimizer are in separate files."), "FILE"),
]
Salvage = Annotated[bool, SALVAGE]
Cluster = Annotated[
    str | None, Option(tr("Cluster"), tr("Run the scan on the Dask cluster at this address."), "ADDRESS")
]
Jobs = Annotated[
    int | str | None,
    Option(tr("Threads"), tr("Work on this many threads. The default depends on the cores."), "N"),
]


def whole_number(given: int | str, option: str) -> int:
    digits = text.as_typed_in_ascii(str(given)).strip()
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", digits):
        raise Refused(
            tr('{option} takes a whole number above 0, not "{typed}".', option=Remedy(option), typed=given)
        )
    return int(digits.lstrip("0"))


def working_on(jobs: Jobs) -> AbstractContextManager[None]:
    if jobs is None:
        return nullcontext()
    from explorer.core import workers

    return workers.exactly(whole_number(jobs, "jobs"))


def as_list(given: Any) -> list[Any]:
    """An option that repeats may be given one value, or none."""
    if given is None:
        return []
    if isinstance(given, str | int | os.PathLike | Url):
        return [given]
    return list(given)


def locations_among(*given: Source | None) -> list[Location]:
    return [as_location(one) for one in given if one and not isinstance(one, Checkpoint)]


def ends_in_slash(given: PathLike) -> bool:
    return os.fspath(given).replace(os.sep, "/").endswith(("/", "/."))


def file_to_write(given: PathLike) -> Path:
    if ends_in_slash(given):
        raise Refused(
            tr("{path} names a folder, but this output is one file. Add the file's name.", path=given)
        )
    return as_path(given)
