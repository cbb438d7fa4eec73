"""A measured comparison in one sentence, with a clause for each thing that happened."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from explorer.analysis.diff.comparison import DIFFERING, Comparison, Role, Status, TensorPair, ValueChange
from explorer.analysis.diff.labels import STATUS_LABELS, old_to_new
from explorer.analysis.diff.modules import top_modules, total_distance
from explorer.core import text
from explorer.core.compare import ABSENT
from explorer.core.messages import tr, tr_count
from explorer.training.weights.state_dict import BUFFER_NAMES

_MAX_CLAUSES = 8
_MAX_NAMES = 3
_MAX_VALUE_LENGTH = 60
# Relative changes: a percentage below the first gets decimals, and none is given from the second up.
_SMALL_CHANGE = 0.1
_HUGE_CHANGE = 100


class _Fate(Enum):
    IDENTICAL = auto()
    ADDED = auto()
    REMOVED = auto()
    RENAMED = auto()
    TRANSPOSED = auto()
    RESHAPED = auto()
    CHANGED = auto()
    # Its tensors have several statuses.
    MIXED = auto()


class _ModuleChange(NamedTuple):
    """What became of a module's parameters. Modules for which this is equal share a clause."""

    fate: _Fate
    # If reshaped: the old and the new length, or the whole shapes where more than one length differs.
    shapes: tuple[str, ...] = ()
    # If mixed: how many of its tensors have each differing status, and how many tensors it has.
    counts: tuple[tuple[Status, int], ...] = ()
    total: int = 0
    percent: str = ""
    has_nan_or_inf: bool = False


_IDENTICAL = _ModuleChange(_Fate.IDENTICAL)
_FATES = {"same": _Fate.IDENTICAL, "added": _Fate.ADDED, "removed": _Fate.REMOVED}


def summary(comparison: Comparison, arrow: str = "->") -> str:
    """`arrow` stands between what was and what is."""
    if not comparison.differs:
        return _all_equal(comparison)
    by_role: dict[Role, list[TensorPair]] = defaultdict(list)
    for pair in comparison.pairs:
        by_role[pair.role].append(pair)
    clauses = [
        *_parameter_clauses(by_role["parameter"], arrow),
        *_buffer_clauses(by_role["buffer"]),
        *_counted_clauses(by_role["optimizer"], _optimizer_tensors),
        *_counted_clauses(by_role["other"], _other_tensors if by_role["parameter"] else _tensors),
    ]
    if comparison.values:
        clauses.append(_values_clause(comparison.values, arrow))
    # TRANSLATORS: between the clauses of a comparison's summary, and then around all of them.
    return text.printable(tr("{clauses}.", clauses=tr("; ").join(clauses)))


def _all_equal(comparison: Comparison) -> str:
    tensors = _tensors(len(comparison.pairs))
    if not comparison.unread:
        return tr("No differences in {tensors}.", tensors=tensors)
    names = text.some([one.name for one in comparison.unread], _MAX_NAMES)
    return text.printable(
        tr("The {tensors} compared are equal. Not compared: {names}.", tensors=tensors, names=names)
    )


def _parameter_clauses(parameters: list[TensorPair], arrow: str) -> list[str]:
    alike: dict[_ModuleChange, list[str]] = defaultdict(list)
    for name, pairs in _by_module(parameters):
        if change := _change_of(pairs):
            alike[change].append(name)
    if len(alike) > _MAX_CLAUSES:
        alike = {_IDENTICAL: alike[_IDENTICAL]} if _IDENTICAL in alike else {}
        if change := _change_of(parameters):
            alike[change] = [tr("the model")]
    return [_module_clause(text.some(names, _MAX_NAMES), change, arrow) for change, names in alike.items()]


def _by_module(parameters: list[TensorPair]) -> Iterator[tuple[str, list[TensorPair]]]:
    """A module's reshaped layers, such as a new head, are named apart from the rest of it."""
    modules: dict[str, list[TensorPair]] = defaultdict(list)
    several_models = len({pair.section for pair in parameters}) > 1
    for pair, module in zip(parameters, top_modules([pair.name for pair in parameters]), strict=True):
        modules[f"{pair.section}/{module}" if several_models else module].append(pair)
    for module, pairs in modules.items():
        reshaped = [pair for pair in pairs if pair.status == "reshaped"]
        if 0 < len(reshaped) < len(pairs):
            layers = dict.fromkeys(
                pair.name.removesuffix(".bias").removesuffix(".weight") for pair in reshaped
            )
            yield text.some(list(layers), 2), reshaped
            yield tr("the rest of {module}", module=module), [p for p in pairs if p.status != "reshaped"]
        else:
            yield module, pairs


def _change_of(pairs: list[TensorPair]) -> _ModuleChange | None:
    """None where there is nothing to say: a renamed module is named once, by its old name."""
    counts = Counter(pair.status for pair in pairs)
    if "reshaped" in counts:
        return _reshaping(next(pair for pair in pairs if pair.status == "reshaped"))
    if all(pair.renamed for pair in pairs):
        return _ModuleChange(_Fate.RENAMED) if pairs[0].a else None
    if len(counts) > 1:
        differing = tuple((status, counts[status]) for status in DIFFERING if counts[status])
        change = _ModuleChange(_Fate.MIXED, counts=differing, total=len(pairs))
    elif "changed" in counts:
        change = _ModuleChange(_Fate.CHANGED)
    else:
        fate = _FATES.get(pairs[0].status)
        return _ModuleChange(fate) if fate else None
    return _with_size(change, pairs) if counts.keys() <= {"same", "changed"} else change


