"""Finds the files that ranks saved side by side, going by their names alone."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from explorer.core.paths import Location

_RANK_FILE = re.compile(
    r"(?P<before>(?P<stem>.*?)[_.-]*(?:world_size_(?P<world>[0-9]{1,6})_)?(?<![a-z])rank[_-]?)"
    r"(?P<rank>[0-9]{1,6})(?P<after>(?:[_-]of[_-](?P<of>[0-9]{1,6}))?(?P<rest>[_.-].*?)??\.(?:pt|pth|bin|ckpt))"
)
# DeepSpeed's and Megatron's ranks, and the rank of an adapter's matrices.
_OTHER_RANKS = re.compile(r"(^|_)([mptd]p|lora)[_-]?rank")
# The key that one process would have used, where verl names the file otherwise.
_KEYS = {"optim": "optimizer"}


class RankFiles(NamedTuple):
    """One thing, such as the model, of which each rank saved its share."""

    folder: Location
    # A file's name before and after its rank, and how many digits the rank is padded to.
    before: str
    after: str
    digits: int
    # What is left of the name without any word of ranks.
    stem: str
    # How many ranks there were, if the names say.
    stated_count: int | None
    present: frozenset[int]

    @property
    def key(self) -> str:
        return _KEYS.get(self.stem, self.stem) or "checkpoint"

    def name_of(self, rank: int) -> str:
        return f"{self.before}{rank:0{self.digits}}{self.after}"


def rank_files(paths: Iterable[Location]) -> list[RankFiles]:
    """The weights come first. `paths` lie in one folder."""
    found: dict[tuple[str, str], RankFiles] = {}
    ranks: dict[tuple[str, str], set[int]] = {}
    for path in paths:
        name = _RANK_FILE.fullmatch(path.name) if "rank" in path.name else None
        if not name or path.name.startswith(".") or _OTHER_RANKS.search(path.name):
            continue
        ends = name["before"], name["after"]
        ranks.setdefault(ends, set()).add(int(name["rank"]))
        if ends not in found or len(name["rank"]) < found[ends].digits:
            stem = (name["stem"] + (name["rest"] or "")).strip("_.-")
            count = int(name["world"] or name["of"] or 0) or None
            found[ends] = RankFiles(path.parent, *ends, len(name["rank"]), stem, count, frozenset())
    sets = [files._replace(present=frozenset(ranks[ends])) for ends, files in found.items()]
    return sorted(sets, key=lambda files: ("model" not in files.stem, "optim" not in files.stem))
