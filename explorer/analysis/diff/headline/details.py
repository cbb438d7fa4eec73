"""What a comparison's title leaves out, in a short sentence each."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from explorer.analysis.diff.comparison import Comparison, Status, TensorPair, ValueChange
from explorer.analysis.diff.headline.largest import size_of_change
from explorer.analysis.diff.headline.naming import FEW, names_for, spelled
from explorer.analysis.diff.headline.weights import Weights
from explorer.analysis.diff.labels import change_text, old_to_new
from explorer.analysis.diff.modules import top_modules
from explorer.core import text
from explorer.core.compare import ABSENT
from explorer.core.messages import tr, tr_count
from explorer.core.tree import join

_MAX_VALUE_LENGTH = 60
# A module is "unchanged except for" what makes up no more than this share of its weights.
_SMALL_PART = 1 / 3


def of_largest_weight(weights: Weights, strays: Collection[str]) -> Iterator[str]:
    """Where the headline's figure is that of `strays`, and not of the model."""
    if not strays:
        return
    others = ((name, weights.parameters[name].distance) for name in weights.differing if name not in strays)
    if distances := {name: distance for name, distance in others if distance}:
        name = max(distances, key=lambda name: size_of_change(weights.parameters[name]))
        # TRANSLATORS: the second field is a relative change, such as 0.15.
        yield tr(
            "Among the other weights, most in {name} ({change})",
            name=name,
            change=change_text(distances[name]),
        )


def of_structure(weights: Weights, arrow: str) -> Iterator[str]:
    if reshaped := weights.names_of(_is_reshaped):
        first = next(filter(_is_reshaped, weights.parameters.values()))
        # TRANSLATORS: as in "Reshaped: head (1000 → 10)".
        yield tr("Reshaped: {names} ({shapes})", names=spelled(reshaped), shapes=_shapes(first, arrow))
    if names := weights.names_of(lambda pair: pair.equal_transposed):
        yield tr("Transposed: {names}", names=spelled(names))
    if names := weights.names_of(lambda pair: pair.renamed and pair.a):
        new = weights.names_of(lambda pair: pair.renamed and pair.b)
        yield tr("Renamed: {old} {arrow} {new}", old=spelled(names), arrow=arrow, new=spelled(new))
    if names := weights.names_of(lambda pair: not pair.b and not pair.renamed):
        yield tr("Only in A: {names}", names=spelled(names))
    if names := weights.names_of(lambda pair: not pair.a and not pair.renamed):
        yield tr("Only in B: {names}", names=spelled(names))


def _is_reshaped(pair: TensorPair) -> bool:
    return pair.status == "reshaped" and not pair.equal_transposed


def _shapes(pair: TensorPair, arrow: str) -> str:
    """The old and the new length, or the whole shapes where more than one length differs."""
    old, new = (tensor.shape for tensor in pair.both)
    lengths = [
        f"{before} {arrow} {after}" for before, after in zip(old, new, strict=False) if before != after
    ]
    if len(old) == len(new) and len(lengths) == 1:
        return lengths[0]
    return f"{text.shape(old)} {arrow} {text.shape(new)}"


def of_modules(comparison: Comparison, weights: Weights) -> Iterator[str]:
    """The modules in which nothing differs, not even a buffer, and those in which few weights do."""
    modules: dict[str, dict[str, TensorPair]] = defaultdict(dict)
    for module, (name, pair) in zip(top_modules(list(weights.pairs)), weights.pairs.items(), strict=True):
        modules[module][name] = pair
    same, nearly = [], []
    for module, pairs in modules.items():
        differing = [name for name, pair in pairs.items() if pair.status != "same"]
        moved = dict.fromkeys(name for name in differing if name in weights.parameters)
        kept = [name for name in pairs if name in weights.parameters and name not in moved]
        if not differing:
            same.append(module)
        elif 0 < len(moved) <= _SMALL_PART * (len(moved) + len(kept)):
            nearly.append((module, moved, kept))
    for module, moved, kept in nearly[:FEW]:
        yield tr(
            "Of the weights of {module}, only {names} changed",
            module=module,
            names=spelled(names_for(moved, kept)),
        )
    if same and comparison.is_wholly_read:
        yield tr("Unchanged: {names}", names=spelled(text.in_runs(same)))


def of_other_tensors(comparison: Comparison, weights: Weights) -> Iterator[str]:
    if moved := len(weights.moved_statistics):
        yield tr_count("{count:,} BatchNorm statistic moved", "{count:,} BatchNorm statistics moved", moved)
    if count := len(weights.differing_buffers) - moved:
        yield tr_count("{count:,} buffer differs", "{count:,} buffers differ", count)
    for section, pairs in weights.averages.items():
        if count := sum(pair.status != "same" for pair in pairs):
            yield tr_count(
                "{count:,} tensor of {model} differs",
                "{count:,} tensors of {model} differ",
                count,
                model=section,
            )
    yield from _of_optimizers(Counter(pair.status for pair in comparison.pairs if pair.role == "optimizer"))
    if weights.parameters:
        yield from _of_loose_tensors(comparison.pairs)
    if count := sum(map(_is_tolerated, comparison.pairs)):
        yield tr_count(
            "{count:,} tensor differs within the tolerance",
            "{count:,} tensors differ within the tolerance",
            count,
        )


def _of_loose_tensors(pairs: list[TensorPair]) -> Iterator[str]:
    """Neither weights nor an optimizer's. A section that one side lacks, such as an EMA, is named whole."""
    loose = [pair for pair in pairs if pair.role == "other"]
    if count := sum(pair.status in ("changed", "reshaped") for pair in loose):
        yield tr_count("{count:,} other tensor differs", "{count:,} other tensors differ", count)
    shared = {"", *(pair.section for pair in pairs if pair.a and pair.b)}

    def names(status: Status) -> list[str]:
        lone = (pair for pair in loose if pair.status == status)
        return text.in_runs(
            join(one.section, one.name) if one.section in shared else one.section for one in lone
        )

    if removed := names("removed"):
        yield tr("Only in A: {names}", names=spelled(removed))
    if added := names("added"):
        yield tr("Only in B: {names}", names=spelled(added))


def _is_tolerated(pair: TensorPair) -> bool:
    return pair.distance is not None and not pair.distance.changed and pair.distance.max_abs > 0


def _of_optimizers(counts: Counter[Status]) -> Iterator[str]:
    if count := counts["changed"] + counts["reshaped"]:
        yield tr_count("{count:,} optimizer tensor changed", "{count:,} optimizer tensors changed", count)
    if count := counts["added"]:
        yield tr_count("{count:,} optimizer tensor added", "{count:,} optimizer tensors added", count)
    if count := counts["removed"]:
        yield tr_count("{count:,} optimizer tensor removed", "{count:,} optimizer tensors removed", count)


def of_values(values: list[ValueChange], arrow: str) -> Iterator[str]:
    if len(values) == 1:
        yield _value_change(values[0], arrow)
    elif values:
        yield tr_count(
            "{change}, and {count:,} more setting",
            "{change}, and {count:,} more settings",
            len(values) - 1,
            change=_value_change(values[0], arrow),
        )


def _value_change(change: ValueChange, arrow: str) -> str:
    path, values = change.a or change.b or tr("the top level"), old_to_new(change.old, change.new, arrow)
    if len(values) <= _MAX_VALUE_LENGTH:
        return f"{path} {values}"
    if change.old is ABSENT:
        return tr("Only in B: {names}", names=path)
    if change.new is ABSENT:
        return tr("Only in A: {names}", names=path)
    return tr("{name} changed", name=path)
