"""What a merge changes in a model's config: its vocabulary, its ties, its head."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from explorer.convert.lora.base import CLASSIFIER, OF_THE_VOCABULARY, Base
from explorer.convert.lora.placing import Placed
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.tensor import Tensor

# How transformers' class for each of peft's tasks ends.
_CLASSES = {
    "SEQ_CLS": "ForSequenceClassification",
    "TOKEN_CLS": "ForTokenClassification",
    "QUESTION_ANS": "ForQuestionAnswering",
}
_ENDING_OF_A_CLASS = r"(For[A-Z]\w*|(LMHead)?Model)$"
_WITH_A_LANGUAGE_HEAD = r"LM|ConditionalGeneration|PreTraining"


def changes_for(
    base: Base, adapters: Sequence[Placed], weights: Mapping[str, Tensor], is_untied: bool
) -> dict[str, Any]:
    """The new values of top-level keys. `weights` are those that the merge changes or adds."""
    changes: dict[str, Any] = {}
    if (size := _vocabulary_size(base, weights)) is not None:
        changes["vocab_size"] = size
    if is_untied and base.implied:
        changes["tie_word_embeddings"] = False
    if "model_type" not in base.config:
        return changes
    if type(inner := base.config.get("text_config")) is dict and changes:
        # A model of several kinds of input has its vocabulary there.
        changes["text_config"] = inner | changes
        if "vocab_size" not in base.config:
            changes.pop("vocab_size", None)
    return changes | _of_a_new_head(base, adapters, weights)


def has_language_head(base: Base, adapters: Sequence[Placed]) -> bool:
    if tasks := [task for adapter in adapters if (task := adapter.config.get("task_type"))]:
        return str(tasks[0]).endswith("_LM")
    return re.search(_WITH_A_LANGUAGE_HEAD, _class_of(base, adapters)) is not None


def _class_of(base: Base, adapters: Sequence[Placed]) -> str:
    """The class that the adapters were trained in, as far as a file tells."""
    match base.config.get("architectures"):
        case [str(own), *_]:
            pass
        case _:
            own = ""
    for adapter in adapters:
        match adapter.config:
            case {"task_type": str(task)} if task in _CLASSES and own:
                return re.sub(_ENDING_OF_A_CLASS, _CLASSES[task], own)
            case {"auto_mapping": {"base_model_class": str(trained)}}:
                return trained
    return own


def _vocabulary_size(base: Base, weights: Mapping[str, Tensor]) -> int | None:
    """None unless it has changed."""
    sizes = {
        key: (old.shape[0], weights.get(key, old).shape[0])
        for key, old in base.weights.items()
        if (key in base.stored or key in weights) and old.shape and re.search(OF_THE_VOCABULARY, key)
    }
    resized = next((pair for pair in sizes.values() if pair[0] != pair[1]), None)
    if resized is None:
        return None
    if others := [key for key, (old, new) in sizes.items() if old == resized[0] and new != resized[1]]:
        raise Refused(
            tr(
                "The adapter has {count:,} tokens, but lacks the weights {keys} for them.",
                count=resized[1],
                keys=text.some(others),
            )
        )
    return resized[1]


def _of_a_new_head(base: Base, adapters: Sequence[Placed], weights: Mapping[str, Tensor]) -> dict[str, Any]:
    heads = [
        one.shape[0]
        for key, one in weights.items()
        if re.search(CLASSIFIER, key)
        and one.shape
        and (key not in base.stored or base.stored[key].shape != one.shape)
    ]
    if not heads:
        return {}
    changes: dict[str, Any] = {}
    if name := _class_of(base, adapters):
        changes["architectures"] = [name]
    if type(old := base.config.get("id2label")) is not dict or len(old) != heads[-1]:
        # The adapter does not hold the labels' names. These are the ones that transformers makes up.
        labels = [f"LABEL_{number}" for number in range(heads[-1])]
        changes["id2label"] = {str(number): label for number, label in enumerate(labels)}
        changes["label2id"] = {label: number for number, label in enumerate(labels)}
        changes |= {key: len(labels) for key in ("num_labels", "_num_labels") if key in base.config}
    return changes
