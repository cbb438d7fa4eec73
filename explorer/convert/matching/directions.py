"""Finds the blocks that one author counts up and the other down, as the stages of a decoder often are."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from explorer.convert.matching.nesting import new_tokens
from explorer.convert.matching.pairing import Pairing, Pool
from explorer.convert.matching.segments import segment
from explorer.convert.matching.sequences import numbered
from explorer.convert.matching.side import Series, Side


def find_reversed_blocks(pairing: Pairing) -> None:
    """A list whose blocks have the sizes of another's only when it is read backwards."""
    tokens = new_tokens()
    ours, theirs = (_lists(side, tokens) for side in (pairing.source, pairing.target))
    for contents, lists in ours.items():
        if contents not in theirs and contents[::-1] not in ours and contents[::-1] in theirs:
            # With two kinds of block, a layer that ends each stage there may as well start each stage here.
            is_sure = len(set(contents)) > 2
            (pairing.source.backwards if is_sure else pairing.source.crossed).update(lists)


def _lists(side: Side, tokens: Mapping[object, int]) -> dict[tuple[int, ...], list[Series]]:
    """By what each of their blocks holds."""
    blocks: dict[Series, list[tuple[tuple[int, ...], int]]] = defaultdict(list)
    for path, module in side.modules.items():
        if path and (own := segment(path[-1])).numbers:
            blocks[path[:-1], own.words].append((own.numbers, module))
    contents = side.totals({unit: tokens[unit.signature] for unit in side.layers if not unit.is_small})
    lists = defaultdict(list)
    for series, modules in blocks.items():
        lists[tuple(contents[module] for _, module in sorted(modules))].append(series)
    return lists


def find_crossed_numbers(pairing: Pairing, pools: Sequence[Pool]) -> None:
    """Layers with a size of their own show it too, where the lists are not quite alike."""
    pairs = [(pool.sources[0], pool.targets[0]) for pool in pools if pool.is_pair]
    pairs.sort(key=lambda pair: [segment(text)[:2] for text in pair[0].path])
    sides = pairing.source, pairing.target
    for early, late in pairwise(pair for pair in pairs if not pair[0].is_small):
        ours, theirs = (numbered(sides[at], [early[at], late[at]]) for at in (0, 1))
        if ours and theirs and (ours.first is early[0]) != (theirs.first is early[1]):
            for side, series, unit in zip(sides, (ours, theirs), early, strict=True):
                side.crossed.add((series.module, segment(min(series.children)).words))
                # A list of plain layers has others beside it that run the same way, as in a feature pyramid.
                if series.module and len(unit.path) == len(series.module) + 1:
                    beside = (path for path in side.modules if path[:-1] == series.module[:-1])
                    side.crossed.update((path, ()) for path in beside)
