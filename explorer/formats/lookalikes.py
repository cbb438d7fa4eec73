"""Says what a file is when it is not a checkpoint that we read, and what to do about it."""

import re

from explorer.core.errors import Unreadable
from explorer.core.files import File
from explorer.formats.detect import cut_short, what_to_do
from explorer.formats.failures import NotACheckpoint

_NOT_READ = (
    "is {}, which Checkpoint Explorer does not read. Open the PyTorch, Paddle or safetensors file that it "
    "came from, or convert it to one."
)
_PACKED = "is compressed with {}. Unpack it first."
_TEXT = rb"(?i)(\xef\xbb\xbf)?\s*"
UNKNOWN = "is not a PyTorch, Paddle, safetensors or NumPy checkpoint."
TENSORFLOW = _NOT_READ.format("a TensorFlow model or checkpoint")
PADDLE_PROGRAM = "is a Paddle program, which holds no weights. Open the .pdiparams file that goes with it."

# What stands under each name while several files are replaced as one.
PLACEHOLDER_START = b"Checkpoint Explorer was stopped while it replaced this file."

_BY_START = (
    (
        re.escape(PLACEHOLDER_START),
        "is a placeholder: a save was stopped while it replaced this file. Open it as text to see how to get "
        "the old or the new version back.",
    ),
    (rb"\Z", "is empty. If training is still writing it, try again in a moment."),
    (
        _TEXT + rb"version https://git-lfs",
        "is a Git LFS pointer, not the checkpoint. Fetch that with: git lfs pull",
    ),
    (rb"[./]*(git/)?annex/objects/", "is a git-annex pointer. Fetch the checkpoint with: git annex get"),
    (
        _TEXT + rb"<(!doctype|html|head|body|!--|\?xml|error|meta|script)",
        "is a saved web page, not the checkpoint. Download it from its direct link.",
    ),
    (rb"PK\x05\x06", "is an empty zip archive."),
    (rb"model_checkpoint_path:", TENSORFLOW),
    (rb"(?s)\x0a.{1,4}\x08\x00\x10\xff{9}\x01", PADDLE_PROGRAM),
)
# These may hold weights.
_FOREIGN_BY_START = (
    (rb"GGUF", _NOT_READ.format("a GGUF model")),
    (rb"lmgg|fmgg|tjgg", _NOT_READ.format("a GGML model")),
    (rb"\x89HDF", _NOT_READ.format("an HDF5 file, as TensorFlow and Keras write")),
    (rb"(?s)....TFL3", _NOT_READ.format("a TensorFlow Lite model")),
    (rb"BZh\d", _PACKED.format("bzip2")),
    (rb"\xfd7zXZ", _PACKED.format("xz")),
    (rb"\x5d\0\0", _PACKED.format("lzma")),
    (rb"\x04\x22\x4d\x18", _PACKED.format("LZ4")),
    (rb"\x28\xb5\x2f\xfd", _PACKED.format("zstd")),
    (rb"7z\xbc\xaf", _PACKED.format("7-Zip")),
    (rb"Rar!", _PACKED.format("RAR")),
    (rb"ZF0x", "was compressed by joblib 0.9 or earlier. Load it with joblib, and save it again."),
    # A SavedModel, or a graph, starts with a nested message where ONNX has its producer's name.
    (
        rb"(?s)\x08\x01\x12[\x80-\xff]{1,4}[\x00-\x7f]\x0a|\x0a..?\x0a.{1,100}\x12.(Placeholder|Const)",
        TENSORFLOW,
    ),
    (
        rb"(?s)\x08[\x01-\x1f](\x12[\x00-\x7f][ -~\x1a\x22\x28\x3a]|[\x1a\x22\x28\x32\x3a\x42])",
        _NOT_READ.format("an ONNX model"),
    ),
)
# These have no signature of their own.
_FOREIGN_BY_NAME = (
    (r"\.(data-\d+-of-\d+|index|meta|pb)$", TENSORFLOW),
    (r"\.onnx([._]data)?$", _NOT_READ.format("an ONNX model")),
    (r"\.msgpack$", _NOT_READ.format("a Flax checkpoint")),
    (r"\.t7$", _NOT_READ.format("a Lua Torch file")),
)
_SIGNATURES = (b"PK\x03\x04", b"\x93NUMPY", b"\x80\x02", b"\x1f\x8b")


def diagnosis(file: File, head: bytes) -> Unreadable | None:
    name = file.path.name
    if head and (
        any(start.startswith(head) for start in _SIGNATURES) or (len(head) <= 8 and name.endswith("tensors"))
    ):
        return cut_short(file)
    causes = (cause for start, cause in _BY_START if re.match(start, head))
    cause = next(causes, None) or of_foreign_weights(name, head)
    if cause is None and not any(head):
        cause = f"starts with nothing but zeros, so it was never filled. {what_to_do(file)}"
    return NotACheckpoint(f"{name} {cause}") if cause else None


def of_foreign_weights(name: str, head: bytes) -> str | None:
    """What a file is that may hold weights in a form that is not read."""
    causes = [
        *(cause for start, cause in _FOREIGN_BY_START if re.match(start, head)),
        *(cause for ending, cause in _FOREIGN_BY_NAME if re.search(ending, name.lower())),
    ]
    return causes[0] if causes else None


def of_archive(names: list[str]) -> str | None:
    """What an archive with these members is, if it is a format of its own."""
    leaves = {name.rpartition("/")[2] for name in names}
    return TENSORFLOW if leaves & {"model.weights.h5", "saved_model.pb"} else None
