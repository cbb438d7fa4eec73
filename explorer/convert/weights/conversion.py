"""Converts a model's weights between torch's layout and Paddle's."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from explorer.convert.weights.evidence import Judge, may_be_bilinear
from explorer.convert.weights.hints import Hints
from explorer.convert.weights.model import Side
from explorer.convert.weights.moves import Move, Mover
from explorer.core import text
from explorer.core.derived import Packed
from explorer.core.errors import Refused
from explorer.core.tensor import Tensor
from explorer.training.weights.state_dict import StateDict


@dataclass
class Conversion:
    source: StateDict
    moves: list[Move]
    tensors: dict[str, Tensor]
    # Source keys that have no counterpart, and why.
    dropped: dict[str, str]
    hints: Hints
    notes: list[str]


def convert(
    source: Side,
    to_paddle: bool,
    template: Side | None,
    hints: Hints,
    chosen: Mapping[str, str],
    stand_ins: Mapping[str, Tensor] = {},
) -> Conversion:
    """`chosen` maps globs to kinds of layer. `stand_ins` replace the weights of their keys."""
    judge = Judge(source, to_paddle, template, hints)
    decisions = judge.decide_all(chosen)
    mover = Mover(judge, decisions)
    moves = mover.moves()
    if template and template.layer_keys:
        spelled = {layer_key: key for key, layer_key in template.layer_keys.items()}
        moves = [move._replace(target=spelled.get(move.target, move.target)) for move in moves]
    if repeated := [key for key, count in Counter(move.target for move in moves).items() if count > 1]:
        raise Refused(f"Two weights would both be called {text.some(repeated)}. Drop or rename one of them.")
    weights = {**source.model.tensors, **stand_ins}
    # Paddle stores tied weights twice, under one internal name.
    first: dict[object, Tensor] = {}
    for key, internal in source.model.paddle_names.items():
        if first.setdefault((internal, weights[key].shape), weights[key]) is not weights[key]:
            weights[key] = _Tied(weights[key], first[internal, weights[key].shape])
    # Each target is an object of its own, with none of the source framework's traits.
    tensors: dict[str, Tensor] = {
        move.target: Packed(move.make(*(weights[key] for key in move.sources))) for move in moves
    }

    notes = []
    assumed = [
        name
        for name, module in source.modules.items()
        if may_be_bilinear(module) and decisions[name][:2] == ("as-is", "inferred")
    ]
    if assumed:
        notes.append(
            f"Three-dimensional weights were taken as convolutions ({text.some(assumed, 2)}). A Bilinear "
            "looks the same, and Paddle would report its bias as misshapen: mark one with --layer "
            "NAME=bilinear."
        )
    if by_name := [name for name, decision in decisions.items() if decision.basis == "name"]:
        notes.append(
            f"{text.counted(len(by_name), 'layer was', 'layers were')} known only by name "
            f"({text.some(by_name, 3)}). --dry-run lists them, and --like checks them."
        )
    if source.layer_keys:
        notes.append(
            "The file has only Paddle's internal names, so the layers are called as in linear_0.weight. For "
            "the model's own names, give a .pdparams of it as --like."
        )
    if any(decision.kind == "batchnorm" for decision in decisions.values()):
        notes.append("If you train on: Paddle's BatchNorm momentum of 0.9 means torch's 0.1.")
    if to_paddle and any(
        decisions[name].kind == "linear" and "weight_g" in m.tensors for name, m in source.modules.items()
    ):
        notes.append("In Paddle, apply weight_norm to a Linear with dim=1.")
    return Conversion(source.model, moves, tensors, mover.dropped, mover.hints, notes)


class _Tied(Packed):
    __slots__ = ("_other",)

    def __init__(self, tensor: Tensor, other: Tensor) -> None:
        super().__init__(tensor)
        self._other = other

    @property
    def identity(self) -> Hashable:
        return self._other.identity
