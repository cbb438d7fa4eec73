"""The one table of file types, from which every installer and registration is made.

The installers import this with a bare Python, and the window before its first paint. So it repeats the
suffixes of the formats' specs rather than import them, and a test holds the two together.
"""

from typing import NamedTuple

from explorer.core.languages import for_every_language

NAME = "checkpoint-explorer"
TITLE = "Checkpoint Explorer"
SUMMARY = for_every_language("See, edit, compare and export PyTorch and Paddle checkpoints")
# AppStream and macOS want a dotted identifier.
IDENTIFIER = "app.checkpointexplorer.explorer"


class Signature(NamedTuple):
    """Bytes that show a file's type. They start somewhere from offset `first` to offset `last`."""

    content: bytes
    first: int = 0
    last: int = 0
    # A second signature that must match too.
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


# A zip whose first record is a folder's data.pkl. The name follows a header of 30 bytes.
_TORCH_ZIP = Signature(b"PK\x03\x04", also=Signature(b"/data.pkl", first=30, last=286))
# torch's magic number, pickled as a long of 10 bytes. What comes before it depends on the pickle's protocol.
_TORCH_LEGACY = Signature(b"\x8a\x0a" + 0x1950A86A20F9469CFC6C.to_bytes(10, "little"), first=2, last=11)

# Never .bin, .pkl or .state: on every system a lone suffix wins whatever the file holds.
FILE_TYPES = (
    FileType(
        "pytorch",
        for_every_language("PyTorch checkpoint"),
        "application/x-pytorch",
        (".pth", ".pt", ".ckpt", ".pth.tar"),
        shared=(".pth", ".pt"),
        signatures=(_TORCH_ZIP, _TORCH_LEGACY),
    ),
    FileType(
        "paddle",
        for_every_language("Paddle checkpoint"),
        "application/x-paddle",
        (".pdparams", ".pdopt", ".pdema"),
    ),
    FileType(
        "safetensors",
        for_every_language("Safetensors weights"),
        "application/x-safetensors",
        (".safetensors",),
    ),
)
