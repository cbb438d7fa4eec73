"""File names and URLs as users give them."""

import os
from pathlib import Path

from explorer.core.errors import Refused, Unreadable
from explorer.core.messages import tr
from explorer.core.urls import Url, is_url

PathLike = str | os.PathLike[str]
Location = Path | Url


def as_location(given: PathLike | Url) -> Location:
    """Something to open. All files that are reached from a URL made here are read at one commit."""
    if isinstance(given, Url):
        return given.anew()
    if not isinstance(given, str) or not is_url(given):
        return as_path(given)
    url = Url.parse(given)
    if url.scheme != "file":
        return url
    from urllib.request import url2pathname

    return as_path(url2pathname(url.path if url.host in ("", "localhost") else f"//{url.host}{url.path}"))


def as_path(given: PathLike | Url) -> Path:
    """Something on this machine."""
    if isinstance(given, Url) or is_url(os.fspath(given)):
        location = as_location(given if isinstance(given, Url) else os.fspath(given))
        if isinstance(location, Url):
            raise Refused(
                tr(
                    "{url} is a URL, but only checkpoints are read from those. Give a local path.",
                    url=location,
                )
            )
        return location
    if "\0" in (spelled := os.fspath(given)) or not spelled:
        raise Refused(tr("{name} is not a file name.", name=repr(spelled)))
    return Path(os.path.expanduser(spelled))  # noqa: PTH111 - Path.expanduser raises for an unknown user


def stem_of(path: Location) -> str:
    """epoch_3 for epoch_3.pth.tar, and a folder's whole name. It never uses the network."""
    name = Path(path.absolute().name.removesuffix(".index.json").removesuffix(".tar"))
    is_folder = path.path.endswith("/") if isinstance(path, Url) else os.path.isdir(path)  # noqa: PTH112
    return name.name if is_folder else name.stem


def inside(folder: Location, name: str, listed_by: str) -> Location:
    """The file that an index names, which must not lie outside the index's own folder."""
    steps = [step for step in name.replace("\\", "/").split("/") if step != "."]
    if not steps or any(step.strip(". ") == "" or ":" in step or not step.isprintable() for step in steps):
        raise Unreadable(tr("{index} points outside its own folder, to {name}.", index=listed_by, name=name))
    return folder / "/".join(steps)
