"""What a model's config says of its attention: how many heads, and in which order the fused rows lie."""

from collections.abc import Iterator
from typing import Any

from explorer.convert.fitting.choices import CONCATENATED, INTERLEAVED, Heads
from explorer.convert.fitting.side import Side

_QUERY_HEADS = ("num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads")
_KEY_VALUE_HEADS = ("num_key_value_heads", "num_kv_heads", "n_kv_heads", "n_head_kv")
_WIDTHS = ("hidden_size", "n_embd", "d_model", "embed_dim", "dim")

# By the fused layer's own name: the row order in each model_type.
_IN_TRANSFORMERS = {
    "qkv_proj": dict.fromkeys(("phi3", "phi4_multimodal", "openelm"), CONCATENATED),
    "Wqkv": dict.fromkeys(("mpt", "dbrx", "modernbert", "nomic_bert"), CONCATENATED),
    "W_pack": {"baichuan": CONCATENATED},
    "wqkv": {"internlm2": INTERLEAVED},
    "c_attn": {"gpt_bigcode": INTERLEAVED},
    "query_key_value": dict.fromkeys(
        ("gpt_neox", "gpt_neox_japanese", "bloom", "falcon", "persimmon", "fuyu"), INTERLEAVED
    ),
}
_IN_PADDLENLP = {
    "qkv_proj": dict.fromkeys(("llama", "qwen2", "qwen2_moe", "gpt"), INTERLEAVED),
    "query_key_value": {"bloom": INTERLEAVED},
}


def stated_order(side: Side, own_name: str) -> tuple[str, str] | None:
    """The row order, and the model_type that has it."""
    orders = (_IN_PADDLENLP if side.is_paddle else _IN_TRANSFORMERS).get(own_name, {})
    model_type = side.config.values.get("model_type") if orders and side.config.is_own else None
    return (orders[model_type], model_type) if type(model_type) is str and model_type in orders else None


def stated_heads(side: Side, width: int) -> set[Heads]:
    """For attention with inputs of this width. A config may describe several parts of a model."""
    found = set()
    for config in _with_parts(side.config.values):
        query = _count(config, _QUERY_HEADS)
        if query and _count(config, _WIDTHS) in (None, width):
            found.add(Heads(query, _key_value_heads(config)))
    return found


def _key_value_heads(config: dict[str, Any]) -> int | None:
    # Falcon's newer layers ignore multi_query, and its older ones ignore the count.
    if config.get("multi_query") is True and config.get("new_decoder_architecture") is not True:
        return 1
    if config.get("multi_query_attention") is True:
        return _count(config, ("multi_query_group_num",))
    attention = config.get("attn_config")
    return _count(config, _KEY_VALUE_HEADS) or _count(attention, ("kv_n_heads",))


def _with_parts(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield config
    yield from (value for value in config.values() if isinstance(value, dict))


def _count(config: object, keys: tuple[str, ...]) -> int | None:
    values = (config.get(key) for key in keys) if isinstance(config, dict) else ()
    counts = (value for value in values if isinstance(value, int | float) and not isinstance(value, bool))
    return next((int(count) for count in counts if count > 0 and count % 1 == 0), None)
