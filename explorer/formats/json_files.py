"""JSON that goes with checkpoints: shard indexes, a trainer's state, recipes.

Every listing loads this module, and few read JSON, so the parser is imported where it is used.
"""

from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import PastLimit, Unreadable
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.failures import parsing
from explorer.formats.spec import Contents, Target, Write
from explorer.storage.locations import open_source

MAX_JSON_BYTES = 256 << 20


def open_json(path: Location) -> Checkpoint:
    file = open_source(path)
    with parsing(file):
        return read_json(file)


def fields_in_json(path: Location) -> dict[str, Any]:
    """Empty if the file holds something other than a dict."""
    with open_json(path) as opened:
        return opened.root if isinstance(opened.root, dict) else {}


def read_json(file: File) -> Checkpoint:
    import json

    name = file.path.name
    if file.size > MAX_JSON_BYTES:
        raise PastLimit(tr("it is JSON of more than 256 MiB"))
    if not file.size:
        raise Unreadable(tr("{name} is empty.", name=name))
    try:
        return Checkpoint.of(file, JSON.identity, json.loads(file.read(0, file.size)))
    except UnicodeDecodeError:
        raise Unreadable(tr("{name} is not UTF-8 text. Save it again as UTF-8.", name=name)) from None
    except (ValueError, RecursionError) as error:
        raise Unreadable(tr("{name} is not valid JSON: {cause}.", name=name, cause=error)) from None


def is_json(head: bytes) -> bool:
    import json

    return head.decode(json.detect_encoding(head), "ignore").lstrip().startswith("{")


def _write_json(contents: Contents, write: Write) -> None:
    import json

    write(json.dumps(contents.root, indent=2).encode() + b"\n")


# It has no `sniff`, as JSON is no checkpoint: it is read only where an index of shards may be meant.
JSON = Target(name="json", title="JSON", suffixes=(".json",), write=_write_json, holds="other")
