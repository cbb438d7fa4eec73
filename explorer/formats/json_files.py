"""JSON that goes with checkpoints: shard indexes, a trainer's state, recipes."""

import json
from collections.abc import Callable
from typing import Any

from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.errors import PastLimit, Unreadable
from explorer.core.files import File
from explorer.core.source import Buffer

JSON = Format("json", "JSON", None)
MAX_JSON_BYTES = 256 << 20


def read_json(file: File) -> Checkpoint:
    if file.size > MAX_JSON_BYTES:
        raise PastLimit("it is JSON of more than 256 MiB")
    if not file.size:
        raise Unreadable(f"{file.path.name} is empty.")
    try:
        return Checkpoint.of(file, JSON, json.loads(file.read(0, file.size)))
    except UnicodeDecodeError:
        raise Unreadable(f"{file.path.name} is not UTF-8 text. Save it again as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"{file.path.name} is not valid JSON: {error}.") from None


def is_json(head: bytes) -> bool:
    return head.decode(json.detect_encoding(head), "ignore").lstrip().startswith("{")


def write_json(root: Any, write: Callable[[Buffer], None]) -> None:
    write(json.dumps(root, indent=2).encode() + b"\n")
