"""The specs of torch's formats."""

import pickle

from explorer.core.checkpoint import Format
from explorer.core.messages import tr
from explorer.core.speed import Lazy
from explorer.formats.spec import FormatSpec, Target
from explorer.formats.zip.archive import Listing

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
# Up to torch 2.7, an exported archive has this one program, and no folders.
EARLY_PROGRAM = "serialized_exported_program.json"

_LEGACY_STARTS = tuple(
    pickle.dumps(LEGACY_MAGIC, protocol) for protocol in range(pickle.HIGHEST_PROTOCOL + 1)
)
_BESIDE_THE_PICKLE = ("version", ".data/version", "data/0", "byteorder")
_SAVED_AS_ZIP = tr("The file is saved in torch's zip format, which needs torch 1.6 or later.")


def _folders_with(listing: Listing, record: str) -> list[str]:
    """An archive that was unpacked and packed again may have its records at any depth."""
    folders = [name.removesuffix(record) for name in listing.members if name.endswith(record)]
    return sorted((folder for folder in folders if not folder or folder.endswith("/")), key=len)


def saved_folders(listing: Listing) -> list[str]:
    """The folders that `torch.save` or `torch.jit.save` wrote, the outermost first."""
    return [
        folder
        for folder in _folders_with(listing, "data.pkl")
        if any(folder + name in listing.members for name in _BESIDE_THE_PICKLE)
    ]


def package_folders(listing: Listing) -> list[str]:
    return _folders_with(listing, ".data/extern_modules")


def exported_folders(listing: Listing) -> list[str]:
    return _folders_with(listing, "archive_format") + _folders_with(listing, EARLY_PROGRAM)


TORCH = Target(
    name="torch",
    title="PyTorch",
    framework="torch",
    opens_as=Format("torch-zip", "PyTorch", "torch"),
    suffixes=(".pth", ".pt", ".ckpt", ".bin", ".tar", ".th", ".state"),
    sure_suffixes=(".pth", ".pt", ".ckpt"),
    barred_suffixes={
        ".safetensors": tr(
            "torch.load reads any file named .safetensors as safetensors. Choose another name."
        )
    },
    sniff_zip=lambda listing: bool(saved_folders(listing)),
    read_zip=Lazy("explorer.formats.pytorch.reader:read_saved"),
    recover_zip=Lazy("explorer.formats.pytorch.truncated:read_truncated"),
    records_devices=True,
    write=Lazy("explorer.formats.pytorch.writer:write_torch"),
    write_nested=Lazy("explorer.formats.pytorch.writer:write_torch"),
    holds_torch_tensors=True,
    name_in_folder="pytorch_model.bin",
    index_bytes=320,
    loader=Lazy("explorer.formats.pytorch.safe_globals:loader_for"),
    loader_packages=("torch",),
)
TORCH_LEGACY = FormatSpec(
    name="torch-legacy",
    title=tr("PyTorch (legacy)"),
    framework="torch",
    sniff=lambda head: head.startswith(_LEGACY_STARTS),
    read=Lazy("explorer.formats.pytorch.legacy:read_legacy"),
    records_devices=True,
    saved_as=TORCH.name,
    note_on_saving=_SAVED_AS_ZIP,
    write_nested=TORCH.write,
    nests_without_limit=True,
)
# The reader of tar archives finds it.
TORCH_TAR = FormatSpec(
    name="torch-tar",
    title="PyTorch (tar)",
    framework="torch",
    records_devices=True,
    saved_as=TORCH.name,
    note_on_saving=_SAVED_AS_ZIP,
)
# It is a saved file with more records, so TORCH's reader finds it.
TORCHSCRIPT = FormatSpec(
    name="torchscript",
    title="TorchScript",
    framework="torch",
    records_devices=True,
    constants_path="constants",
)
TORCH_PACKAGE = FormatSpec(
    name="torch-package",
    title="torch.package",
    framework="torch",
    sniff_zip=lambda listing: bool(package_folders(listing)),
    read_zip=Lazy("explorer.formats.pytorch.package:read_package"),
    records_devices=True,
)
TORCH_EXPORT = FormatSpec(
    name="torch-export",
    title=tr("torch.export program"),
    framework="torch",
    suffixes=(".pt2",),
    is_general_purpose=True,
    sniff_zip=lambda listing: bool(exported_folders(listing)),
    read_zip=Lazy("explorer.formats.pytorch.exported:read_exported"),
    records_devices=True,
)
