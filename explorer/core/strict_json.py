"""JSON that any parser reads: NaN and the infinities become text."""

import json
import math
from collections.abc import Iterator
from typing import Any

_ROWS_AT_ONCE = 1000


def strict_json(document: dict[str, Any]) -> Iterator[str]:
    """In pieces, as the whole text for 100,000 tensors would take as much memory as their tree."""
    yield "{"
    for at, (key, value) in enumerate(document.items()):
        yield f"{', ' if at else ''}{json.dumps(key)}: "
        if isinstance(value, list):
            yield "["
            for start in range(0, len(value), _ROWS_AT_ONCE):
                yield (", " if start else "") + _text(value[start : start + _ROWS_AT_ONCE])[1:-1]
            yield "]"
        else:
            yield _text(value)
    yield "}\n"


def _text(value: Any) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:
        return json.dumps(_finite(value))


def _finite(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return [_finite(item) for item in value] if isinstance(value, list | tuple) else value
