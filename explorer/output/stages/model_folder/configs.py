"""Brings a model's config up to date with the weights that are written beside it."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from explorer.core.tensor import Tensor

QUANTIZATION = "quantization_config"
_OF_QUANTIZATION = (QUANTIZATION, "compression_config", "_pre_quantization_dtype")
_DTYPE_KEYS = ("dtype", "torch_dtype")
_MODEL_DTYPES = ("float64", "float32", "float16", "bfloat16")
# It names the file of weights, which has the usual name in the output.
_WEIGHTS_NAME = "transformers_weights"


def usual_dtype(weights: Mapping[str, Any]) -> str | None:
    """The one that most of the values have."""
    counts = Counter[str]()
    for value in weights.values():
        if isinstance(value, Tensor) and value.dtype.name in _MODEL_DTYPES:
            counts[value.dtype.name] += value.numel
    return max(counts, key=counts.__getitem__, default=None)


def is_before_transformers_5(config: dict[str, Any]) -> bool:
    return str(config.get("transformers_version")).startswith("4.")


def is_quantized(config: dict[str, Any]) -> bool:
    return any(one.get(QUANTIZATION) for one in _with_sub_configs(config))


def updated(config: dict[str, Any], dtype: str | None, is_cast: bool, is_decoded: bool) -> dict[str, Any]:
    """`dtype` is None where the config's own stays."""
    config = copy.deepcopy(config)
    config.pop(_WEIGHTS_NAME, None)
    if is_cast and "model_type" in config and config.keys().isdisjoint(_DTYPE_KEYS):
        config["torch_dtype" if is_before_transformers_5(config) else "dtype"] = None
    for one in _with_sub_configs(config):
        if is_decoded:
            for key in _OF_QUANTIZATION:
                one.pop(key, None)
        for key in _DTYPE_KEYS:
            # A sub-config without a dtype takes the model's.
            if dtype and key in one and (one is config or one[key] in _MODEL_DTYPES):
                one[key] = dtype
    return config


def _with_sub_configs(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    pending = [config]
    while pending:
        one = pending.pop()
        yield one
        pending += (
            value for key, value in one.items() if type(value) is dict and key not in _OF_QUANTIZATION
        )


def changed_keys(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """At the top level. Values are compared as they are spelled, as a config may hold NaN."""
    return [key for key in old | new if repr(old.get(key, ...)) != repr(new.get(key, ...))]
