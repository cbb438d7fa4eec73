"""Spoils each file of a run's last checkpoint in turn, as a crash or a careless copy would."""

import re
from pathlib import Path


def each_harm(last, earlier):
    """Yields the file's name and the harm's while the harm lasts. `earlier` is another save of the run."""
    theirs = {_without_step(path.relative_to(earlier)): path for path in Path(earlier).rglob("*")}
    for path in sorted(path for path in Path(last).rglob("*") if path.is_file()):
        name, whole = path.relative_to(last), path.read_bytes()
        harms = {"removed": None, "emptied": b"", "halved": whole[: len(whole) // 2]}
        if (other := theirs.get(_without_step(name))) and other.read_bytes() != whole:
            harms["swapped"] = other.read_bytes()
        for harm, content in harms.items():
            path.unlink()
            if content is not None:
                path.write_bytes(content)
            try:
                yield name.as_posix(), harm
            finally:
                path.write_bytes(whole)


def _without_step(name):
    return re.sub(r"global_step\d+", "", name.as_posix())
