"""The order in which a comparison's tensors are shown."""

from collections import defaultdict

from explorer.analysis.diff.comparison import TensorPair
from explorer.core.text import number_order

_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")


def in_block_order(pairs: list[TensorPair]) -> list[TensorPair]:
    """A section keeps its author's order, unless that has block 10 before block 2, as sorted keys do."""
    sections: dict[str, list[TensorPair]] = defaultdict(list)
    for pair in pairs:
        sections[pair.section].append(pair)
    for members in sections.values():
        if _is_scrambled(members):
            members.sort(key=lambda pair: number_order(pair.name))
    return [pair for members in sections.values() for pair in members]


def _is_scrambled(pairs: list[TensorPair]) -> bool:
    latest: dict[str, str] = {}
    for pair in pairs:
        name, role = pair.name, pair.name.translate(_WITHOUT_DIGITS)
        earlier, latest[role] = latest.get(role, name), name
        # The first test is there for speed.
        if (len(name), name) < (len(earlier), earlier) and number_order(name) < number_order(earlier):
            return True
    return False
