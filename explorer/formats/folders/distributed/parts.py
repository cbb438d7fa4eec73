"""Joins a model's and an optimizer's shares, each gathered from its ranks, as the branches of one tree."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.paths import Location
from explorer.formats.failures import Unsupported
from explorer.formats.folders.distributed.specs import TORCH_RANKS
from explorer.formats.spec import FormatSpec


def joined_parts(
    folder: Location, spec: FormatSpec, openers: Mapping[str, Callable[[], Checkpoint]]
) -> Checkpoint:
    """The first part is the weights. A later one that cannot be put together is unread, but no damage."""
    parts: dict[str, Checkpoint] = {}
    unread: list[Unread] = []
    for name, open_part in openers.items():
        try:
            parts[name] = open_part()
        except SourceChanged:
            raise
        except Unreadable as error:
            is_damage = not isinstance(error, Unsupported)
            if not parts and (len(unread) + 1 == len(openers) or not is_damage):
                raise
            unread.append(Unread(name, str(error), needed=is_damage))
    whole = Checkpoint.joining(folder, spec.identity, parts)
    if spec is TORCH_RANKS:
        whole = replace(whole, format=next(iter(parts.values())).format)
    return replace(whole, unread=(*whole.unread, *unread))
