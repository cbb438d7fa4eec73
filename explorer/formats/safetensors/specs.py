"""The spec of safetensors."""

from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.speed import Lazy
from explorer.core.tensor import Tensor
from explorer.formats.safetensors.header import LENGTH_BYTES, METADATA_KEY, PAIRED
from explorer.formats.spec import Target


def _sniff(head: bytes) -> bool:
    """A length below 4 GiB, and then a JSON object."""
    return head[4:LENGTH_BYTES] == bytes(4) and head[LENGTH_BYTES:].lstrip().startswith(b"{")


def _can_hold(tensor: Tensor) -> bool:
    return tensor.dtype.safetensors is not None and (tensor.dtype is not PAIRED or bool(tensor.shape))


def _has_only_tensors(root: Any) -> bool:
    return all(isinstance(value, Tensor) for value in root.values())


def _loader_for(written: Checkpoint) -> str:
    return "safetensors-paddle" if written.format.framework == "paddle" else "safetensors-torch"


SAFETENSORS = Target(
    name="safetensors",
    title="safetensors",
    suffixes=(".safetensors", ".sft"),
    sure_suffixes=(".safetensors",),
    sniff=_sniff,
    read=Lazy("explorer.formats.safetensors.reader:read_safetensors"),
    is_usually_torch=True,
    write=Lazy("explorer.formats.safetensors.writer:write_safetensors"),
    write_nested=Lazy("explorer.formats.safetensors.writer:write_safetensors"),
    can_nest=_has_only_tensors,
    holds="names",
    can_hold=_can_hold,
    holds_metadata="any",
    reserved_keys=(METADATA_KEY,),
    name_in_folder="model.safetensors",
    loader=_loader_for,
    loader_packages=("safetensors", "torch"),
)
