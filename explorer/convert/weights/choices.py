"""The kinds that the user has chosen for layers, in place of what the clues gave."""

from collections.abc import Iterator, Mapping

from explorer.convert.weights.decision import Decision
from explorer.convert.weights.kinds import LAYER_KINDS, kind_typed_as
from explorer.convert.weights.layers import Layer
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.training.selecting.kinds import Kinds, kinds_by_name
from explorer.training.selecting.selectors import Chooser, name_matcher

# These answer the open questions and overrule nothing.
_CATCH_ALL = ("*", "*.weight", "*weight")


def with_choices(
    decisions: Mapping[str, Decision], layers: Mapping[str, Layer], chosen: Mapping[str, str]
) -> dict[str, Decision]:
    """`chosen` maps globs to kinds. A later glob wins."""
    decided = dict(decisions)
    for glob, typed in chosen.items():
        kind = kind_typed_as(typed)
        if kind is None:
            raise Refused(
                tr(
                    '"{typed}" is not a kind of layer. The kinds are: {kinds}.',
                    typed=typed,
                    kinds=text.listed(LAYER_KINDS),
                )
            )
        names = _open_to(kind, decided) if glob in _CATCH_ALL else _matching(glob, kind, layers)
        decided |= dict.fromkeys(names, Decision(kind, "chosen", tr("you chose {kind}", kind=kind)))
    return decided


def _open_to(kind: str, decisions: Mapping[str, Decision]) -> list[str]:
    return [
        name
        for name, decision in decisions.items()
        if decision.certainty == "open" and kind in (*decision.choices, "as-is")
    ]


def _matching(glob: str, kind: str, layers: Mapping[str, Layer]) -> list[str]:
    fits = LAYER_KINDS[kind].fits
    # The exact name of a layer, or of one of its weights, means that layer alone.
    named = layers.get(glob) or layers.get(glob.rpartition(".")[0])
    if named and glob in (named.name, *named.keys.values()) and fits(named):
        return [named.name]
    chosen = _LayerChooser(layers).choose(glob)
    found = [layer for layer in layers.values() if layer in chosen]
    fitting = [layer.name for layer in found if fits(layer)]
    if not fitting:
        raise Refused(
            tr(
                '"{glob}" matches only {layers}, which cannot be {kind}.',
                glob=glob,
                layers=text.some([layer.name for layer in found]),
                kind=kind,
            )
        )
    return fitting


class _LayerChooser(Chooser[Layer]):
    def __init__(self, layers: Mapping[str, Layer]) -> None:
        self._layers = list(layers.values())

    def matching(self, glob: str) -> set[Layer]:
        matches = name_matcher(glob)
        return {layer for layer in self._layers if any(map(matches, (*layer.names, *layer.keys.values())))}

    def everything(self) -> set[Layer]:
        return set(self._layers)

    def kinds(self, wanted: frozenset[str]) -> Iterator[tuple[Layer, str, Kinds]]:
        weights = {
            layer.key(leaf): (layer, one) for layer in self._layers for leaf, one in layer.tensors.items()
        }
        kinds = kinds_by_name({key: tensor.shape for key, (_, tensor) in weights.items()})
        return ((layer, key, kinds[key]) for key, (layer, _) in weights.items())

    def no_match(self, word: str) -> str:
        return tr('"{glob}" matches no layer.', glob=word)
