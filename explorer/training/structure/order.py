"""The order in which to show a model's layers. Formats such as safetensors sort their keys, and lose it."""

import re
from collections.abc import Sequence

from explorer.core.text import number_order
from explorer.training.naming.architectures import orders_of

# Not translated: words in the names of layers.
_EARLY = re.compile(r"embed|stem|encoder|backbone|input|_in$|^down_")
_LATE = re.compile(r"head|decoder|classifier|final|output|downsample|shortcut|_out$|^fc$|^up_")
_NORM = re.compile(r"norm|^bn|^ln")


def in_usual_order(children: Sequence[str], role: str) -> list[str]:
    """The children of a module in this role, as `role_of` gives it. If they are not sorted, they stay so."""
    by_number = sorted(children, key=number_order)
    if len({name.rstrip("0123456789") for name in children}) < 2:
        return by_number
    if list(children) not in (sorted(children), by_number):
        return list(children)
    wanted = set(children)
    known = [order for order in orders_of(role) if wanted.issubset(order.names)]
    if not known:
        return sorted(by_number, key=_likely_place)
    usual = max(known, key=lambda order: (len(order.names) == len(wanted), len(order.seen_in)))
    return [name for name in usual.names if name in wanted]


def _likely_place(name: str) -> tuple[int, str, bool]:
    """For an unknown architecture: conv1, bn1, conv2, bn2, downsample."""
    part = 0 if _EARLY.search(name) else 2 if _LATE.search(name) else 1
    return part, number_order(name[len(name.rstrip("0123456789")) :]), bool(_NORM.search(name))
