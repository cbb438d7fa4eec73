"""How far each weight lies below a model's last block, for layer-wise decay and for finding the head."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from explorer.core.shapes import Shape
from explorer.training.selecting.kinds import EMBEDDING, kinds_by_name
from explorer.training.structure.layers import Layer, layers_of, name_of
from explorer.training.structure.stacks import NUMBER, Stack, stacks_in

# Not translated: words in the names of layers.
# Parts of a model that work side by side, each with blocks of its own.
_TOWER = re.compile(
    r"(?<![a-z])(text|vision|visual|image|audio|student|teacher|online|target|actor|critic|discriminator)"
    r"[^.]*\."
)
_HEAD = re.compile(r"(^|[._])(heads?|classifier|neck|fpn|pooler|predictions)\d*(\.|$)")
_SURELY_ABOVE = re.compile(r"classifier|lm_head|logit_scale|text_projection|embed_out|visual\.proj$")
_BELOW = re.compile(
    r"emb|token|stem|patch|input|first|feature_|conv_(in|proj)|rel_pos|pre_?(lay|norm|ln)|(norm|ln)_pre"
    r"|(^|\.)(conv|bn|norm)[01]$|features\.0\."
)
_ABOVE = re.compile(r"head|cls|fc|score|logit|final|last|out|post|pool|proj|neck|norm|(^|\.)(ln|bn)|features")
_BETWEEN_STAGES = re.compile(r"downsample|transition|patch_?(embed|merg)|(^|\.)(layer_)?norm\.?\d")


class Depths(NamedTuple):
    # By key: 0 for the last block and what follows it, 1 for the block before, and so on.
    # A key is left out where nothing shows on which side of the blocks it lies.
    by_key: dict[str, int]
    # The start of the names in each block, first to last. Of several towers, the longest has the word.
    blocks: list[str]
    # The keys that follow the last block.
    head: list[str]


class _Block(NamedTuple):
    prefix: str
    layers: list[Layer]
    # The first number in its stack's name, as of layer3 or stages.3.
    stage: str | None


def depths_of(shapes: Mapping[str, Shape], is_in_order: bool) -> Depths:
    """`is_in_order` says that the keys come as the model declares them. No blocks means no answer."""
    layers = layers_of(shapes)
    if is_in_order:
        positions = {key: position for position, key in enumerate(shapes)}
        layers.sort(key=lambda layer: positions[layer.keys[0]])
    embeddings = {key for key, kinds in kinds_by_name(shapes).items() if EMBEDDING in kinds.sure}
    towers = defaultdict(list)
    for layer in layers:
        word = _TOWER.search("".join(layer.segments[:-1]))
        towers[word[1] if word else ""].append(layer)
    with_blocks = {name: list(_blocks_of(own)) for name, own in towers.items()}
    if not any(with_blocks.values()):
        return _layer_by_layer(layers, is_in_order)
    main = max(with_blocks, key=lambda name: len(with_blocks[name]))
    # What lies in no tower with blocks is placed around the longest.
    strays = {
        id(layer) for name, own in towers.items() if name == main or not with_blocks[name] for layer in own
    }
    towers[main] = [layer for layer in layers if id(layer) in strays]
    found = Depths({}, [block.prefix for block in with_blocks[main]], [])
    for name, blocks in with_blocks.items():
        if blocks:
            _Tower(towers[name], blocks, embeddings, is_in_order).add_to(found)
    return found


def _blocks_of(layers: list[Layer]) -> Iterator[_Block]:
    stacks = stacks_in(layers)
    stacks = [stack for stack in stacks if not _HEAD.search(name_of(stack.path))] or stacks
    # Numbered lists of single layers are blocks only in a model that has no others.
    stacks = [stack for stack in stacks if not _is_bare(stack)] or stacks
    positions = {id(layer): position for position, layer in enumerate(layers)}
    starts = [
        next(iter(block.values())).segments[: len(stack.path) + 1]
        for stack in stacks
        for block in stack.blocks.values()
        if not all(layer.minor for layer in block.values())
    ]
    patterns = {NUMBER.sub("#", "".join(start)) for start in starts}
    by_prefix: dict[str, _Block] = {}
    for start in starts:
        # In a stage of one block, the block's conv1 and conv2 look like blocks themselves.
        end = next(end for end in range(len(start) + 1) if NUMBER.sub("#", "".join(start[:end])) in patterns)
        prefix, number = "".join(start[:end]), NUMBER.search("".join(start[: end - 1]))
        by_prefix[prefix] = _Block(prefix, [], number[0] if number else None)
    for layer in layers:
        if holder := next(filter(None, map(by_prefix.get, accumulate(layer.segments))), None):
            holder.layers.append(layer)
    blocks = [block for block in by_prefix.values() if block.layers]
    # A ConvNeXt lists the layers between its stages apart from them, like blocks of their own.
    blocks = [block for block in blocks if not _BETWEEN_STAGES.search(block.prefix)] or blocks
    if len(blocks) > 1 or any(_is_a_whole_block(block) for block in blocks):
        yield from sorted(blocks, key=lambda block: positions[id(block.layers[0])])


def _is_a_whole_block(block: _Block) -> bool:
    """As the only one of a small transformer is. A lone convolution with its norm is not."""
    return block.prefix.endswith(".0.") and sum(not layer.minor for layer in block.layers) > 2


def _is_bare(stack: Stack) -> bool:
    return all(block.keys() == {""} for block in stack.blocks.values())


def _layer_by_layer(layers: list[Layer], is_in_order: bool) -> Depths:
    """For a model without repeats. A norm goes with the layer before it, and the last layer is the head."""
    major = [layer for layer in layers if not layer.minor]
    is_numbered = len({NUMBER.sub("#", name_of(layer.segments)) for layer in major}) == 1
    if len(major) < 2 or not (is_in_order or is_numbered):
        return Depths({}, [], [])
    by_key, depth = {}, len(major)
    for layer in layers:
        if not layer.minor:
            depth -= 1
        by_key.update(dict.fromkeys(layer.keys, min(depth, len(major) - 1)))
    head = [key for key, own in by_key.items() if not own]
    return Depths(by_key, ["".join(layer.segments) for layer in major], head)


class _Tower:
    """Blocks that follow one another, and the layers around them."""

    def __init__(
        self, layers: list[Layer], blocks: list[_Block], embeddings: set[str], is_in_order: bool
    ) -> None:
        self._layers, self._embeddings, self._is_in_order = layers, embeddings, is_in_order
        self._bottom = len(blocks)
        self._in_blocks: dict[int, int] = {}
        self._stages: dict[str | None, list[int]] = defaultdict(list)
        for depth, block in zip(reversed(range(len(blocks))), blocks, strict=True):
            self._in_blocks.update(dict.fromkeys(map(id, block.layers), depth))
            self._stages[block.stage].append(depth)
        self._outside = [name_of(layer.segments) for layer in layers if id(layer) not in self._in_blocks]

    def add_to(self, found: Depths) -> None:
        latest = self._bottom
        for layer in self._layers:
            depth = self._in_blocks.get(id(layer))
            if depth is not None:
                latest = depth
            elif (depth := self._beside_a_stage(name_of(layer.segments))) is None:
                depth = self._around(layer, latest)
                if depth == 0:
                    found.head.extend(layer.keys)
            if depth is not None:
                found.by_key.update(dict.fromkeys(layer.keys, depth))

    def _beside_a_stage(self, name: str) -> int | None:
        """Such a layer opens its stage if the last stage has one too. Otherwise it closes it."""
        number = NUMBER.search(name)
        if not number or number[0] not in self._stages or not _BETWEEN_STAGES.search(name):
            return None
        depths, last = self._stages[number[0]], next(reversed(self._stages))
        if re.search(r"norm\.?$", name[: number.start()]):
            return depths[-1] if f"{name[: number.start()]}{last}" in self._outside else None
        word = next(_BETWEEN_STAGES.finditer(name))[0]
        in_last = f"{name[: number.start()]}{last}."
        if not any(f"{other}.".startswith(in_last) and word in other for other in self._outside):
            return depths[-1]
        return self._bottom if depths[0] == self._bottom - 1 else depths[0]

    def _around(self, layer: Layer, latest: int) -> int | None:
        """`latest` is the depth of the block that was listed before it."""
        name = name_of(layer.segments)
        if _SURELY_ABOVE.search(name):
            return 0
        if layer.main in self._embeddings:
            return self._bottom
        if self._is_in_order:
            return latest
        if _HEAD.search(name):
            return 0
        if _BELOW.search(name):
            return self._bottom
        if 0 < latest < self._bottom:
            return latest
        return 0 if _ABOVE.search(name) else None
