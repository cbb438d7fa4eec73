"""Which parts of a source's names the user typed in a rename. A typed number says where a layer goes."""

from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

from explorer.convert.matching.segments import segment
from explorer.convert.matching.side import Path


class GivenNames:
    def __init__(self, names: Iterable[str]) -> None:
        # The starts of the names, by their last segments.
        self._starts: dict[str, set[str]] = defaultdict(set)
        for name in names:
            parts = name.removesuffix("*").split(".")
            for at, part in enumerate(parts):
                self._starts[part].add(".".join(parts[: at + 1]))

    def has_last(self, path: Path) -> bool:
        return any(fnmatchcase(".".join(path), start) for start in self._starts.get(path[-1], ()))

    def has_number(self, path: Path) -> bool:
        return any(segment(name).numbers and self.has_last(path[: at + 1]) for at, name in enumerate(path))
