"""The names that are suggested for outputs."""

import itertools
from pathlib import Path

from explorer.core.paths import Location, stem_of
from explorer.core.resources import resource


def output_folder(source: Location) -> Path:
    """The source's own, unless it is remote or a bundled sample."""
    return (
        source.parent if isinstance(source, Path) and not source.is_relative_to(resource("")) else Path.home()
    )


def beside(source: Location, tag: str, suffix: str) -> Path:
    """A free name next to `source`."""
    folder = output_folder(source)
    copies = itertools.chain(["", "_copy"], (f"_copy{number}" for number in itertools.count(2)))
    names = (f"{stem_of(source)}{tag}{copy}{suffix}" for copy in copies)
    return next(folder / name for name in names if not (folder / name).exists())
