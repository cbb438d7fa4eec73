"""Lines up two models' weights across wrappers and prefixes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from explorer.analysis.diff.comparison import Comparison, PlacedTensor, Role, Status, TensorPair
from explorer.core import text
from explorer.core.messages import tr, tr_count
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped, wrappers_in

if TYPE_CHECKING:
    from explorer.convert.weights.conversion import ConvertedWeights

# These keep the searches for partners and for prefixes from growing with the square of the file.
_MAX_MODELS_RANKED = 50
_MAX_VOTES_FOR_A_NAME = 8
# In modules: "model.backbone." is the longest kind of prefix.
_MAX_PREFIX_DEPTH = 2


def pair_models(of_a: list[StateDict], of_b: list[StateDict]) -> list[tuple[StateDict, StateDict]]:
    """By path, and the rest by how many names they share. A moving average is the last choice."""
    by_path = {model.path: model for model in of_b}
    pairs = [(model, by_path[model.path]) for model in of_a if model.path in by_path]
    paired = {model for pair in pairs for model in pair}
    rest_a = [model for model in of_a if model not in paired][:_MAX_MODELS_RANKED]
    rest_b = [model for model in of_b if model not in paired][:_MAX_MODELS_RANKED]
    names = {model: set(map(unwrapped, model.tensors)) for model in rest_a + rest_b}
    shared = {(a, b): len(names[a] & names[b]) for a in rest_a for b in rest_b}
    for a, b in sorted(shared, key=lambda pair: (-shared[pair], pair[0].is_average != pair[1].is_average)):
        is_free = not any(a is taken_a or b is taken_b for taken_a, taken_b in pairs)
        if is_free and (shared[a, b] or len(shared) == 1):
            pairs.append((a, b))
    return pairs


def pair_weights(
    comparison: Comparison, a: StateDict, b: StateDict, conversion: ConvertedWeights | None
) -> list[TensorPair]:
    """`conversion` brings B into A's framework."""
    of_b = _as_converted(conversion) if conversion else _as_saved(b)
    # What only A's framework keeps, such as num_batches_tracked.
    ignored = (
        {unwrapped(mapping.target) for mapping in conversion.mappings if not mapping.sources}
        if conversion
        else ()
    )
    if a.path != b.path:
        top = tr("top level")
        comparison.aligned.append(tr("A's {a} was matched with B's {b}.", a=a.path or top, b=b.path or top))
    keys_a = _by_bare_name(a.tensors)
    keys_b = _named_as_in_a(comparison, keys_a, _by_bare_name(of_b))
    pairs = []
    for name, key in keys_a.items():
        if name not in ignored:
            in_a = PlacedTensor(a.path_of(key), a.tensors[key])
            in_b = of_b[keys_b[name]] if name in keys_b else None
            pairs.append(TensorPair(a.path, name, _role(a, key), in_a, in_b))
    for name, key in keys_b.items():
        if name not in keys_a:
            pairs.append(TensorPair(a.path, name, _role(b, key), None, of_b[key]))
    return pairs


def _as_saved(model: StateDict) -> dict[str, PlacedTensor]:
    return {key: PlacedTensor(model.path_of(key), tensor) for key, tensor in model.tensors.items()}


def _as_converted(conversion: ConvertedWeights) -> dict[str, PlacedTensor]:
    return {
        mapping.target: PlacedTensor(
            conversion.source.path_of(mapping.sources[0]), conversion.tensors[mapping.target]
        )
        for mapping in conversion.mappings
        if mapping.sources
    }


def _role(model: StateDict, key: str) -> Role:
    """A key that a conversion made is not in the model."""
    if key not in model.tensors or model.tensors[key].dtype.kind == "codes":
        return "parameter"
    return "buffer" if model.is_buffer(key) else "parameter"


def _by_bare_name(keys: Collection[str]) -> dict[str, str]:
    """Each key by its name without wrappers, unless that would merge two."""
    names = {unwrapped(key): key for key in keys}
    return names if len(names) == len(keys) else {key: key for key in keys}


def _named_as_in_a(comparison: Comparison, keys_a: dict[str, str], keys_b: dict[str, str]) -> dict[str, str]:
    """B's keys, by the names that A has for them. A prefix or wrapper that differs is noted."""
    if keys_a.keys().isdisjoint(keys_b):
        prefix_a, prefix_b = _differing_prefixes(keys_a, keys_b)
        if not prefix_a and not prefix_b:
            return keys_b
        _note_prefixes(comparison, prefix_a, prefix_b)
        return {
            prefix_a + name.removeprefix(prefix_b) if name.startswith(prefix_b) else name: key
            for name, key in keys_b.items()
        }
    if any(key != keys_b.get(name, key) for name, key in keys_a.items()):
        _note_prefixes(
            comparison, "".join(wrappers_in(keys_a.values())), "".join(wrappers_in(keys_b.values()))
        )
    return keys_b


def _differing_prefixes(names_a: Collection[str], names_b: Collection[str]) -> tuple[str, str]:
    """The two prefixes, such as "model." and "", without which most names agree. Else both are empty."""
    prefixes_in_b: dict[str, list[str]] = defaultdict(list)
    for prefix, rest in _splits(names_b):
        prefixes_in_b[rest].append(prefix)
    votes: Counter[tuple[str, str]] = Counter()
    for prefix, rest in _splits(names_a):
        others = prefixes_in_b.get(rest, [])
        # Two layers with different names still share "weight", so that counts only against a bare name.
        if prefix and "." not in rest:
            others = [""] if others[:1] == [""] else []
        votes.update((prefix, other) for other in others[:_MAX_VOTES_FOR_A_NAME])
    best = max(votes, key=lambda pair: (votes[pair], -len("".join(pair))), default=("", ""))
    return best if 2 * votes[best] > min(len(names_a), len(names_b)) else ("", "")


def _splits(names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Every way to cut each name into a prefix, which may be empty, and the rest."""
    for name in names:
        after_dots = [at + 1 for at, letter in enumerate(name) if letter == "."]
        for at in (0, *after_dots[:_MAX_PREFIX_DEPTH]):
            yield name[:at], name[at:]


def _note_prefixes(comparison: Comparison, prefix_a: str, prefix_b: str) -> None:
    a, b = (f'"{prefix}"' if prefix else tr("no prefix") for prefix in (prefix_a, prefix_b))
    comparison.aligned.append(
        tr("Names were matched apart from their prefixes: {a} in A, {b} in B.", a=a, b=b)
    )
    comparison.obstacles.append(tr("The keys carry {a} in A, but {b} in B.", a=a, b=b))


def key_obstacles(pairs: list[TensorPair]) -> Iterator[str]:
    """What a strict load of B into A's model would complain of."""
    by_status: dict[Status, list[TensorPair]] = defaultdict(list)
    for pair in pairs:
        by_status[pair.status].append(pair)
    if keys := [pair.name for pair in by_status["removed"]]:
        yield tr_count(
            "B lacks {count:,} key: {keys}.",
            "B lacks {count:,} keys: {keys}.",
            len(keys),
            keys=text.some(keys),
        )
    if keys := [pair.name for pair in by_status["added"]]:
        yield tr_count(
            "B has {count:,} key that A does not: {keys}.",
            "B has {count:,} keys that A does not: {keys}.",
            len(keys),
            keys=text.some(keys),
        )
    if keys := [f"{pair.name} {pair.remark}" for pair in by_status["reshaped"]]:
        yield tr_count(
            "The shape differs for {count:,} key: {keys}.",
            "The shape differs for {count:,} keys: {keys}.",
            len(keys),
            keys=text.some(keys),
        )
