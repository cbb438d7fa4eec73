"""The specs of .npz, .npy and CSV."""

from explorer.core.checkpoint import Format
from explorer.core.messages import tr
from explorer.core.speed import Lazy
from explorer.core.tensor import Tensor
from explorer.formats.spec import Target
from explorer.formats.zip.archive import Listing

NPY_SIGNATURE = b"\x93NUMPY"
MAX_HEADER_BYTES = 10_240


def _has_only_arrays(listing: Listing) -> bool:
    return bool(listing.members) and all(name.endswith(".npy") for name in listing.members)


def _has_numpy_type(tensor: Tensor) -> bool:
    return tensor.dtype.numpy_code is not None


def _note_on_axes(tensor: Tensor) -> str | None:
    if len(tensor.shape) <= 2:
        return None
    return tr(
        "CSV has two axes: each line holds one run of the last axis of {shape}.", shape=list(tensor.shape)
    )


NPZ = Target(
    name="npz",
    title="NumPy .npz",
    opens_as=Format("npz", "NumPy", None),
    suffixes=(".npz",),
    sure_suffixes=(".npz",),
    is_general_purpose=True,
    sniff_zip=_has_only_arrays,
    read_zip=Lazy("explorer.formats.numpy.reader:read_npz"),
    write=Lazy("explorer.formats.numpy.writer:write_npz"),
    holds="names",
    can_hold=_has_numpy_type,
    holds_metadata="any",
    index_bytes=300,
    loader=lambda written: "numpy",
    loader_packages=("numpy",),
)
NPY = Target(
    name="npy",
    title="NumPy .npy",
    opens_as=Format("npy", "NumPy", None),
    suffixes=(".npy",),
    sure_suffixes=(".npy",),
    is_general_purpose=True,
    sniff=lambda head: head.startswith(NPY_SIGNATURE),
    read=Lazy("explorer.formats.numpy.reader:read_npy"),
    write=Lazy("explorer.formats.numpy.writer:write_npy"),
    holds="tensor",
    can_hold=_has_numpy_type,
    loader=NPZ.loader,
    loader_packages=NPZ.loader_packages,
)
CSV = Target(
    name="csv",
    title="CSV",
    suffixes=(".csv",),
    write=Lazy("explorer.formats.numpy.csv:write_csv"),
    holds="tensor",
    can_hold=lambda tensor: tensor.dtype.kind in ("float", "int", "bool"),
    note_on=_note_on_axes,
    compare=Lazy("explorer.formats.numpy.csv:compare_cells"),
)
