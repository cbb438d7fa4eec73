"""TorchScript archives. The program is neither run nor kept; its weights become a state_dict."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

from explorer.core import tree
from explorer.core.account import SideData
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import PastLimit
from explorer.core.messages import tr
from explorer.core.objects import Ordered, Record
from explorer.core.source import Chain
from explorer.core.tensor import Tensor
from explorer.formats.pickles.reader import Loaded
from explorer.formats.pytorch.records import Records
from explorer.formats.pytorch.specs import TORCHSCRIPT
from explorer.formats.pytorch.storages import load_record, locate
from explorer.formats.zip.archive import Member

MAX_CODE_BYTES = 256 << 20
MAX_MODULES = 1_000_000
_OWN_NAMES = ("__torch__.", "torch.jit._pickle.")
_SIDE_RECORDS = ("traced_inputs", "bytecode.pkl", "mobile_debug_handles.pkl", "callstack_debug_map.pkl")
_DECLARATION = re.compile(
    r"^class (\w+)\(Module\):\n  __parameters__ = \[(.*)\]\n(?:  __buffers__ = \[(.*)\])?", re.MULTILINE
)


def read_script(records: Records, module: Loaded) -> Checkpoint:
    """The root is the state_dict. Where the program has other tensors too, those are listed beside it."""
    constants, storages = load_record(records.take("constants.pkl"))
    locate(storages, constants.root, records, "constants/{}")
    code = {name: records.take(name) for name in records.left if name.startswith("code/")}
    if sum(member.size for name, member in code.items() if name.endswith(".py")) > MAX_CODE_BYTES:
        raise PastLimit(tr("it has more than 256 MiB of TorchScript code"))
    weights, classes = _state_dict(module.root, code)
    known = set(map(id, weights.values()))
    for tensor in weights.values():  # a state_dict's tensors are detached
        tensor.traits = tensor.traits._replace(requires_grad=False)
    others: dict[str, Any] = {
        "attributes": {path: one for path, one in tree.index(module.root).tensors if id(one) not in known},
        "constants": dict(tree.index(constants.root).tensors),
    }
    root = {name: part for name, part in {"state_dict": weights, **others}.items() if part}
    names = (name for name in module.names | constants.names if not name.startswith(_OWN_NAMES))
    # The other records under code/ only say where each line came from.
    program = [member for name, member in code.items() if name.endswith(".py")]
    side_data = [
        SideData(tr("the TorchScript program"), Chain(program)),
        SideData(
            tr("the TorchScript attributes"), Chain([records.take("data.pkl"), records.take("constants.pkl")])
        ),
        *(SideData(name, records.take(name)) for name in records.left if name.startswith(_SIDE_RECORDS)),
    ]
    found = Checkpoint.of(
        records.file, TORCHSCRIPT.identity, root if any(others.values()) else weights, names=names
    )
    return records.accounted_in(replace(found, side_data=tuple(side_data), classes=classes))


def _state_dict(module: Any, code: dict[str, Member]) -> tuple[Ordered, dict[str, str]]:
    """The weights, and the class of each layer."""

    @cache
    def declared_in(package: str) -> dict[str, list[str]]:
        """Only the code says which attributes of each class are parameters and buffers."""
        member = code.get(f"code/{package.replace('.', '/')}.py")
        if member is None:
            return {}
        member.verify()
        classes = _DECLARATION.findall(member.read(0, member.size).decode())
        return {name: re.findall(r'"([^"]*)"', parameters + buffers) for name, parameters, buffers in classes}

    weights, classes = Ordered(), dict[str, str]()
    pending, path_characters = [("", module)], 0
    while pending:
        prefix, record = pending.pop()
        path_characters += len(prefix)
        if len(classes) > MAX_MODULES or path_characters > tree.MAX_PATH_CHARACTERS // 10:
            raise PastLimit(
                tr("it has more than {limit:,} modules, or they contain each other", limit=MAX_MODULES)
            )
        if type(record) is not Record or not isinstance(record.state, dict):
            continue
        package, _, name = record.class_name.rpartition(".")
        if (declared := declared_in(package).get(name)) is None:
            continue
        classes[prefix.removesuffix(".")] = re.sub(
            r"^__torch__\.|___torch_mangle_\d+\.", "", record.class_name
        )
        held = record.state
        weights.update({prefix + key: held[key] for key in declared if isinstance(held.get(key), Tensor)})
        pending += [
            (f"{prefix}{key}.", child) for key, child in reversed(held.items()) if type(child) is Record
        ]
    return weights, classes
