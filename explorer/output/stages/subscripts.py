"""A path in a tree, as Python spells it."""

from typing import Any

from explorer.core.tree import locate


def subscripts(root: Any, path: str) -> str | None:
    """The code that leads from `root` to what is at `path`. None if it lies in an object."""
    code, start = "", 0
    segments = path.split("/") if path else []
    # A key may have slashes of its own.
    for stop in range(1, len(segments) + 1):
        if place := locate(root, "/".join(segments[start:stop])):
            if not isinstance(root, dict | list | tuple) or type(place.key) not in (str, int):
                return None
            key = f'"{place.key}"' if str(place.key).isidentifier() else repr(place.key)
            code, root, start = f"{code}[{key}]", place.value, stop
    return code if start == len(segments) else None
