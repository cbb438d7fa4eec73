"""A run in one picture: layers down, checkpoints across, and how far each layer moved."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from explorer.analysis.diff.modules import layer_of
from explorer.analysis.history.diagnosis import Diagnosis
from explorer.analysis.history.movement import MAX_MODULES, Movement, modules_of
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.analysis.model_map.cells import Cell, ModelMap, grid
from explorer.training.structure.layers import block_of, layers_of

# The whole model in a few rows, each layer, or the layers in which the run diverged.
Rows = Literal["blocks", "layers", "hit"]
Since = Literal["previous", "first"]
# Each row's label, and the positions of its parameters.
_Members = dict[str, list[int]]

_MAX_BLOCK_ROWS = 16
_MAX_COLUMNS = 100


class RunMap(NamedTuple):
    map: ModelMap
    figures: dict[Cell, float | None]
    # In a long run, a column stands for several checkpoints, and shows the largest figure among them.
    columns: list[list[SavedCheckpoint]]
    # Where the run diverged.
    onset: list[Cell]


def run_map(diagnosis: Diagnosis, moves: Sequence[Movement], rows: Rows, since: Since) -> RunMap:
    """`moves` goes with the diagnosis's line, which has two checkpoints or more."""
    names, divergence = moves[0].parameters.names, diagnosis.divergence
    hit = divergence.layers if divergence else []
    members = _blocks(names) if rows == "blocks" else _layers(names, hit if rows == "hit" else [])
    figures = [
        move.relative(move.change, before.size, members)
        if since == "previous"
        else move.relative(move.drift, move.parameters.first_size, members)
        for before, move in pairwise(moves)
    ]
    later, width = diagnosis.line[1:], math.ceil(len(figures) / _MAX_COLUMNS)
    spans = [slice(start, start + width) for start in range(0, len(later), width)]
    columns, labels = [later[span] for span in spans], list(members)
    drawn = grid(_without_shared_start(labels), [_column_label(column[-1]) for column in columns])
    largest = {
        cell: max(
            (own[labels[cell.row]] for own in figures[spans[cell.column]] if labels[cell.row] in own),
            default=None,
        )
        for cell in drawn.cells
    }
    struck = set() if rows == "hit" else set(hit)
    is_hit = [any(layer_of(names[at]) in struck for at in own) for own in members.values()]
    is_onset = [divergence is not None and divergence.saved in column for column in columns]
    onset = [cell for cell in drawn.cells if is_hit[cell.row] and is_onset[cell.column]]
    return RunMap(drawn, largest, columns, onset)


def _column_label(saved: SavedCheckpoint) -> str:
    return saved.path.stem if saved.step is None else f"{saved.step:,}"


def _layers(names: list[str], worst_first: list[str]) -> _Members:
    if not worst_first:
        return _in_order(modules_of(names))
    members: _Members = {layer: [] for layer in worst_first[:MAX_MODULES]}
    for at, name in enumerate(names):
        members.get(layer_of(name), []).append(at)
    return members


def _blocks(names: list[str]) -> _Members:
    """A row for each numbered block, and for each layer outside them. A small model shows its layers."""
    blocks: _Members = defaultdict(list)
    for at, name in enumerate(names):
        blocks[block_of(name) or layer_of(name)].append(at)
    finer = modules_of(names, _MAX_BLOCK_ROWS)
    is_too_varied = len({block.rpartition(".")[0] for block in blocks}) > _MAX_BLOCK_ROWS
    return _joined(_in_order(finer if is_too_varied or len(finer) > len(blocks) else blocks))


def _without_shared_start(labels: list[str]) -> list[str]:
    """Such as base_model.model.model, which would take the room of what tells the rows apart."""
    parts = [label.split(".") for label in labels]
    while parts and all(len(own) > 2 and own[0] == parts[0][0] for own in parts):
        parts = [own[1:] for own in parts]
    return list(map(".".join, parts))


def _in_order(members: _Members) -> _Members:
    """As on the model map. A safetensors file has lm_head first, and then blocks 1, 10, 11 and 2."""
    rows = {f"{name}.weight": name for name in members}
    ordered = (rows[key] for layer in layers_of(dict.fromkeys(rows, ())) for key in layer.keys)
    return {name: members[name] for name in ordered}


def _joined(members: _Members) -> _Members:
    """Where the rows are too many, neighbours share one."""
    siblings = [list(group) for _, group in groupby(members, lambda name: name.rpartition(".")[0])]
    spare = max(_MAX_BLOCK_ROWS - sum(len(group) == 1 for group in siblings), _MAX_BLOCK_ROWS // 2)
    width = math.ceil(sum(len(group) for group in siblings if len(group) > 1) / spare) or 1
    joined = {}
    for group in siblings:
        for start in range(0, len(group), width):
            own = group[start : start + width]
            label = own[0] if len(own) == 1 else f"{own[0]}–{own[-1].rpartition('.')[2]}"
            joined[label] = [at for name in own for at in members[name]]
    return joined
