"""Which objects `torch.load` rejects with its default `weights_only=True`."""

from typing import Any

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


def _accepted(name: Global) -> bool:
    # Lower-case names straight under torch are dtypes, quantization schemes and `device`.
    constant = name.module == "torch" and name.name.startswith(_CONSTANTS)
    return constant or name.qualified in _ACCEPTED or name.qualified.startswith("torch._utils._rebuild_")


_CONSTANTS = ("device", "float", "bfloat", "complex", "int", "uint", "bool", "bits", "qint", "quint", "per_")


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
        elif isinstance(value, list | tuple | set | frozenset):
            pending += value
            if type(value) is frozenset:
                rejected["builtins.frozenset"] = None
        elif isinstance(value, Global) and not _accepted(value):
            rejected[value.qualified] = None
    return list(rejected)
