"""Turns decided layers into moves: which source weights become which target weight, and how.

A move applies to a weight's optimizer buffers too, so they follow its transpose or split.
"""

from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

from explorer.convert.weights.evidence import Decision, Judge, has_conv1d_name
from explorer.convert.weights.hints import Hints
from explorer.convert.weights.layers import LAYERS, PARAMETRIZED, PROJECTIONS, RNN_CELL, RNN_FLAT, Module
from explorer.core.derived import Joined, Reshaped, Rows, Transposed
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Refused
from explorer.core.shapes import Shape
from explorer.core.tensor import StoredTensor, Tensor

_MATRICES = ("weight", "weight_v", "weight_orig", "weight_mask")
_PARAMETRIZED_KEYS = {leaf: spelled for spelled, leaf in PARAMETRIZED.items()}


class Move(NamedTuple):
    target: str
    sources: tuple[str, ...]
    make: Callable[..., Tensor]
    module: Module
    decision: Decision


def _same(tensor: Tensor) -> Tensor:
    return tensor


def _reshaping(shape: Shape) -> Callable[[Tensor], Tensor]:
    return lambda tensor: tensor if tensor.shape == shape else Reshaped(tensor, shape)


class Mover:
    def __init__(self, judge: Judge, decisions: dict[str, Decision]) -> None:
        self._judge, self._decisions = judge, decisions
        self.dropped: dict[str, str] = {}
        self.hints = Hints({}, {})

    def moves(self) -> list[Move]:
        """In the order of the target framework's own state_dict."""
        judge, found, done = self._judge, list[Move](), set[str]()
        for module in judge.source.modules.values():
            parent = judge.modules.get(module.parent)
            if judge.to_paddle:
                found += self._to_paddle(module)
            elif (
                module.own_name in PROJECTIONS and parent and self._decisions[parent.name].kind == "attention"
            ):
                found += () if parent.name in done else self._fuse(parent)
                done.add(parent.name)
            else:
                found += self._to_torch(module)
        return [move._replace(target=self._decoder_name(move)) for move in found]

    def _decoder_name(self, move: Move) -> str:
        """A TransformerDecoderLayer's second attention has another name in each framework."""
        judge = self._judge
        old, new = ("multihead_attn", "cross_attn") if judge.to_paddle else ("cross_attn", "multihead_attn")
        before, found, after = f".{move.target}".rpartition(f".{old}.")
        layer = Module(before[1:])
        if not found or judge.template_has(layer.key(f"{old}.out_proj")):
            return move.target
        fused = layer.key(old) in self._decisions and self._decisions[layer.key(old)].kind == "attention"
        return layer.key(f"{new}.{after}") if fused and judge.has_layer(layer.key("linear1")) else move.target

    def _to_paddle(self, module: Module) -> Iterator[Move]:
        decision = self._decisions[module.name]
        layer = LAYERS[decision.kind]
        self._note_for_the_way_back(module, decision)
        if decision.kind == "attention":
            yield from self._split(module, decision)
            return
        leaves = sorted(module.tensors, key=lambda leaf: leaf == "weight_g")
        for leaf in leaves:
            tensor, key = module.tensors[leaf], module.keys[leaf]
            make: Callable[[Tensor], Tensor] = _same
            if leaf in layer.drop:
                self.dropped[key] = f"Paddle's {layer.title} does not keep it"
                continue
            if layer.transpose and leaf in _MATRICES and len(tensor.shape) == 2:
                make = Transposed
            elif (leaf == "weight_g" and tensor.shape) or (
                decision.kind == "layernorm" and leaf in ("weight", "bias")
            ):
                make = _reshaping((tensor.numel,))
                if len(tensor.shape) > 1:
                    self.hints.shapes[key] = tensor.shape
            elif decision.kind == "bilinear" and leaf == "bias":
                make = _reshaping((1, tensor.numel))
            yield Move(module.key(layer.rename.get(leaf, leaf)), (key,), make, module, decision)
        if decision.kind == "rnn":
            for leaf, cell in _cell_keys(module).items():
                yield Move(module.key(cell), (module.keys[leaf],), _same, module, decision)

    def _note_for_the_way_back(self, module: Module, decision: Decision) -> None:
        """Record what the Paddle file alone would leave open, or would suggest wrongly."""
        special = has_conv1d_name(module) or "weight_g" in module.tensors or module.former_name is not None
        if (module.rank == 2 and (special or decision.kind == "as-is" or decision.certainty == "chosen")) or (
            decision.kind == "layernorm" and module.rank != 1
        ):
            self.hints.kinds[module.name] = decision.kind
        if module.own_name == "q_proj" and self._judge.has_layer(Module(module.parent).key("out_proj")):
            self.hints.kinds[module.parent] = "as-is"

    def _split(self, module: Module, decision: Decision) -> Iterator[Move]:
        for part, name in enumerate(PROJECTIONS):
            if "in_proj_weight" in module.keys:
                source = module.keys["in_proj_weight"]
                yield Move(
                    module.key(f"{name}.weight"), (source,), _third(part, Transposed), module, decision
                )
            else:
                yield Move(
                    module.key(f"{name}.weight"),
                    (module.keys[f"{name}_weight"],),
                    Transposed,
                    module,
                    decision,
                )
            if "in_proj_bias" in module.keys:
                yield Move(
                    module.key(f"{name}.bias"),
                    (module.keys["in_proj_bias"],),
                    _third(part, _same),
                    module,
                    decision,
                )
        for leaf, key in module.keys.items():
            if not leaf.startswith("in_proj_") and not leaf.endswith("_proj_weight"):
                yield Move(key, (key,), _same, module, decision)

    def _fuse(self, module: Module) -> Iterator[Move]:
        decision = self._decisions[module.name]
        parts = [self._judge.modules[module.key(name)] for name in PROJECTIONS]
        if len({part.shape for part in parts}) == 1:
            sources = tuple(part.keys["weight"] for part in parts)
            yield Move(
                module.key("in_proj_weight"),
                sources,
                lambda *pieces: Joined(list(map(Transposed, pieces))),
                module,
                decision,
            )
        else:
            for name, part in zip(PROJECTIONS, parts, strict=True):
                yield Move(module.key(f"{name}_weight"), (part.keys["weight"],), Transposed, module, decision)
        if sources := tuple(part.keys["bias"] for part in parts if "bias" in part.keys):
            if len(sources) < len(parts):
                raise Refused(f"torch joins the three biases of {module.name}. Keep all of them, or none.")
            yield Move(module.key("in_proj_bias"), sources, lambda *pieces: Joined(pieces), module, decision)

    def _to_torch(self, module: Module) -> Iterator[Move]:
        decision = self._decisions[module.name]
        layer = LAYERS[decision.kind]
        torch_names = {paddle: torch for torch, paddle in layer.rename.items()}
        # Paddle lets the cell's copy win when it loads, so that is the one taken.
        cells = (
            {leaf: cell for leaf, cell in _cell_keys(module).items() if cell in module.keys}
            if decision.kind == "rnn"
            else {}
        )
        for leaf in sorted(
            module.tensors, key=lambda leaf: leaf == "weight_v" and "weight_g" in module.tensors
        ):
            tensor, target = module.tensors[leaf], self._torch_key(module, torch_names.get(leaf, leaf))
            make: Callable[[Tensor], Tensor] = _same
            if cells and RNN_CELL.fullmatch(leaf):
                continue
            if leaf in cells:
                self.dropped[module.keys[leaf]] = f"the same weight as {module.keys[cells[leaf]]}"
            if layer.transpose and leaf in _MATRICES and len(tensor.shape) == 2:
                make = Transposed
            elif leaf == "weight_g" and module.shape and tensor.shape:
                make = _reshaping(
                    self._torch_shape(module, leaf, target) or _magnitude_shape(module, decision)
                )
            elif decision.kind == "layernorm" and leaf in ("weight", "bias"):
                make = _reshaping(self._torch_shape(module, leaf, target) or tensor.shape)
            elif decision.kind == "bilinear" and leaf == "bias":
                make = _reshaping((tensor.numel,))
            yield Move(target, (module.keys[cells.get(leaf, leaf)],), make, module, decision)
        if decision.kind == "batchnorm":
            added = decision._replace(reason="torch counts batches and Paddle does not, so it starts at 0")
            yield Move(
                module.key("num_batches_tracked"),
                (),
                lambda: StoredTensor.holding(0, DTYPES["int64"], ()),
                module,
                added,
            )

    def _torch_key(self, module: Module, leaf: str) -> str:
        if leaf in _PARAMETRIZED_KEYS:
            twin, newer = self._judge.twin(module), module.key(_PARAMETRIZED_KEYS["weight_g"])
            in_template = twin is not None and "parametrizations" in twin.keys.get(leaf, "")
            if in_template or (twin is None and newer in self._judge.hints.shapes):
                return module.key(_PARAMETRIZED_KEYS[leaf])
        return module.key(leaf)

    def _torch_shape(self, module: Module, leaf: str, target: str) -> Shape | None:
        twin = self._judge.twin(module)
        shape = (
            twin.tensors[leaf].shape
            if twin and leaf in twin.tensors
            else self._judge.hints.shapes.get(target)
        )
        return shape if shape and min(shape) >= 0 and prod(shape) == module.tensors[leaf].numel else None


def _third(part: int, then: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda tensor: then(Rows(tensor, part, 3))


def _cell_keys(module: Module) -> dict[str, str]:
    """weight_ih_l0_reverse is also 0.cell_bw.weight_ih."""
    both_ways = "weight_ih_l0_reverse" in module.tensors
    found = {leaf: RNN_FLAT.fullmatch(leaf) for leaf in module.tensors}
    return {
        leaf: f"{match[2]}.cell{('_bw' if match[3] else '_fw') * both_ways}.{match[1]}"
        for leaf, match in found.items()
        if match
    }


def _magnitude_shape(module: Module, decision: Decision) -> Shape:
    """torch keeps weight_norm's magnitudes with the rank of the weight; Paddle keeps them flat."""
    assert module.shape is not None
    shape = module.shape[::-1] if LAYERS[decision.kind].transpose else module.shape
    length = module.tensors["weight_g"].numel
    if length not in shape:
        return module.tensors["weight_g"].shape
    axis = 1 if decision.kind == "linear-dim0" else shape.index(length)
    return tuple(length if at == axis else 1 for at in range(len(shape)))
