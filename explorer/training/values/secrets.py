"""Keeps the tokens and passwords that a script saved with its arguments off the screen and out of logs."""

import math
import re
from typing import Any

from explorer.core.tree import key_text

# Not translated: it stands in JSON too.
HIDDEN = "(hidden)"

# A tokenizer's tokens, such as eos_token, are no secrets.
_TOKENS = tuple(
    f"{owner}token"
    for owner in ("hub", "hf", "huggingface", "auth", "access", "api", "session", "github", "wandb", "bearer")
)
_KEYS = ("apikey", "accesskey", "secretkey", "privatekey", "wandbkey")
_ENDINGS = (*_TOKENS, *_KEYS, "secret", "password", "passwd", "credentials", "authorization")
# A token of the Hugging Face Hub, and the password in a URL.
_WITHIN_TEXT = r"\bhf_[A-Za-z0-9]{30,}|(?<=://)[^/\s@:]*:[^/\s@]+(?=@)"
_MAY_HOLD_TEXT = frozenset({str, dict, list})
# A longer dict or list is data, such as a vocabulary.
_MAX_ARGUMENTS = 1000


def without_secrets(value: Any, path: str = "", levels: float = math.inf) -> Any:
    """`value` as it may be shown. Give `levels` for a part of a tree, which may be huge or hold itself."""
    if type(value) not in (dict, list):
        return _unless_secret(value, path) if type(value) is str and value else value
    if not levels or (levels < math.inf and len(value) > _MAX_ARGUMENTS):
        return value
    if _MAY_HOLD_TEXT.isdisjoint(map(type, value.values() if type(value) is dict else value)):
        return value
    if type(value) is dict:
        return {key: without_secrets(item, key_text(key, 0), levels - 1) for key, item in value.items()}
    return [without_secrets(item, path, levels - 1) for item in value]


def _unless_secret(value: str, path: str) -> str:
    name = "".join(filter(str.isalnum, path.rpartition("/")[2].lower()))
    if name == "token" or name.endswith(_ENDINGS):
        return HIDDEN
    return re.sub(_WITHIN_TEXT, HIDDEN, value) if "hf_" in value or "@" in value else value
