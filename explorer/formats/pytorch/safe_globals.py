"""Which objects `torch.load` rejects with its default `weights_only=True`."""

import re
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.objects import NO_STATE, Global, Ordered, Record
from explorer.core.tensor import Tensor
from explorer.core.tree import SCALARS

_ACCEPTED = frozenset(
    {
        "_codecs.encode",
        "builtins.bytearray",
        "builtins.complex",
        "builtins.set",
        "collections.Counter",
        "collections.OrderedDict",
        "torch.Size",
        "torch.Tensor",
        "torch._tensor._rebuild_from_type_v2",
        "torch.nn.parameter.Parameter",
        "torch.serialization._get_layout",
    }
)


# Straight under torch: dtypes, quantization schemes, devices, and the storage and tensor classes.
_CONSTANT = re.compile(
    r"torch\.(device|(b?float|complex|q?u?int|bits)\d\w*|bool|per_\w+_(affine|symmetric)\w*|(cuda\.|storage\.)?\w+(Storage|Tensor))"
)


def is_accepted(name: str) -> bool:
    return (
        name in _ACCEPTED
        or name.startswith("torch._utils._rebuild_")
        or _CONSTANT.fullmatch(name) is not None
    )


def rejected_names(root: Any) -> list[str]:
    rejected: dict[str, None] = {}
    pending, seen = [root], set()
    while pending:
        value = pending.pop()
        if type(value) in SCALARS or value is NO_STATE or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Tensor):
            if value.traits.subclass is not None or value.traits.attributes is not None:
                pending += (value.traits.subclass, value.traits.attributes)
        elif isinstance(value, dict):
            pending += (*value, *value.values(), value.state if type(value) is Ordered else None)
        elif isinstance(value, Record):
            pending += (value.state, value.args, value.kwargs, value.items, value.entries, value.maker)
            pending += value.completions or ()
        elif isinstance(value, list | tuple | set | frozenset):
            pending += value
            if type(value) is frozenset:
                rejected["builtins.frozenset"] = None
        elif isinstance(value, Global) and not is_accepted(value.qualified):
            rejected[value.qualified] = None
    return list(rejected)


def loader_for(written: Checkpoint) -> str:
    """A file with classes of its own is verified with stand-ins for them."""
    return "torch-inert" if rejected_names(written.root) else "torch"