def _reshaping(pair: TensorPair) -> _ModuleChange:
    if pair.equal_transposed:
        return _ModuleChange(_Fate.TRANSPOSED)
    old, new = (tensor.shape for tensor in pair.both)
    lengths = [(str(before), str(after)) for before, after in zip(old, new, strict=False) if before != after]
    if len(old) == len(new) and len(lengths) == 1:
        return _ModuleChange(_Fate.RESHAPED, lengths[0])
    return _ModuleChange(_Fate.RESHAPED, (text.shape(old), text.shape(new)))


def _with_size(change: _ModuleChange, pairs: list[TensorPair]) -> _ModuleChange:
    distance = total_distance(pairs)
    size = distance.rel_l2
    if not 0 < size < _HUGE_CHANGE:
        return change._replace(has_nan_or_inf=bool(distance.broken))
    percent = text.number(100 * size, 2) if size < _SMALL_CHANGE else str(round(100 * size))
    return change._replace(percent=percent)


def _module_clause(modules: str, change: _ModuleChange, arrow: str) -> str:
    match change.fate:
        case _Fate.IDENTICAL:
            return tr("{modules} identical", modules=modules)
        case _Fate.ADDED:
            return _status_clause(modules, "added")
        case _Fate.REMOVED:
            return _status_clause(modules, "removed")
        case _Fate.RENAMED:
            return tr("{modules} renamed", modules=modules)
        case _Fate.TRANSPOSED:
            return tr("{modules} transposed", modules=modules)
        case _Fate.RESHAPED:
            old, new = change.shapes
            return tr(
                "{modules} reshaped {old} {arrow} {new}", modules=modules, old=old, arrow=arrow, new=new
            )
        case _Fate.CHANGED:
            return _changed_clause(modules, change)
        case _Fate.MIXED:
            return _mixed_clause(modules, change)


def _changed_clause(tensors: str, change: _ModuleChange) -> str:
    if change.percent:
        return tr("{tensors} changed by {percent}%", tensors=tensors, percent=change.percent)
    if change.has_nan_or_inf:
        return tr("{tensors} changed (NaN or Inf)", tensors=tensors)
    return _status_clause(tensors, "changed")


def _mixed_clause(modules: str, change: _ModuleChange) -> str:
    parts = []
    for status, count in change.counts:
        share = tr("{count} of {total}", count=count, total=change.total)
        parts.append(_changed_clause(share, change) if status == "changed" else _status_clause(share, status))
    # TRANSLATORS: as in "backbone has 2 of 6 changed, 1 of 6 added".
    return tr("{modules} has {changes}", modules=modules, changes=text.listed(parts))


def _status_clause(tensors: str, status: Status) -> str:
    # TRANSLATORS: as in "3 buffers changed" or "head added".
    return tr("{tensors} {status}", tensors=tensors, status=STATUS_LABELS[status])


def _buffer_clauses(buffers: list[TensorPair]) -> Iterator[str]:
    """BatchNorm's statistics move whenever a model trains, so they are counted apart."""
    others = [
        pair
        for pair in buffers
        if pair.status != "changed" or pair.name.rpartition(".")[2] not in BUFFER_NAMES
    ]
    if moved := len(buffers) - len(others):
        yield tr_count("{count:,} BatchNorm statistic moved", "{count:,} BatchNorm statistics moved", moved)
    yield from _counted_clauses(others, _buffers)


def _counted_clauses(pairs: list[TensorPair], with_noun: Callable[[int], str]) -> list[str]:
    counts = Counter(pair.status for pair in pairs)
    return [_status_clause(with_noun(counts[status]), status) for status in DIFFERING if counts[status]]


def _tensors(count: int) -> str:
    return tr_count("{count:,} tensor", "{count:,} tensors", count)


def _buffers(count: int) -> str:
    return tr_count("{count:,} buffer", "{count:,} buffers", count)


def _optimizer_tensors(count: int) -> str:
    return tr_count("{count:,} optimizer tensor", "{count:,} optimizer tensors", count)


def _other_tensors(count: int) -> str:
    return tr_count("{count:,} other tensor", "{count:,} other tensors", count)


def _values_clause(values: list[ValueChange], arrow: str) -> str:
    first = values[0]
    path, spelled = first.a or first.b or tr("the top level"), old_to_new(first.old, first.new, arrow)
    if len(spelled) <= _MAX_VALUE_LENGTH:
        change = f"{path} {spelled}"
    else:
        change = _status_clause(
            path, "added" if first.old is ABSENT else "removed" if first.new is ABSENT else "changed"
        )
    if len(values) == 1:
        return change
    return tr_count(
        "{change} and {count:,} more value",
        "{change} and {count:,} more values",
        len(values) - 1,
        change=change,
    )
