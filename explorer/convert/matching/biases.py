"""Biases that a module holds apart from their layer, such as in_proj_bias beside q_proj_weight, or q_bias."""

from collections import defaultdict

from explorer.convert.matching.pairing import Pairing
from explorer.convert.matching.results import LayerMatch, Match
from explorer.convert.matching.roles import FUSED, Role
from explorer.convert.matching.side import Path
from explorer.convert.matching.units import Form, Unit
from explorer.convert.matching.weights import parts_of
from explorer.core.messages import tr

_QKV = FUSED[Role.QKV]
_BESIDE = tr("it is the bias of the layers beside it")


def with_loose_biases(pairing: Pairing, layers: dict[Unit, LayerMatch]) -> dict[Unit, LayerMatch]:
    """`layers` has every layer of the target."""
    waiting = pairing.waiting()
    loose = [[unit for unit in units if unit.form is Form.BIAS] for units in waiting]
    if not any(loose):
        return layers
    finder = _Finder(pairing, layers, loose[0])
    completed = dict(layers)
    for target, layer in layers.items():
        key = target.key_of("bias")
        if key is None or layer.certainty == "open" or target in pairing.alone:
            continue
        if any(match.target == key and match.sources for match in layer.weights):
            continue
        if target.form is not Form.BIAS:
            if found := finder.loose_bias(target, key):
                weights = tuple(found if match.target == key else match for match in layer.weights)
                completed[target] = layer._replace(weights=weights)
        elif found := finder.bias_of_siblings(target, key):
            names = tuple(pairing.source.by_key[old].name for old in found.sources)
            completed[target] = LayerMatch(target.name, names, found.how, "inferred", _BESIDE, (found,))
    return completed


def _role(unit: Unit) -> Role:
    return Role.QKV if unit.path[-1:] == ("in_proj_bias",) else unit.role


class _Finder:
    def __init__(self, pairing: Pairing, layers: dict[Unit, LayerMatch], loose: list[Unit]) -> None:
        by_name = {unit.name: unit for unit in pairing.source.layers}
        # The one source of each target that has one.
        self._sources = {
            unit: by_name[layer.sources[0]] for unit, layer in layers.items() if len(layer.sources) == 1
        }
        self._pieces = {
            unit: {by_name[name].role: by_name[name] for name in layer.sources}
            for unit, layer in layers.items()
            if layer.how == "fuse"
        }
        self._layers = layers
        self._loose = {(unit.path[:-1], _role(unit)): unit for unit in loose}
        self._by_size: dict[int, list[Unit]] = defaultdict(list)
        for unit in loose:
            self._by_size[unit.outputs].append(unit)
        self._siblings: dict[tuple[Path, Role], Unit] = {
            (unit.path[:-1], unit.role): unit for unit in layers if unit.role and not unit.is_small
        }

    def loose_bias(self, target: Unit, key: str) -> Match | None:
        if (source := self._sources.get(target)) is None:
            return None
        if target.role is Role.LM_HEAD and len(found := self._by_size[target.outputs]) == 1:
            return Match(key, (found[0].key,), "copy")
        role = target.role if self._layers[target].how == "split" else source.role
        if role not in _QKV:
            return None
        if own := self._loose.get((source.path[:-1], role)):
            return Match(key, (own.key,), "copy", own.outputs == target.outputs)
        fused, pieces = self._loose.get((source.path[:-1], Role.QKV)), self._projections(target)
        if fused is None or not pieces:
            return None
        parts = parts_of(fused, pieces)
        return Match(
            key, (fused.key,), "split", sum(parts.sizes) == fused.outputs, False, parts, _QKV.index(role)
        )

    def _projections(self, unit: Unit) -> list[Unit]:
        found = [sibling for role in _QKV if (sibling := self._siblings.get((unit.path[:-1], role)))]
        return found if len(found) == len(_QKV) else []

    def bias_of_siblings(self, target: Unit, key: str) -> Match | None:
        role = _role(target)
        pieces = [
            source
            for part in FUSED.get(role, (role or Role.LM_HEAD,))
            if (source := self._source_for(target.path[:-1], part))
        ]
        keys = tuple(old for piece in pieces if (old := piece.key_of("bias")))
        if len(keys) != len(FUSED.get(role, (role,))) or sum(one.outputs for one in pieces) != target.outputs:
            return None
        if len(keys) == 1:
            return Match(key, keys, "copy")
        return Match(key, keys, "fuse", parts=parts_of(target, pieces))

    def _source_for(self, module: Path, role: Role) -> Unit | None:
        """The source's layer for the projection of this role, which the target may have fused."""
        if sibling := self._siblings.get((module, role)):
            return self._sources.get(sibling)
        fused = self._siblings.get((module, Role.QKV))
        return self._pieces.get(fused, {}).get(role) if fused else None
