"""The one thing to say first about a comparison."""

from collections.abc import Sequence
from typing import NamedTuple

from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.headline.naming import (
    FEW,
    names_for,
    role_of,
    spelled,
    widest_modules,
)
from explorer.analysis.diff.headline.strays import moved_in_kept_blocks, only_shrunk
from explorer.analysis.diff.headline.weights import Weights
from explorer.analysis.diff.modules import layer_of, modules_around, top_modules
from explorer.core.messages import tr, tr_count
from explorer.core.text import in_runs


class Title(NamedTuple):
    text: str
    # Whether it tells of something that is likely a fault.
    warns: bool = False
    # Whether it names what changed, or what did not, for the whole model.
    is_complete: bool = False
    # The tensors that moved though they should not have, if it tells of such.
    strays: Sequence[str] = ()


def title_of(comparison: Comparison, weights: Weights) -> Title:
    pairs = comparison.pairs
    if not comparison.differs:
        text = tr_count(
            "No differences in {count:,} tensor", "No differences in {count:,} tensors", len(pairs)
        )
        if comparison.unread:
            text = tr_count(
                "The {count:,} tensor compared is equal",
                "The {count:,} tensors compared are equal",
                len(pairs),
            )
        return Title(text, is_complete=True)
    if pairs and not any((pair.a and pair.b) or pair.renamed for pair in pairs):
        return Title(tr("A and B have no tensor in common"), is_complete=True)
    if not weights.parameters:
        return _of_loose_tensors(comparison)
    title = _frozen_but_moved(weights) or _spoiled(weights) or _only_decayed(weights)
    title = title or _of_statistics(weights) or _of_changes(weights)
    return title._replace(text=_within_bounds(title.text, comparison, weights))


def _within_bounds(title: str, comparison: Comparison, weights: Weights) -> str:
    """What it says of weights that did not change holds only for those that it has seen."""
    same = {pair.name for pair in weights.pairs.values() if pair.status == "same"}
    if any(pair.status != "same" and pair.name in same for own in weights.averages.values() for pair in own):
        # TRANSLATORS: a comparison's headline, which does not hold for the moving average of the weights.
        title = tr("{headline} (raw weights)", headline=title)
    if same and not comparison.is_wholly_read:
        # TRANSLATORS: a comparison's headline, where some of the files could not be read.
        title = tr("{headline}, as far as was read", headline=title)
    return title


def _of_loose_tensors(comparison: Comparison) -> Title:
    total = len(comparison.pairs)
    if count := sum(pair.status != "same" for pair in comparison.pairs):
        return Title(
            tr_count(
                "{count:,} of {total:,} tensors differs",
                "{count:,} of {total:,} tensors differ",
                count,
                total=total,
            )
        )
    return Title(tr_count("{count:,} setting differs", "{count:,} settings differ", len(comparison.values)))


def _frozen_but_moved(weights: Weights) -> Title | None:
    moved = [name for name in weights.differing if weights.parameters[name].moved_while_frozen]
    if not moved:
        return None
    names = weights.names_of(lambda pair: pair.moved_while_frozen)
    text = tr_count(
        "{names} is frozen, but it moved",
        "{names} are frozen, but they moved",
        len(names),
        names=spelled(names),
    )
    return Title(text, warns=True, strays=moved)


def _only_decayed(weights: Weights) -> Title | None:
    """To zero a layer's gradient does not freeze it while its group has weight decay."""
    shrunk = only_shrunk(weights)
    trained = [name for name in weights.differing if name not in shrunk]
    if not shrunk or not trained:
        return None
    names = spelled(names_for(shrunk, trained))
    text = tr("{names} only shrank, as by weight decay with no gradient", names=names)
    return Title(text, warns=True, strays=list(shrunk))


def _spoiled(weights: Weights) -> Title | None:
    count = sum(pair.is_spoiled for pair in weights.parameters.values())
    if not count:
        return None
    if count == len(weights.parameters) > 1:
        return Title(tr("NaN or Inf appeared in every weight"), warns=True, is_complete=True)
    names = weights.names_of(lambda pair: pair.is_spoiled)
    if len(names) <= FEW:
        return Title(tr("NaN or Inf appeared in {names}", names=spelled(names)), warns=True)
    total = len(weights.parameters)
    text = tr("NaN or Inf appeared in {count:,} of {total:,} weights", count=count, total=total)
    return Title(text, warns=True)


