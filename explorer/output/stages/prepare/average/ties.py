"""Finds the keys that are one weight in every source, though not every format can show that."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from explorer.core import text
from explorer.core.messages import tr
from explorer.formats.folders.pieces import have_same_values
from explorer.formats.registry import spec_of
from explorer.formats.spec import Target
from explorer.output.stages.prepare.average.lining_up import LinedUp


def tied_somewhere(sources: Sequence[LinedUp]) -> list[list[str]]:
    """The groups of keys that are one tensor in at least one source."""
    groups: dict[frozenset[str], list[str]] = {}
    for source in sources:
        keys: dict[Hashable, list[str]] = defaultdict(list)
        for key, tensor in source.tensors.items():
            keys[tensor.identity].append(key)
        groups |= {frozenset(group): group for group in keys.values() if len(group) > 1}
    return list(groups.values())


def with_second_names(source: LinedUp, groups: list[list[str]]) -> LinedUp:
    """A format that cannot share storage usually has a tied weight under only one of its names."""
    checkpoint = source.model.checkpoint
    spec = spec_of(checkpoint.format.inner or checkpoint.format)
    if isinstance(spec, Target) and spec.holds == "tree":
        return source
    tensors = dict(source.tensors)
    for group in groups:
        if len(present := [key for key in group if key in tensors]) == 1:
            tensors |= dict.fromkeys(group, tensors[present[0]])
    return source._replace(tensors=tensors)


def notes_on_second_names(as_saved: Sequence[LinedUp], completed: Sequence[LinedUp]) -> Iterator[str]:
    for before, after in zip(as_saved, completed, strict=True):
        if added := [key for key in after.tensors if key not in before.tensors]:
            yield tr(
                "{file} has no {keys}, which another source ties. It is taken as tied here too.",
                file=before.model.name,
                keys=text.some(added),
            )


def is_one_weight(source: LinedUp, keys: list[str]) -> bool:
    first, *others = (source.tensors[key] for key in keys)
    return all(other.identity == first.identity or have_same_values(first, other) for other in others)
