"""The table of all formats, and what can be looked up in it."""

from collections.abc import Iterator

from explorer.core.checkpoint import Format
from explorer.core.files import File
from explorer.core.speed import imported
from explorer.formats.spec import FormatSpec, Reader, Target

# A file is read as the first format that it starts like, and users are offered the formats in this order.
TABLE = (
    "explorer.formats.pytorch.specs:TORCH",
    "explorer.formats.containers.specs:ZIP",
    "explorer.formats.pytorch.specs:TORCH_LEGACY",
    "explorer.formats.paddle.specs:PADDLE",
    # Before plain pickles: the length of its header can begin with the same two bytes.
    "explorer.formats.safetensors.specs:SAFETENSORS",
    "explorer.formats.numpy.specs:NPZ",
    "explorer.formats.numpy.specs:NPY",
    "explorer.formats.numpy.specs:CSV",
    "explorer.formats.paddle.specs:PICKLE",
    "explorer.formats.paddle.specs:TORCH_PICKLE",
    "explorer.formats.paddle.specs:JOBLIB",
    "explorer.formats.paddle.specs:PADDLE_INFERENCE",
    "explorer.formats.pytorch.specs:TORCH_TAR",
    "explorer.formats.pytorch.specs:TORCHSCRIPT",
    "explorer.formats.pytorch.specs:TORCH_PACKAGE",
    "explorer.formats.pytorch.specs:TORCH_EXPORT",
    # Before the compressed streams: a tar starts with a file's name, which can be anything.
    "explorer.formats.containers.specs:TAR",
    "explorer.formats.containers.specs:GZIP",
    "explorer.formats.containers.specs:ZLIB",
    "explorer.formats.containers.specs:SEQUENCE",
)
# No file starts like these, and none is exported to. Folders' layouts open them, or hold them.
_OF_FOLDERS = (
    "explorer.formats.folders.specs:SHARDED",
    "explorer.formats.folders.specs:TRAINER_FOLDER",
    "explorer.formats.folders.hugging_face.specs:PIPELINE",
    "explorer.formats.folders.speechbrain.specs:SPEECHBRAIN",
    "explorer.formats.folders.specs:PADDLE_PAIR",
    "explorer.formats.folders.specs:TORCH_DISTRIBUTED",
    "explorer.formats.folders.deepspeed.specs:DEEPSPEED",
    "explorer.formats.folders.paddle.specs:PADDLENLP_FOLDER",
    "explorer.formats.folders.specs:PADDLE_SET",
    "explorer.formats.folders.paddle.specs:PADDLE_DISTRIBUTED",
    "explorer.formats.folders.distributed.specs:TORCH_RANKS",
    "explorer.formats.paddle.specs:PADDLE_TENSOR_FILES",
    "explorer.formats.json_files:JSON",
    "explorer.formats.yaml_files:YAML",
    "explorer.formats.folders.speechbrain.specs:EPOCH_COUNTER",
)
# How much of a file's start `sniff` is given.
HEAD_BYTES = 512


def all_formats() -> Iterator[FormatSpec]:
    """A spec is imported when it is reached, so a search that ends early loads few."""
    return map(imported, TABLE + _OF_FOLDERS)


def _file_formats() -> Iterator[FormatSpec]:
    return map(imported, TABLE)


def head_of(file: File) -> bytes:
    return bytes(file.read(0, min(file.size, HEAD_BYTES)))


def sniffed(head: bytes) -> FormatSpec | None:
    """The format of a file that starts so."""
    for spec in _file_formats():
        if spec.sniff and spec.sniff(head):
            return spec
    return None


def reader_for(head: bytes) -> Reader | None:
    spec = sniffed(head)
    return spec.read if spec else None


def spec_of(format: Format) -> FormatSpec:
    """The spec behind a checkpoint's `format`, to which its reader may have added what the file says."""
    for spec in all_formats():
        if spec.identity == format:
            return spec
    return next(spec for spec in all_formats() if spec.identity.name == format.name)


def export_targets() -> dict[str, Target]:
    """The formats that a checkpoint can be exported to, by name."""
    return {spec.name: spec for spec in _file_formats() if isinstance(spec, Target) and spec.holds != "other"}


def saving_target(format: Format) -> Target | None:
    """The format in which edits to such a file are saved."""
    spec = spec_of(format)
    if spec.saved_as:
        return export_targets()[spec.saved_as]
    return spec if isinstance(spec, Target) and spec.holds != "tensor" else None


def checkpoint_suffixes() -> tuple[str, ...]:
    """Of every file that may open as a checkpoint."""
    return tuple(suffix for spec in _checkpoint_formats() for suffix in spec.suffixes)


def sure_suffixes() -> tuple[str, ...]:
    """Those that promise a checkpoint. Others, such as .bin and .state, are given to all sorts of files."""
    return tuple(suffix for spec in all_formats() for suffix in spec.sure_suffixes)


def run_suffixes() -> tuple[str, ...]:
    """Those that the checkpoints of a run usually have."""
    usual = (spec for spec in _checkpoint_formats() if not spec.is_general_purpose)
    return tuple(suffix for spec in usual for suffix in spec.suffixes if suffix not in spec.minor_suffixes)


def general_suffixes() -> tuple[str, ...]:
    """Those under which results and data sets are more common than checkpoints."""
    general = (spec for spec in _checkpoint_formats() if spec.is_general_purpose)
    return tuple(suffix for spec in general for suffix in spec.suffixes)


def state_suffixes() -> dict[str, str]:
    """For the suffix of a file of weights, that of the optimizer's file beside it."""
    return {weights: state for spec in _file_formats() for weights, state in spec.state_suffixes.items()}


def _checkpoint_formats() -> list[FormatSpec]:
    return [spec for spec in all_formats() if not isinstance(spec, Target) or _reopens(spec)]


def _reopens(target: Target) -> bool:
    return target.holds != "other" and target.compare is None
