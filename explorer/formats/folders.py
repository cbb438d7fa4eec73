"""Folders that hold one checkpoint in parts, and the JSON files that go with them."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.errors import Unreadable
from explorer.core.source import Buffer, FileSource
from explorer.formats import shards
from explorer.formats.detect import open_file

JSON = Format("json", "JSON", None)
TRAINER = Format("folder", "Hugging Face folder", "torch")
PADDLE_PAIR = Format("folder", "Paddle folder", "paddle")

# In the order that transformers tries them; a folder may hold the same weights in several.
_TRAINER_WEIGHTS = tuple(
    name + index
    for name in ("model.safetensors", "pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin")
    for index in ("", shards.INDEX_SUFFIX)
)
TRAINER_PARTS = (*_TRAINER_WEIGHTS, "optimizer.pt", "scheduler.pt", "trainer_state.json")
_MAX_JSON_BYTES = 256 << 20


def open_checkpoint(path: Path) -> Checkpoint:
    """Read and check the index of a checkpoint. Tensor values stay on disk."""
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where this says no
        return _open_folder(path.absolute())
    return (
        shards.read_sharded(open_json(path), open_file) if path.suffix.lower() == ".json" else open_file(path)
    )


def open_part(path: Path) -> Checkpoint:
    return open_json(path) if path.name == "trainer_state.json" else open_checkpoint(path)


def trainer_parts(folder: Path) -> list[Path]:
    present = [name for name in TRAINER_PARTS if (folder / name).is_file()]
    return [folder / name for at, name in enumerate(present) if not at or name not in _TRAINER_WEIGHTS]


def _open_folder(folder: Path) -> Checkpoint:
    try:
        paddle_files = sorted(
            path for path in folder.iterdir() if path.suffix.lower() in (".pdparams", ".pdopt")
        )
    except OSError as error:
        raise Unreadable(f"Cannot read {folder}: {error.strerror}.") from None
    paths = trainer_parts(folder) or sorted(folder.glob("*" + shards.INDEX_SUFFIX))[:2]
    if len(paths) == 1:
        return open_checkpoint(paths[0])
    if paths:
        format = TRAINER
    elif paddle_files and len({path.suffix.lower() for path in paddle_files}) == len(paddle_files):
        paths, format = paddle_files[::-1], PADDLE_PAIR
    else:
        raise Unreadable(f"{folder} is a folder, but not one checkpoint in parts. Open a file inside it.")
    return Checkpoint.joining(folder, format, {path.name: open_part(path) for path in paths})


def open_json(path: Path) -> Checkpoint:
    file = FileSource(path)
    if file.size > _MAX_JSON_BYTES:
        raise Unreadable(f"{path.name} is larger than the limit of 256 MiB for JSON.")
    try:
        return Checkpoint.of(file, JSON, json.loads(file.read(0, file.size)))
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"{path.name} is not valid JSON: {error}.") from None


def write_json(root: Any, write: Callable[[Buffer], None]) -> None:
    write(json.dumps(root, indent=2).encode() + b"\n")
