"""Finds tied tensors: those that are the same view of the same bytes."""

from collections import Counter
from collections.abc import Collection, Hashable

from explorer.core.tensor import StoredTensor, Tensor


def ties_among(named: Collection[tuple[str, Tensor]]) -> dict[str, str]:
    """For each later name of a tied tensor, its first name."""
    first: dict[Hashable, str] = {}
    ties = {}
    for name, tensor in _that_may_be_tied(named):
        if tensor.identity in first:
            ties[name] = first[tensor.identity]
        else:
            first[tensor.identity] = name
    return ties


def _that_may_be_tied(named: Collection[tuple[str, Tensor]]) -> Collection[tuple[str, Tensor]]:
    """Most tensors have a storage to themselves, and that is much quicker to see than their identities."""
    storages = [tensor.storage for _, tensor in named if isinstance(tensor, StoredTensor)]
    if len(storages) < len(named):
        return named
    if len(set(storages)) == len(storages):
        return []
    views = Counter(storages)
    return [one for one, storage in zip(named, storages, strict=True) if views[storage] > 1]
