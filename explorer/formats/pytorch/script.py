"""TorchScript archives. The program is neither run nor kept; its weights become a state_dict."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from explorer.core import tree
from explorer.core.account import SideData
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.errors import PastLimit
from explorer.core.files import File
from explorer.core.objects import Ordered, Record
from explorer.core.source import Chain
from explorer.core.tensor import Tensor
from explorer.formats.archive import Member
from explorer.formats.pickles.reader import Loaded
from explorer.formats.pytorch.reader import load_record, locate

SCRIPT = Format("torchscript", "TorchScript", "torch")

MAX_CODE_BYTES = 256 << 20
MAX_MODULES = 1_000_000
_OWN_NAMES = ("__torch__.", "torch.jit._pickle.")
_DECLARATION = re.compile(
    r"^class (\w+)\(Module\):\n  __parameters__ = \[(.*)\]\n(?:  __buffers__ = \[(.*)\])?", re.MULTILINE
)


def read_script(file: File, members: Mapping[str, Member], folder: str, module: Loaded) -> Checkpoint:
    """The root is the state_dict. Where the program has other tensors too, those are listed beside it."""
    constants, storages = load_record(members[folder + "constants.pkl"])
    locate(storages, constants.root, members, folder, "constants")
    code = {name: member for name, member in members.items() if name.startswith(folder + "code/")}
    if sum(member.size for name, member in code.items() if name.endswith(".py")) > MAX_CODE_BYTES:
        raise PastLimit("it has more than 256 MiB of TorchScript code")

    @cache
    def declared_in(package: str) -> dict[str, list[str]]:
        """Only the code says which attributes of each class are parameters and buffers."""
        member = code.get(f"{folder}code/{package.replace('.', '/')}.py")
        if member is None:
            return {}
        member.verify()
        classes = _DECLARATION.findall(member.read(0, member.size).decode())
        return {name: re.findall(r'"([^"]*)"', parameters + buffers) for name, parameters, buffers in classes}

    weights, classes = Ordered(), dict[str, str]()
    pending, spelled = [("", module.root)], 0
    while pending:
        prefix, record = pending.pop()
        spelled += len(prefix)
        if len(classes) > MAX_MODULES or spelled > tree.MAX_PATH_CHARACTERS // 10:
            raise PastLimit(f"it has more than {MAX_MODULES:,} modules, or they contain each other")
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

    known = set(map(id, weights.values()))
    for tensor in weights.values():  # a state_dict's tensors are detached
        tensor.traits = tensor.traits._replace(requires_grad=False)
    others: dict[str, Any] = {
        "attributes": {path: one for path, one in tree.index(module.root).tensors if id(one) not in known},
        "constants": dict(tree.index(constants.root).tensors),
    }
    root = {name: part for name, part in {"state_dict": weights, **others}.items() if part}
    names = (name for name in module.names | constants.names if not name.startswith(_OWN_NAMES))
    program = [member for name, member in sorted(code.items()) if name.endswith(".py")]
    return replace(
        Checkpoint.of(file, SCRIPT, root if any(others.values()) else weights, names=names),
        side_data=(SideData("the TorchScript program", Chain(program)),),
        classes=classes,
    )