def _of_statistics(weights: Weights) -> Title | None:
    """Freezing a module's weights does not stop its BatchNorm from learning, which few people expect."""
    trained = modules_around(weights.differing)
    stray = [name for name in weights.moved_statistics if layer_of(name) not in trained]
    if not stray or not weights.kept:
        return None
    if not weights.differing:
        return Title(
            tr("The weights are the same, but BatchNorm statistics moved"), warns=True, is_complete=True
        )
    around, holding = modules_around(stray), widest_modules(weights.kept, weights.differing)
    kept = {name: module for name, module in zip(weights.kept, holding, strict=True) if module in around}
    if not kept:
        return None
    names = in_runs(kept.values())
    if all(weights.parameters[name].frozen for name in kept):
        text = tr_count(
            "{names} is frozen, but its BatchNorm statistics moved",
            "{names} are frozen, but their BatchNorm statistics moved",
            len(names),
            names=spelled(names),
        )
    else:
        text = tr_count(
            "{names} kept its weights, but its BatchNorm statistics moved",
            "{names} kept their weights, but their BatchNorm statistics moved",
            len(names),
            names=spelled(names),
        )
    return Title(text, warns=True, strays=stray)


def _of_changes(weights: Weights) -> Title:
    if not weights.differing:
        if weights.differing_buffers:
            return Title(tr("The weights are the same, but buffers differ"), is_complete=True)
        return Title(tr("The weights are the same"), is_complete=True)
    if not weights.kept:
        return _of_all(weights)
    names = names_for(weights.differing, weights.kept)
    if len(names) <= FEW:
        return _only(names, weights)
    # A module is spared only if its buffers are, too.
    spared = names_for(weights.kept, [*weights.differing, *weights.differing_buffers])
    if len(spared) <= FEW:
        return Title(tr("Every weight changed except {names}", names=spelled(spared)), is_complete=True)
    if title := _kept_but_for_strays(weights):
        return title
    if names := _loose_names(weights):
        return _only(names, weights)._replace(is_complete=False)
    count, total = len(weights.differing), len(weights.parameters)
    return Title(tr("{count:,} of {total:,} weights changed", count=count, total=total))


def _kept_but_for_strays(weights: Weights) -> Title | None:
    """The optimizer's state does not show which of several equal blocks are frozen. The weights do."""
    if not (strays := moved_in_kept_blocks(weights)):
        return None
    kept = names_for([*weights.kept, *strays], [name for name in weights.differing if name not in strays])
    moved = names_for(strays, [name for name in weights.parameters if name not in strays])
    if max(len(kept), len(moved)) > FEW:
        return None
    text = tr("{kept} stayed the same, except for {names}", kept=spelled(kept), names=spelled(moved))
    return Title(text, warns=True, is_complete=True, strays=list(strays))


def _of_all(weights: Weights) -> Title:
    pairs = weights.parameters.values()
    if all(pair.renamed for pair in pairs):
        return Title(tr("The weights are the same, under other names"), is_complete=True)
    if len(pairs) == 1:
        return Title(tr("{name} changed", name=weights.differing[0]), is_complete=True)
    if not all(pair.a and pair.b for pair in pairs):
        return Title(tr("No weight is the same"), is_complete=True)
    return Title(tr("Every weight changed"), is_complete=True)


def _loose_names(weights: Weights) -> list[str]:
    """A few roles or modules that hold every change, though not all that they hold changed."""
    every = list(weights.parameters)
    for groups in ([role_of(name) for name in every], top_modules(every)):
        touched = dict.fromkeys(
            group
            for group, pair in zip(groups, weights.parameters.values(), strict=True)
            if pair.status != "same"
        )
        if len(touched) <= FEW and len(touched) < len(set(groups)):
            return list(touched)
    return []


def _only(names: list[str], weights: Weights) -> Title:
    layers = modules_around(weights.differing)
    if any(layer_of(name) not in layers for name in weights.differing_buffers):
        return Title(tr("Of the weights, only {names} changed", names=spelled(names)), is_complete=True)
    return Title(tr("Only {names} changed", names=spelled(names)), is_complete=True)
