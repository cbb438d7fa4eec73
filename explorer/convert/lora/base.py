"""The model that adapters are merged into: its weights, which of them are tied, and how each is laid out."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

from explorer.core.tensor import Tensor
from explorer.formats.folders.pieces import have_same_values
from explorer.training.weights.known_names import CONV1D

# What has a row for each token.
OF_THE_VOCABULARY = (
    r"(^|\.)(shared|embed_(tokens|in|out)|wte|(word|token|tok)_embeddings?|tokens_embed|proj_out|vocab_projector"
    r"|(lm_head|predictions)(\.decoder)?)\.(weight|bias)$"
)
# What has a row for each label.
CLASSIFIER = r"(^|\.)(classifier|score|head|fc|qa_outputs)(\.\d+|\.out_proj)?\.(weight|bias)$"

_INPUT_EMBEDDINGS = (
    "shared",
    "embed_tokens",
    "wte",
    "word_embeddings",
    "embed_in",
    "tokens_embed",
    "embeddings",
)
_HEADS = {"whisper": "proj_out", "gpt_neox": "embed_out", "distilbert": "vocab_projector"}
# BERT and RoBERTa have a head with layers of its own. Its bias is tied too.
_INSIDE_A_HEAD = r"(cls\.predictions|lm_head)\.(transform\.)?dense\.weight"


class Base:
    def __init__(self, weights: Mapping[str, Tensor], config: Mapping[str, Any]) -> None:
        self.config = config
        self.stored = weights
        # The tied weights that transformers leaves out of a file, or saves a second time, and their owners.
        self.implied = dict(self._tied_by_config())
        self.weights = {**weights, **{key: weights[owner] for key, owner in self.implied.items()}}

    def tied_to(self, key: str) -> tuple[str, ...]:
        """All the keys of this weight."""
        return self._keys_by_identity[self.weights[key].identity]

    @cached_property
    def _keys_by_identity(self) -> dict[Hashable, tuple[str, ...]]:
        keys: dict[Hashable, tuple[str, ...]] = defaultdict(tuple)
        for key, tensor in self.weights.items():
            keys[tensor.identity] += (key,)
        return keys

    @cached_property
    def embedding(self) -> str | None:
        """The key of the table of tokens."""
        for name in _INPUT_EMBEDDINGS:
            if keys := [key for key in self.stored if f".{key}".endswith(f".{name}.weight")]:
                return keys[0] if len(keys) == 1 else None
        return None

    def _tied_by_config(self) -> dict[str, str]:
        embedding = self.embedding
        if embedding is None or "model_type" not in self.config:
            return {}
        tied = {}
        if embedding.endswith("shared.weight"):
            body = embedding.removesuffix("shared.weight")
            tied = {f"{body}{side}.embed_tokens.weight": embedding for side in ("encoder", "decoder")}
        if self.config.get("tie_word_embeddings") is not False:
            tied |= self._head(embedding)
        return {
            key: owner
            for key, owner in tied.items()
            if owner in self.stored and (key not in self.stored or self._is_copy(key, owner))
        }

    def _head(self, embedding: str) -> dict[str, str]:
        for key in self.stored:
            if found := re.fullmatch(_INSIDE_A_HEAD, key):
                return {
                    f"{found[1]}.decoder.weight": embedding,
                    f"{found[1]}.decoder.bias": f"{found[1]}.bias",
                }
        head = _HEADS.get(str(self.config["model_type"]), "lm_head") + ".weight"
        return {next((key for key in self.stored if key.endswith(f".{head}")), head): embedding}

    def _is_copy(self, key: str, owner: str) -> bool:
        """Where the config is silent, or transformers 5 loads the file, weights that differ are not tied."""
        ours, theirs = self.stored[key], self.stored[owner]
        return bool(ours.numel) and have_same_values(ours, theirs)

    def keeps_inputs_first(self, key: str) -> bool | None:
        """Whether a matrix is (in, out), as in GPT-2's Conv1D. None where the weights do not show it."""
        module = key.rpartition(".")[0]
        shown = self._shown_by_bias(module)
        if shown is not None or not self._has_conv1d_names:
            return shown
        holder, dot, name = module.rpartition(".")
        if name not in CONV1D:
            return False
        siblings = (self._shown_by_bias(f"{holder}{dot}{other}") for other in sorted(CONV1D))
        return next((one for one in siblings if one is not None), None)

    def _shown_by_bias(self, module: str) -> bool | None:
        weight, bias = self.weights.get(f"{module}.weight"), self.weights.get(f"{module}.bias")
        if weight is None or bias is None or len(weight.shape) != 2 or weight.shape[0] == weight.shape[1]:
            return None
        return bias.shape == weight.shape[1:]

    @cached_property
    def _has_conv1d_names(self) -> bool:
        return any(key.endswith(".c_attn.weight") for key in self.weights)
