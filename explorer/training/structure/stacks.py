"""Finds the repeated blocks among a model's layers, from their names alone."""

import re
from collections import defaultdict
from typing import NamedTuple

from explorer.training.structure.layers import Layer, children_of, name_of

# The number of layer1, blocks_2 or Mixed_5b, but not of branch3x3.
NUMBER = re.compile(r"(?<!\dx)\d+[a-z]?(?![a-z\d])")
# More numbered modules than this are blocks, whatever repeats inside them.
_MAX_STAGES = 12
# Fewer layers than this, such as a convolution and its norm, are not the block of a stage.
_MIN_LAYERS_OF_A_BLOCK = 3
# A few numbered layers, such as fc1 and fc2, read better under their own names.
_MIN_BARE_LAYERS = 9

# A block's layers, by their names within it.
Block = dict[str, Layer]


class Stack(NamedTuple):
    """Blocks that follow one another in one module."""

    # The segments down to that module.
    path: tuple[str, ...]
    blocks: dict[str, Block]


def stacks_in(layers: list[Layer], depth: int = 0) -> list[Stack]:
    """`layers` have their first `depth` segments in common."""
    if len(layers) < 2:
        return []
    children = children_of(layers, depth)
    children.pop("", None)
    families: dict[str, dict[str, list[Layer]]] = defaultdict(dict)
    for name, members in children.items():
        families[NUMBER.sub("#", name)][name] = members
    return [stack for stem, family in families.items() for stack in _stacks_of(stem, family, depth)]


def _stacks_of(stem: str, family: dict[str, list[Layer]], depth: int) -> list[Stack]:
    """`family` are children whose names differ only in their numbers."""
    is_numbered = stem == "#" or len(family) > 1
    inner = []
    if len(family) <= _MAX_STAGES:
        inner = [stack for members in family.values() for stack in stacks_in(members, depth + 1)]
        if not is_numbered or _are_stages(family, inner):
            return inner
    blocks = {
        name: {name_of(layer.segments[depth + 1 :]): layer for layer in members}
        for name, members in family.items()
    }
    path = next(iter(family.values()))[0].segments[:depth]
    if all(block.keys() == {""} for block in blocks.values()):
        return [Stack(path, blocks)] if len(blocks) >= _MIN_BARE_LAYERS else []
    if 1 < len(blocks) <= _MAX_STAGES and not _repeat(list(blocks.values())):
        return inner
    return [Stack(path, _without_odd_ends(blocks))]


def _are_stages(family: dict[str, list[Layer]], inner: list[Stack]) -> bool:
    """Whether most of their layers lie in blocks of their own, as in a ResNet."""
    in_blocks = sum(
        len(block)
        for stack in inner
        if _is_a_sequence(stack)
        for block in stack.blocks.values()
        if len(block) >= _MIN_LAYERS_OF_A_BLOCK
    )
    return 2 * in_blocks >= sum(map(len, family.values()))


def _is_a_sequence(stack: Stack) -> bool:
    """Experts work side by side, and attn1 and attn2 are two roles."""
    first = next(iter(stack.blocks))
    if "expert" in name_of([*stack.path[-1:], first]):
        return False
    return len(stack.blocks) > (2 if first.rstrip("0123456789")[-1:].isalpha() else 1)


def _repeat(blocks: list[Block]) -> bool:
    return any(
        2 * len(a.keys() & b.keys()) >= min(len(a), len(b))
        for at, a in enumerate(blocks)
        for b in blocks[:at]
    )


def _without_odd_ends(blocks: dict[str, Block]) -> dict[str, Block]:
    """A Sequential often has its stem first and its head last, under numbers like those of its blocks."""
    if len(blocks) < 4:
        return blocks
    first, *_, last = blocks
    middle = set[str]().union(*list(blocks.values())[1:-1])
    odd = {name for name in (first, last) if middle.isdisjoint(blocks[name])}
    return {name: block for name, block in blocks.items() if name not in odd}
