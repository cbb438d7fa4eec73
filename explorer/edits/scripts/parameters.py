"""What the file shows of the parameters that a script will see."""

from explorer.core.checkpoint import Checkpoint
from explorer.edits.depths import ParameterDepths
from explorer.edits.scripts.rules import LayerDecay, ScriptGroup
from explorer.training.adapters.discovery import adapter_in
from explorer.training.naming.results import Naming
from explorer.training.run.settings import CONFIG, settings_in
from explorer.training.weights.wrappers import unwrapped

# transformers 5 saves many models under other names than their parameters have. These keep theirs.
SAVED_UNDER_OWN_NAMES = frozenset(
    {
        *("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "phi3", "gpt2", "opt"),
        *("bert", "roberta", "distilbert", "t5", "bart", "resnet"),
    }
)


def parameter_ranks(naming: Naming) -> dict[str, int] | None:
    """The number of axes of each of the model's parameters. None unless the file has them all."""
    if len(naming.models) != 1 or not all(name and name.weight for name in naming.names):
        return None
    (model,) = naming.models
    trained = {name.weight.key for name in naming.names if name and name.weight}
    if any(
        name and name.weight and unwrapped(name.text) != unwrapped(name.weight.key) for name in naming.names
    ):
        return None
    keys = [key for key in model.tensors if key in trained or key in model.parameters]
    ranks = {unwrapped(key): len(model.tensors[key].shape) for key in keys}
    return ranks if len(ranks) == len(keys) else None


def holds_only_an_adapter(checkpoint: Checkpoint) -> bool:
    """peft then leaves out the base model's weights, and the adapter's name from those that it saves."""
    return adapter_in(checkpoint) is not None


def saves_own_names(checkpoint: Checkpoint) -> bool:
    """Whether the keys in a Trainer's folder are known to be the parameters' names."""
    config = settings_in(checkpoint, CONFIG)
    # A model that was loaded under BERT's first names for a norm is saved under them again.
    if any(path.endswith("LayerNorm.gamma") for path, _ in checkpoint.tensors):
        return False
    is_before_renaming = str(config.get("transformers_version")).startswith("4.")
    return is_before_renaming or str(config.get("model_type")) in SAVED_UNDER_OWN_NAMES


def layer_decay_in(
    depths: ParameterDepths, naming: Naming, groups: list[ScriptGroup], key: str
) -> LayerDecay | None:
    """The layer-wise decay that this setting of the groups has, if it has one."""
    values = {name: group.settings.get(key) for group in groups for name in group.names}
    if not all(type(value) in (int, float) for value in values.values()):
        return None
    factor = depths.decay_in([values.get(unwrapped(name.text)) if name else None for name in naming.names])
    if factor == 1:
        return None
    return LayerDecay(key, factor, [unwrapped(block) for block in depths.blocks])
