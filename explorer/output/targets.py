"""The formats that can be written."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.paths import Location
from explorer.core.remedies import Remedy
from explorer.core.source import Buffer
from explorer.core.tensor import Tensor
from explorer.formats import numpy_files, safetensors, suffixes
from explorer.formats.json_files import write_json
from explorer.formats.paddle import pickled
from explorer.formats.pytorch.writer import write_torch

if TYPE_CHECKING:
    from explorer.output.plan import OutputFile

Write = Callable[[Buffer], None]


class Target(NamedTuple):
    name: str
    title: str
    suffixes: tuple[str, ...]
    write: Callable[[OutputFile, Write], None]
    # A whole tree, tensors by name, one tensor, or something that is no checkpoint.
    holds: str = "tree"
    framework: str | None = None
    can_hold: Callable[[Tensor], bool] = lambda tensor: True


def _copy(file: OutputFile, write: Write) -> None:
    for chunk in file.root.chunks():
        write(chunk)


TORCH = Target(
    "torch",
    "PyTorch",
    suffixes.TORCH,
    lambda file, write: write_torch(file.root, write, file.keep_devices),
    framework="torch",
)
PADDLE = Target(
    "paddle",
    "Paddle",
    suffixes.PADDLE,
    lambda file, write: pickled.write_paddle(file.root, file.metadata, write),
    framework="paddle",
    can_hold=pickled.can_hold,
)
SAFETENSORS = Target(
    "safetensors",
    "safetensors",
    suffixes.SAFETENSORS,
    lambda file, write: safetensors.write_safetensors(file.root, file.metadata, write),
    "names",
    can_hold=safetensors.can_hold,
)
NPZ = Target(
    "npz",
    "NumPy .npz",
    (".npz",),
    lambda file, write: numpy_files.write_npz(file.root, file.metadata, write),
    "names",
    can_hold=numpy_files.can_hold,
)
NPY = Target(
    "npy",
    "NumPy .npy",
    (".npy",),
    lambda file, write: numpy_files.write_npy(file.root, write),
    "tensor",
    can_hold=numpy_files.can_hold,
)
CSV = Target(
    "csv",
    "CSV",
    (".csv",),
    lambda file, write: numpy_files.write_csv(file.root, write),
    "tensor",
    can_hold=lambda tensor: tensor.dtype.kind in ("float", "int", "bool"),
)
JSON = Target("json", "JSON", (".json",), lambda file, write: write_json(file.root, write), "other")
COPY = Target("copy", "copy", (), _copy, "other")

TARGETS = {target.name: target for target in (TORCH, PADDLE, SAFETENSORS, NPZ, NPY, CSV)}
_OWN = {
    "torch-zip": TORCH,
    "torch-legacy": TORCH,
    "torch-tar": TORCH,
    "paddle": PADDLE,
    "pickle": PADDLE,
    "safetensors": SAFETENSORS,
    "npz": NPZ,
    "json": JSON,
}


def target_named_by(path: Location) -> Target | None:
    return next((target for target in TARGETS.values() if path.suffix.lower() in target.suffixes), None)


def target_for(path: Path, to: str | None) -> Target:
    named = target_named_by(path)
    if to is None:
        if named is None:
            answers = [Remedy("to", name) for name in list(TARGETS)[:4]]
            raise ChoiceNeeded(f"The name {path.name} does not say which format to write.", "to", answers)
        return named
    target = TARGETS.get(to.strip().lower().replace("pytorch", "torch"))
    if target is None:
        raise Refused(f'"{to}" is not a format that can be written. These are: {", ".join(TARGETS)}.')
    if path.suffix == ".safetensors" and target is TORCH:
        raise Refused("torch.load reads any file named .safetensors as safetensors. Choose another name.")
    return target


def own_target(checkpoint: Checkpoint) -> Target | None:
    """The format that keeps a checkpoint as it is."""
    return None if checkpoint.format is pickled.TORCH_PICKLE else _OWN.get(checkpoint.format.name)
