"""The folder layouts of torch.distributed.checkpoint and FSDP."""

from explorer.core.checkpoint import Checkpoint
from explorer.formats.folders.distributed.index import open_distributed
from explorer.formats.folders.folder import DISTRIBUTED_SUFFIX, Folder, FolderLayout, Opener


def _is_distributed(folder: Folder) -> bool:
    return folder.has_distributed_index or bool(folder.ending(DISTRIBUTED_SUFFIX))


def _open_distributed(folder: Folder, open_path: Opener) -> Checkpoint:
    return open_distributed(folder.path, open_path)


FOLDER_LAYOUTS = (FolderLayout(_is_distributed, _open_distributed),)
