"""Lays a model out as a map: repeated blocks across, their roles down, and the rest in a strip."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, takewhile

from explorer.analysis.model_map.cells import Cell, ModelMap, Panel, Stage, round_number_above
from explorer.training.structure.layers import Layer, layers_of, name_of
from explorer.training.structure.stacks import NUMBER, Stack, stacks_in

# Past these, cells take in several layers each. So a map costs the same to draw for any model.
_MAX_PANELS = 8
_MAX_STAGES = 24
_MAX_ROWS = 32
_MAX_COLUMNS = 128
_MAX_STRIP = 48
_EXPERT = re.compile(r"(?:(?<=expert[._])|(?<=experts[._]))\d+")


def lay_out(shapes: Mapping[str, Sequence[int]]) -> ModelMap:
    """`shapes` has the shape of each tensor, by its name and in the file's order."""
    layers = layers_of(shapes)
    groups = [group for group in _alike(stacks_in(layers)) if sum(len(one.blocks) for one in group) > 1]
    inside = {
        layer.main
        for group in groups
        for one in group
        for block in one.blocks.values()
        for layer in block.values()
    }
    panels = [_panel(group, len(groups) > 1) for group in groups]
    return ModelMap(panels, _strip([layer for layer in layers if layer.main not in inside]))


def _roles(stack: Stack) -> set[str]:
    """The layers of a bare stack, such as linear_12, go by its name."""
    roles = set[str]().union(*stack.blocks.values())
    return {_EXPERT.sub("*", role) or _stem(stack) for role in roles}


def _stem(stack: Stack) -> str:
    """ "layers" for layers.0, and "layer" for layer1."""
    own = re.sub(r"_?\d[\d_]*[a-z]?$", "", next(iter(stack.blocks)))
    return own or name_of(stack.path[-1:]) or "#"


def _alike(stacks: list[Stack]) -> list[list[Stack]]:
    """Stacks that have most of their roles in common share their rows."""
    groups: list[tuple[set[str], list[Stack]]] = []
    for stack in stacks:
        own = _roles(stack)
        for roles, group in groups:
            if 2 * len(own & roles) >= max(len(own), len(roles)):
                roles |= own
                group.append(stack)
                break
        else:
            if len(groups) < _MAX_STRIP:
                groups.append((own, [stack]))
    fitting = [(roles, group) for roles, group in groups if len(group) <= _MAX_STAGES]
    largest = sorted(fitting, key=lambda one: -len(one[0]) * sum(len(stack.blocks) for stack in one[1]))
    kept = {id(group) for _, group in largest[:_MAX_PANELS]}
    return [group for _, group in fitting if id(group) in kept]


def _titles(stacks: list[Stack]) -> list[str]:
    """Without what all their names start with, nor what they all end with."""
    paths = [_path_of(stack) for stack in stacks]
    start = _in_common(path[:-1] for path in paths)
    if len(paths) == 1:
        return [".".join(paths[0][-2:])]
    end = _in_common(path[:start:-1] for path in paths)
    if start and paths[0][start].isdecimal():
        start -= 1
    return [re.sub(r"_blocks?\b", "", ".".join(path[start : len(path) - end])) for path in paths]


def _path_of(stack: Stack) -> list[str]:
    own = [] if next(iter(stack.blocks)).isdecimal() else [_stem(stack)]
    return [*(segment[:-1] for segment in stack.path), *own] or [""]


def _in_common(paths: Iterable[list[str]]) -> int:
    """How many segments they all start with."""
    return len(list(takewhile(lambda segments: len(set(segments)) == 1, zip(*paths, strict=False))))


