"""Says what a fit leaves behind or fills in, and where that suggests a wrong model or a missed match."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from explorer.convert.fitting.fitted import Gap
from explorer.convert.fitting.folding import some_folded
from explorer.convert.fitting.same_names import COUNTER
from explorer.convert.fitting.side import Side
from explorer.convert.matching.results import Matching
from explorer.convert.weights.layers import RNN_CELL
from explorer.core.messages import tr
from explorer.core.remedies import Remedy


class Remarks(NamedTuple):
    notes: list[str]
    warnings: list[str]


def on_fit(source: Side, target: Side, matching: Matching, gaps: Mapping[str, Gap]) -> Remarks:
    lost = lost_keys(source, matching)
    notes = list(_on_gaps(target, gaps))
    # Paddle names each weight of an RNN twice, which is nothing to speak of.
    copies = [key for key in matching.dropped if key in source.model.ties and not RNN_CELL.search(key)]
    if copies := sorted(set(copies).difference(lost)):
        notes.append(tr("Left out, as they are tied to weights that stay: {keys}.", keys=some_folded(copies)))
    for match in matching.weights.values():
        if match.how == "tie" and match.target not in target.model.ties and not RNN_CELL.search(match.target):
            notes.append(
                tr(
                    "{target} is a copy of {source}, as if tied.",
                    target=match.target,
                    source=match.sources[0],
                )
            )
    return Remarks(notes, list(_on_losses(source, target, matching, lost, gaps)))


def lost_keys(source: Side, matching: Matching) -> list[str]:
    """The dropped weights whose values are nowhere in the output."""
    ties = source.model.ties
    taken = {ties.get(key, key) for match in matching.weights.values() for key in match.sources}
    return [key for key in matching.dropped if ties.get(key, key) not in taken and not key.endswith(COUNTER)]


def _on_gaps(target: Side, gaps: Mapping[str, Gap]) -> Iterator[str]:
    def keys_of(kind: Gap) -> str:
        return some_folded(key for key, gap in gaps.items() if gap == kind)

    if keys := keys_of("template"):
        yield tr("These have the values of {template}: {keys}.", template=target.name, keys=keys)
    if keys := keys_of("overlap"):
        yield tr(
            "These have the source's leading rows and columns, and any others from {template}: {keys}.",
            template=target.name,
            keys=keys,
        )


def _on_losses(
    source: Side, target: Side, matching: Matching, lost: list[str], gaps: Mapping[str, Gap]
) -> Iterator[str]:
    if not lost:
        return
    yield tr(
        "Dropped, as the model in {template} has no place for them ({count:,}): {keys}.",
        template=target.name,
        count=len(lost),
        keys=some_folded(lost),
    )
    used = {source.layer_of(key).name for match in matching.weights.values() for key in match.sources}
    if parts := [key for key in lost if (name := source.layer_of(key).name) and name in used]:
        yield tr(
            "Their layers are kept without {keys}, so the model may compute something else.",
            keys=some_folded(parts),
        )
    unfilled = [key for key, gap in gaps.items() if gap != "overlap" and not matching.weights[key].sources]
    shapes = {tuple(sorted(target.shape_of(key))) for key in unfilled}
    if alike := [key for key in lost if tuple(sorted(source.shape_of(key))) in shapes]:
        yield tr(
            "{keys} would fit where the target gets nothing from the source. If that is a missed match, make "
            "it with {pair}.",
            keys=some_folded(alike),
            pair=Remedy("pair", blank="SOURCE=TARGET"),
        )
    if doubt := wrong_model(source, target, lost):
        yield doubt


def wrong_model(source: Side, target: Side, lost: list[str]) -> str | None:
    tensors = source.weights.tensors
    if 2 * sum(tensors[key].numel for key in lost) <= sum(tensor.numel for tensor in tensors.values()):
        return None
    return tr(
        "That is most of {source}. Check that {template} is the model that you meant.",
        source=source.name,
        template=target.name,
    )
