"""File names as users give them."""

import os
from pathlib import Path

from explorer.core.errors import Refused

PathLike = str | os.PathLike[str]


def as_path(given: PathLike) -> Path:
    if "\0" in (spelled := os.fspath(given)) or not spelled:
        raise Refused(f"{spelled!r} is not a file name.")
    return Path(os.path.expanduser(spelled))  # noqa: PTH111 - Path.expanduser raises for an unknown user


def stem_of(path: Path) -> str:
    """epoch_3 for epoch_3.pth.tar, and a folder's whole name."""
    name = Path(path.absolute().name.removesuffix(".index.json").removesuffix(".tar"))
    return name.name if path.is_dir() else name.stem
