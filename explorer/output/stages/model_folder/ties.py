"""Leaves out the second names of tied weights, where transformers ties them again when it loads."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from explorer.core.tensor import Tensor
from explorer.output.stages.model_folder.configs import is_before_transformers_5

# The model's class says what is tied, and the file does not hold that. These are so in every class that
# has them. Any other tie is written under each name, which loads too.
_TIED_AGAIN = (
    r"(.*\.)?((lm_head|proj_out|embed_out|vocab_projector)\.weight|(lm_head|predictions)\.decoder\.\w+)"
)
_BESIDE_SHARED = r"(.*\.)?(en|de)coder\.embed_tokens\.weight"
_SHARED = "shared.weight"


def second_names(weights: Mapping[str, Any], config: dict[str, Any]) -> list[str]:
    if not _ties_embeddings(config):
        return []
    names: dict[Hashable, list[str]] = defaultdict(list)
    for key, value in weights.items():
        if isinstance(value, Tensor):
            names[value.identity].append(key)
    found = []
    for keys in (keys for keys in names.values() if len(keys) > 1):
        has_shared = any(key.endswith(_SHARED) for key in keys)
        pattern = f"{_TIED_AGAIN}|{_BESIDE_SHARED}" if has_shared else _TIED_AGAIN
        again = [key for key in keys if re.fullmatch(pattern, key)]
        if len(again) < len(keys):
            found += again
    return found


def _ties_embeddings(config: dict[str, Any]) -> bool:
    """Before version 5, transformers left the key out where it had its default, which was true."""
    is_default_true = is_before_transformers_5(config) and "text_config" not in config
    return config.get("tie_word_embeddings", is_default_true) is True
