"""Says what a file is when it is not a checkpoint that we read, and what to do about it."""

import re
from collections.abc import Callable, Iterable

from explorer.core.errors import Unreadable
from explorer.core.files import File
from explorer.core.messages import sentences, tr
from explorer.formats.failures import NotACheckpoint, cut_short, what_to_do

# What to say of the file or folder with this name.
Reason = Callable[[str], str]

# What stands under each name while several files are replaced as one.
PLACEHOLDER_START = b"Checkpoint Explorer was stopped while it replaced this file."


def unknown(name: str) -> str:
    return tr("{name} is not a PyTorch, Paddle, safetensors or NumPy checkpoint.", name=name)


def paddle_program(name: str) -> str:
    return tr(
        "{name} is a Paddle program, which holds no weights. Open the .pdiparams file that goes with it.",
        name=name,
    )


def _not_read(kind: str) -> Reason:
    return lambda name: tr(
        # TRANSLATORS: {kind} is a noun phrase, such as "an ONNX model".
        "{name} is {kind}, which Checkpoint Explorer does not read. Open the PyTorch, Paddle or safetensors "
        "file that it came from, or convert it to one.",
        name=name,
        kind=kind,
    )


def _packed(program: str) -> Reason:
    return lambda name: tr(
        "{name} is compressed with {program}. Unpack it first.", name=name, program=program
    )


tensorflow = _not_read(tr("a TensorFlow model or checkpoint"))
_onnx = _not_read(tr("an ONNX model"))
_START_OF_TEXT = rb"(?i)(\xef\xbb\xbf)?\s*"

_BY_START: tuple[tuple[bytes, Reason], ...] = (
    (
        re.escape(PLACEHOLDER_START),
        lambda name: tr(
            "{name} is a placeholder: a save was stopped while it replaced this file. Open it as text to "
            "see how to get the old or the new version back.",
            name=name,
        ),
    ),
    (
        rb"\Z",
        lambda name: tr(
            "{name} is empty. If training is still writing it, try again in a moment.", name=name
        ),
    ),
    (
        _START_OF_TEXT + rb"version https://git-lfs",
        lambda name: tr(
            "{name} is a Git LFS pointer, not the checkpoint. Fetch that with: git lfs pull", name=name
        ),
    ),
    (
        rb"[./]*(git/)?annex/objects/",
        lambda name: tr("{name} is a git-annex pointer. Fetch the checkpoint with: git annex get", name=name),
    ),
    (
        _START_OF_TEXT + rb"<(!doctype|html|head|body|!--|\?xml|error|meta|script)",
        lambda name: tr(
            "{name} is a saved web page, not the checkpoint. Download it from its direct link.", name=name
        ),
    ),
    (rb"PK\x05\x06", lambda name: tr("{name} is an empty zip archive.", name=name)),
    (rb"model_checkpoint_path:", tensorflow),
    (rb"(?s)\x0a.{1,4}\x08\x00\x10\xff{9}\x01", paddle_program),
)
# These may hold weights.
_FOREIGN_BY_START: tuple[tuple[bytes, Reason], ...] = (
    (rb"GGUF", _not_read(tr("a GGUF model"))),
    (rb"lmgg|fmgg|tjgg", _not_read(tr("a GGML model"))),
    (rb"\x89HDF", _not_read(tr("an HDF5 file, as TensorFlow and Keras write"))),
    (rb"(?s)....TFL3", _not_read(tr("a TensorFlow Lite model"))),
    (rb"BZh\d", _packed("bzip2")),
    (rb"\xfd7zXZ", _packed("xz")),
    (rb"\x5d\0\0", _packed("lzma")),
    (rb"\x04\x22\x4d\x18", _packed("LZ4")),
    (rb"\x28\xb5\x2f\xfd", _packed("zstd")),
    (rb"7z\xbc\xaf", _packed("7-Zip")),
    (rb"Rar!", _packed("RAR")),
    (
        rb"ZF0x",
        lambda name: tr(
            "{name} was compressed by joblib 0.9 or earlier. Load it with joblib, and save it again.",
            name=name,
        ),
    ),
    # A SavedModel, or a graph, starts with a nested message where ONNX has its producer's name.
    (
        rb"(?s)\x08\x01\x12[\x80-\xff]{1,4}[\x00-\x7f]\x0a|\x0a..?\x0a.{1,100}\x12.(Placeholder|Const)",
        tensorflow,
    ),
    (rb"(?s)\x08[\x01-\x1f](\x12[\x00-\x7f][ -~\x1a\x22\x28\x3a]|[\x1a\x22\x28\x32\x3a\x42])", _onnx),
)
# These have no signature of their own.
_FOREIGN_BY_NAME: tuple[tuple[str, Reason], ...] = (
    (r"\.(data-\d+-of-\d+|index|meta|pb)$", tensorflow),
    (r"\.onnx([._]data)?$", _onnx),
    (r"\.msgpack$", _not_read(tr("a Flax checkpoint"))),
    (r"\.t7$", _not_read(tr("a Lua Torch file"))),
)
# Of zip, .npy, a pickle and gzip. A file that ends inside one of them was cut short.
_SIGNATURES = (b"PK\x03\x04", b"\x93NUMPY", b"\x80\x02", b"\x1f\x8b")
# safetensors has no signature, but starts with a length of this many bytes.
_SAFETENSORS_LENGTH_BYTES = 8


def diagnosis(file: File, head: bytes) -> Unreadable | None:
    name = file.path.name
    if head and _ends_inside_signature(name, head):
        return cut_short(file)
    if reason := _by_start(_BY_START, name, head) or of_foreign_weights(name, head):
        return NotACheckpoint(reason)
    if not any(head):
        problem = tr("{name} starts with nothing but zeros, so it was never filled.", name=name)
        return NotACheckpoint(sentences(problem, what_to_do(file)))
    return None


def _ends_inside_signature(name: str, head: bytes) -> bool:
    if len(head) <= _SAFETENSORS_LENGTH_BYTES and name.endswith("tensors"):
        return True
    return any(signature.startswith(head) for signature in _SIGNATURES)


def _by_start(table: Iterable[tuple[bytes, Reason]], name: str, head: bytes) -> str | None:
    return next((reason(name) for start, reason in table if re.match(start, head)), None)


def of_foreign_weights(name: str, head: bytes) -> str | None:
    """What a file is that may hold weights in a form that is not read."""
    by_name = (reason(name) for ending, reason in _FOREIGN_BY_NAME if re.search(ending, name.lower()))
    return _by_start(_FOREIGN_BY_START, name, head) or next(by_name, None)


def of_archive(name: str, members: list[str]) -> str | None:
    """What an archive with these members is, if it is a format of its own."""
    leaves = {member.rpartition("/")[2] for member in members}
    return tensorflow(name) if leaves & {"model.weights.h5", "saved_model.pb"} else None
