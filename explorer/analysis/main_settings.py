"""Picks the few settings of a file that a person looks for first."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from explorer.core.tree import join

# Not translated: keys.
_OF_TRAINING = """
    learning_rate unet_lr text_encoder_lr lr_scheduler_type lr_scheduler warmup_steps warmup_ratio optim
    optimizer weight_decay max_grad_norm per_device_train_batch_size gradient_accumulation_steps max_steps
    max_train_steps num_train_epochs num_epochs bf16 fp16 mixed_precision gradient_checkpointing stage fsdp
    seed
"""
# Not translated: keys.
_OF_MODELS = """
    architectures _class_name model_type hidden_size n_embd d_model dim num_hidden_layers n_layer n_layers
    num_layers num_attention_heads n_head n_heads num_heads num_key_value_heads intermediate_size vocab_size
    max_position_embeddings sample_size in_channels latent_channels cross_attention_dim block_out_channels
    dtype torch_dtype tie_word_embeddings quant_method
    load_in_4bit load_in_8bit bits num_train_timesteps beta_schedule prediction_type
"""
# Not translated: keys.
_OF_ADAPTERS = """
    peft_type network_module r network_dim lora_alpha network_alpha lora_dropout use_rslora use_dora
    target_modules modules_to_save base_model_name_or_path base_model_version sd_model_name
"""
# Not translated: keys, some with the key above them.
_OF_DEEPSPEED = """
    train_batch_size train_micro_batch_size_per_gpu gradient_clipping bf16/enabled fp16/enabled optimizer/type
    scheduler/type offload_optimizer/device offload_param/device
"""
# In the order in which they are shown.
_NOTABLE = (_OF_ADAPTERS + _OF_MODELS + _OF_TRAINING + _OF_DEEPSPEED).split()
# A file with fewer notable settings than this is of an unknown kind, and shows its first ones too.
_FEW = 3
_FIRST = 6
_MAX_DEPTH = 2
_MAX_SEARCHED = 2000


def leaves(values: dict[str, Any], start: str = "") -> Iterator[tuple[str, Any]]:
    """Every setting with its path, outermost first. A list of plain values is one setting."""
    pending: deque[tuple[str, Any]] = deque([(start, values)])
    while pending:
        path, branch = pending.popleft()
        for key, value in branch.items() if type(branch) is dict else enumerate(branch):
            if _is_branch(value):
                pending.append((join(path, key), value))
            else:
                yield join(path, key), value


def _is_branch(value: Any) -> bool:
    if type(value) is list:
        return any(type(item) in (dict, list) for item in value)
    return type(value) is dict and bool(value)


def main_settings(values: dict[str, Any]) -> dict[str, Any]:
    """By their paths. What is switched off or left empty is passed over."""
    in_use = {path: value for path, value in islice(leaves(values), _MAX_SEARCHED) if _is_in_use(value)}
    outermost: dict[str, str] = {}
    for path in in_use:
        # Deep inside the Trainer's arguments, its plugins repeat them.
        if path.count("/") <= _MAX_DEPTH:
            outermost.setdefault(_bare_name(path), path)
            outermost.setdefault("/".join(path.split("/")[-2:]), path)
    chosen = [outermost[name] for name in _NOTABLE if name in outermost]
    if len(chosen) < _FEW:
        chosen += islice((path for path in in_use if _is_prominent(path)), _FIRST)
    return {path: in_use[path] for path in chosen}


def _is_prominent(path: str) -> bool:
    return not path.startswith("_") and path.count("/") < _MAX_DEPTH


def _is_in_use(value: Any) -> bool:
    if type(value) is list:  # diffusers lists an absent part as [None, None]
        return any(item is not None for item in value)
    # The Trainer spells an unset max_steps as -1, and kohya spells None as text.
    return bool(value) and value not in (-1, "None", "no", "none", "auto")


def _bare_name(path: str) -> str:
    """kohya puts ss_ before each name, and diffusers the part that an adapter is for."""
    return path.rpartition("/")[2].rpartition(".")[2].removeprefix("ss_")
