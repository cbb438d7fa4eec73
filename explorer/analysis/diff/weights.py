"""Lines up two models' weights across wrappers and prefixes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from explorer.analysis.diff.pairs import Comparison, Pair, Placed, Role
from explorer.core import text
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped, wrappers_in

if TYPE_CHECKING:
    from explorer.convert.weights.conversion import Conversion


def pair_models(ours: list[StateDict], theirs: list[StateDict]) -> list[tuple[StateDict, StateDict]]:
    """By path, and the rest by how many names they share. A moving average is the last choice."""
    by_path = {model.path: model for model in theirs}
    pairs = [(model, by_path[model.path]) for model in ours if model.path in by_path]
    ours, theirs = (
        [model for model in side if not any(model in pair for pair in pairs)] for side in (ours, theirs)
    )
    leaves = {model: set(map(unwrapped, model.tensors)) for model in ours + theirs}
    ranked = sorted(
        ((a, b) for a in ours[:50] for b in theirs[:50]),
        key=lambda pair: (-len(leaves[pair[0]] & leaves[pair[1]]), pair[0].is_average != pair[1].is_average),
    )
    for a, b in ranked:
        if (leaves[a] & leaves[b] or len(ranked) == 1) and not any(a is x or b is y for x, y in pairs):
            pairs.append((a, b))
    return pairs


def _plain_names(keys: Iterable[str]) -> dict[str, str]:
    """Each key by its unwrapped name, unless that would merge two."""
    keys = list(keys)
    names = {unwrapped(key): key for key in keys}
    return names if len(names) == len(keys) else {key: key for key in keys}


def _prefixes(ours: Iterable[str], theirs: Iterable[str]) -> tuple[str, str]:
    """For names with nothing in common: the starts that differ, such as Lightning's `model.`."""

    def cuts(name: str) -> list[tuple[str, str]]:
        dots = [at + 1 for at, letter in enumerate(name) if letter == "."][:2]
        return [(name[:at], name[at:]) for at in (0, *dots)]

    ours, theirs = list(ours), list(theirs)
    starts: dict[str, list[str]] = {}
    for start, rest in (cut for name in theirs for cut in cuts(name)):
        starts.setdefault(rest, []).append(start)
    votes: Counter[tuple[str, str]] = Counter()
    for start, rest in (cut for name in ours for cut in cuts(name)):
        others = starts.get(rest, [])
        # Two layers with different names still share "weight", so that counts only against a bare name.
        if start and "." not in rest:
            others = [""] if others[:1] == [""] else []
        votes.update((start, other) for other in others[:8])
    best = max(votes, key=lambda pair: (votes[pair], -len("".join(pair))), default=("", ""))
    return best if 2 * votes[best] > min(len(ours), len(theirs)) else ("", "")


def as_saved(model: StateDict) -> dict[str, Placed]:
    return {key: Placed(model.path_of(key), tensor) for key, tensor in model.tensors.items()}


def _as_converted(conversion: Conversion) -> dict[str, Placed]:
    return {
        move.target: Placed(conversion.source.path_of(move.sources[0]), conversion.tensors[move.target])
        for move in conversion.moves
        if move.sources
    }


def pair_weights(
    comparison: Comparison, a: StateDict, b: StateDict, conversion: Conversion | None
) -> list[Pair]:
    """`conversion` brings B into A's framework."""
    placed = _as_converted(conversion) if conversion else as_saved(b)
    ignored = {unwrapped(move.target) for move in conversion.moves if not move.sources} if conversion else ()
    ours, theirs = _plain_names(a.tensors), _plain_names(placed)
    if a.path != b.path:
        comparison.aligned.append(
            f"A's {a.path or 'top level'} was matched with B's {b.path or 'top level'}."
        )
    if ours.keys().isdisjoint(theirs) and any(starts := _prefixes(ours, theirs)):
        theirs = {
            starts[0] + name.removeprefix(starts[1]) if name.startswith(starts[1]) else name: key
            for name, key in theirs.items()
        }
        _note_prefix(comparison, *starts)
    elif any(key != theirs.get(name, key) for name, key in ours.items()):
        _note_prefix(comparison, *("".join(wrappers_in(side.values())) for side in (ours, theirs)))

    def role(model: StateDict, key: str) -> Role:
        if key not in model.tensors or model.tensors[key].dtype.kind == "codes":
            return "parameter"
        return "buffer" if model.is_buffer(key) else "parameter"

    pairs = [
        Pair(
            a.path,
            name,
            role(a, key),
            Placed(a.path_of(key), a.tensors[key]),
            placed[theirs[name]] if name in theirs else None,
        )
        for name, key in ours.items()
        if name not in ignored
    ]
    return pairs + [
        Pair(a.path, name, role(b, key), None, placed[key])
        for name, key in theirs.items()
        if name not in ours
    ]


def _note_prefix(comparison: Comparison, ours: str, theirs: str) -> None:
    a, b = (f'"{prefix}"' if prefix else "no prefix" for prefix in (ours, theirs))
    comparison.aligned.append(f"Names were matched apart from their prefixes: {a} in A, {b} in B.")
    comparison.obstacles.append(f"The keys carry {a} in A, but {b} in B.")


def key_obstacles(pairs: list[Pair]) -> list[str]:
    found = {
        "B lacks {}": [pair.name for pair in pairs if pair.status == "removed"],
        "B has {} that A does not": [pair.name for pair in pairs if pair.status == "added"],
        "The shape differs for {}": [
            f"{pair.name} {pair.remark}" for pair in pairs if pair.status == "reshaped"
        ],
    }
    return [
        f"{what.format(text.counted(len(names), 'key'))}: {text.some(names)}."
        for what, names in found.items()
        if names
    ]