def _panel(stacks: list[Stack], is_one_of_several: bool) -> Panel:
    blocks = [block for stack in stacks for block in stack.blocks.values()]
    row_of = _coarsened(_in_order(blocks), _MAX_ROWS)
    rows = {name: number for number, name in enumerate(dict.fromkeys(row_of.values()))}
    per_column = round_number_above(len(blocks) / _MAX_COLUMNS)
    stages, cells, columns = [], [], count()
    for stack, title in zip(stacks, _titles(stacks), strict=True):
        runs = _runs(list(stack.blocks), per_column)
        labels = [run[0].removeprefix(_stem(stack)).lstrip("_") or run[0] for run in runs]
        stages.append(Stage(title, labels, len(stack.blocks)))
        for run, column in zip(runs, columns, strict=False):
            by_row = defaultdict(list)
            for role, layer in (pair for name in run for pair in stack.blocks[name].items()):
                by_row[row_of[role]].append(layer)
            for row, layers in by_row.items():
                name = f"{''.join(stack.path)}{_span(run)}.{row}".rstrip(".")
                part = title if is_one_of_several or len(stacks) > 1 else row.partition(".")[0] or title
                cells.append(_cell(name, rows[row], column, layers, part))
    return Panel(_shortened([row or _stem(stacks[0]) for row in rows]), stages, cells)


def _runs(names: list[str], length: int) -> list[list[str]]:
    return [names[at : at + length] for at in range(0, len(names), length)]


def _span(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]}–{names[-1]}"


def _in_order(blocks: Iterable[Iterable[str]]) -> list[str]:
    """Every role. One that only some blocks have comes after the role that it follows in them."""
    following: dict[str | None, str | None] = {None: None}
    for block in blocks:
        earlier = None
        for role in block:
            if role not in following:
                following[role], following[earlier] = following[earlier], role
            earlier = role
    roles, at = [], following[None]
    while at is not None:
        roles.append(at)
        at = following[at]
    return roles


def _coarsened(names: list[str], limit: int) -> dict[str, str]:
    """For each name, one of at most `limit` that stands for it. Experts go first, then numbers, then ends."""
    coarse = {name: _EXPERT.sub("*", name) for name in names}
    if len(set(coarse.values())) > limit:
        coarse = {name: NUMBER.sub("*", name) for name in names}
    while len(distinct := dict.fromkeys(coarse.values())) > limit:
        deepest = max(name.count(".") for name in distinct)
        if deepest:
            parents = {name: name.rpartition(".")[0] for name in distinct if name.count(".") == deepest}
        else:
            runs = _runs(list(distinct), math.ceil(len(distinct) / limit))
            parents = {name: _span(run) for run in runs for name in run}
        coarse = {name: parents.get(one, one) for name, one in coarse.items()}
    return coarse


def _shortened(names: list[str]) -> list[str]:
    """The shortest end of each name that tells it from the others, and is more than numbers."""

    def ends(name: str) -> list[str]:
        parts = name.split(".")
        return [".".join(parts[at:]) for at in reversed(range(len(parts)))]

    def tells(end: str, name: str) -> bool:
        return counts[end] == 1 and end[:1].isalpha() and ("expert" in end or "expert" not in name)

    counts = Counter(end for name in names for end in ends(name))
    return [next((end for end in ends(name) if tells(end, name)), name) for name in names]


def _strip(layers: list[Layer]) -> dict[Cell, str]:
    names = [name_of(layer.segments) for layer in layers]
    coarse = _coarsened(names, _MAX_STRIP)
    by_name = defaultdict(list)
    for name, layer in zip(names, layers, strict=True):
        by_name[coarse[name]].append(layer)
    labelled = zip(by_name.items(), _shortened(list(by_name)), strict=True)
    return {_cell(name, 0, column, own, label): label for column, ((name, own), label) in enumerate(labelled)}


def _cell(name: str, row: int, column: int, layers: list[Layer], part: str) -> Cell:
    major = [layer for layer in layers if not layer.minor]
    return Cell(
        name_of(layers[0].segments) if len(layers) == 1 else name,
        row,
        column,
        tuple(key for layer in layers for key in layer.keys),
        tuple(layer.main for layer in major or layers),
        not major,
        part,
    )
