"""Compares what several ranks saved alike. With an index each, all ranks save whatever is not sharded."""

from collections.abc import Iterable, Mapping
from typing import Any

from explorer.core import progress
from explorer.core.account import Disagreement, Unread
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.formats.folders.distributed.agreement import are_same, disagreement, may_differ, other_copies
from explorer.formats.folders.distributed.saved_pieces import read_piece

# Opening must not read the weights, of which every rank may have a copy.
_MAX_COMPARED_BYTES = 1 << 16


def compared_copies(
    copies: Iterable[tuple[str, Mapping[int, File]]], paths: Mapping[str, Any]
) -> tuple[dict[str, Disagreement], tuple[Unread, ...]]:
    """Each of `copies` is a flat key, and one piece of its value by rank. Disagreements go by flat key."""
    found: dict[str, Disagreement] = {}
    unread: dict[str, None] = {}
    for key, files in copies:
        progress.check()
        path = "/".join(map(str, paths.get(key, (key,))))
        if max(file.size for file in files.values()) > _MAX_COMPARED_BYTES:
            unread[key] = None
        elif differing := _compared(path, files):
            if may_differ(path):
                unread[key] = None
            else:
                found[key] = differing
    advice = tr("For another's, open its own index, such as __1.metadata.")
    return found, (other_copies(list(unread), advice),) if unread else ()


def _compared(path: str, files: Mapping[int, File]) -> Disagreement | None:
    # Equal values are nearly always equal bytes, which need no parsing.
    alike: dict[bytes, list[int]] = {}
    for rank, file in files.items():
        alike.setdefault(bytes(file.read(0, file.size)), []).append(rank)
    if len(alike) == 1:
        return None
    (owners, first), *others = ((ranks, read_piece(files[ranks[0]]).root) for ranks in alike.values())
    differing = {rank: value for ranks, value in others if not are_same(first, value) for rank in ranks}
    return disagreement(path, (owners[0], first), differing) if differing else None
