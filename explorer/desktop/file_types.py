"""The one table of file types, from which every installer and registration is made."""

from typing import NamedTuple

NAME = "checkpoint-explorer"
TITLE = "Checkpoint Explorer"
SUMMARY = "See, edit, compare and export PyTorch and Paddle checkpoints"
# AppStream and macOS want a dotted identifier.
IDENTIFIER = "app.checkpointexplorer.explorer"


class Signature(NamedTuple):
    """`content` starts between two offsets, and so does `also`."""

    content: bytes
    first: int = 0
    last: int = 0
    also: "Signature | None" = None


class FileType(NamedTuple):
    key: str
    description: str
    mime: str
    suffixes: tuple[str, ...]
    # Suffixes that text files have too, such as Python's own .pth files.
    shared: tuple[str, ...] = ()
    signatures: tuple[Signature, ...] = ()

    @property
    def last_suffixes(self) -> tuple[str, ...]:
        """Windows and macOS look no further than the last dot, where .pth.tar is any .tar."""
        return tuple(suffix for suffix in self.suffixes if suffix.count(".") == 1)


# Never .bin, .pkl or .state: on every system a lone suffix wins whatever the file holds.
FILE_TYPES = (
    FileType(
        "pytorch",
        "PyTorch checkpoint",
        "application/x-pytorch",
        (".pth", ".pt", ".ckpt", ".pth.tar"),
        shared=(".pth", ".pt"),
        signatures=(
            Signature(b"PK\x03\x04", also=Signature(b"/data.pkl", 30, 286)),
            Signature(b"\x8a\x0a" + 0x1950A86A20F9469CFC6C.to_bytes(10, "little"), 2, 11),
        ),
    ),
    FileType("paddle", "Paddle checkpoint", "application/x-paddle", (".pdparams", ".pdopt")),
    FileType("safetensors", "Safetensors weights", "application/x-safetensors", (".safetensors",)),
)
