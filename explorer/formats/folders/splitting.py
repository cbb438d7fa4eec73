"""Splits weights into Hugging Face shards, and makes their names and their index."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.tensor import Tensor
from explorer.formats.folders.specs import INDEX_SUFFIX
from explorer.formats.quantized import quantized_among

_SIZE = r"(?P<number>\d{1,20}(?:\.\d+)?) *(?:(?P<prefix>[kmgt])(?P<binary>i?))?b?"
_POWERS = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}


def parse_size(given: int | str) -> int:
    size = 0
    if match := re.fullmatch(_SIZE, str(given).strip().lower()):
        base = 1024 if match["binary"] else 1000
        size = int(float(match["number"]) * base ** _POWERS[match["prefix"]])
    if size < 1:
        raise Refused(tr('"{typed}" is not a shard size. Type one like 5GB, 500MiB or 1000000.', typed=given))
    return size


def split(weights: dict[str, Any], limit: int) -> list[dict[str, Any]]:
    """In order. A tensor larger than the limit gets a shard of its own, which its scales share."""
    shards: list[dict[str, Any]] = [{}]
    filled = 0
    for together in _inseparable(weights):
        size = sum(value.nbytes for value in together.values() if isinstance(value, Tensor))
        if shards[-1] and filled + size > limit:
            shards.append({})
            filled = 0
        shards[-1].update(together)
        filled += size
    return shards


def _inseparable(weights: dict[str, Any]) -> Iterable[dict[str, Any]]:
    """Loaders look for the scales of quantized codes in the same shard."""
    owners = {key: one.key for one in quantized_among(weights) for key in one.scale_keys}
    groups: dict[str, dict[str, Any]] = {}
    for key, value in weights.items():
        groups.setdefault(owners.get(key, key), {})[key] = value
    return groups.values()


def shard_name(whole: Path, number: int, count: int) -> str:
    return f"{whole.stem}-{number + 1:05}-of-{count:05}{whole.suffix}"


def index_path(whole: Path) -> Path:
    return whole.with_name(whole.name + INDEX_SUFFIX)


def index_of(shards: dict[str, dict[str, Any]]) -> dict[str, Any]:
    total = sum(
        value.nbytes for shard in shards.values() for value in shard.values() if isinstance(value, Tensor)
    )
    return {
        "metadata": {"total_size": total},
        "weight_map": {key: name for name, shard in shards.items() for key in shard},
    }
