"""The common exports, by name."""

from typing import NamedTuple

from explorer.core.messages import tr


class Preset(NamedTuple):
    name: str
    description: str
    # What is added to the suggested file name.
    tag: str
    # None keeps the source's format.
    to: str | None = None
    weights_only: bool = False
    dtype: str | None = None
    model_folder: bool = False


CLEAN_WEIGHTS = Preset(
    tr("Clean weights"),
    tr("The bare state_dict for the CPU: no optimizer, no wrappers."),
    "_weights",
    weights_only=True,
)
SAME_ON_CPU = Preset(
    tr("Same checkpoint on CPU"),
    tr("Everything, with no GPU tags or settings, so that it resumes anywhere."),
    "_cpu",
)
TO_PADDLE = Preset(tr("To Paddle"), tr("A .pdparams, and a .pdopt if there is an optimizer."), "", "paddle")
MODEL_FOLDER = Preset(
    tr("Model folder"),
    tr("A folder that from_pretrained loads: the weights, with the source's config and tokenizer."),
    "_model",
    "safetensors",
    model_folder=True,
)
PRESETS = (
    CLEAN_WEIGHTS,
    MODEL_FOLDER,
    SAME_ON_CPU,
    TO_PADDLE,
    Preset(tr("To PyTorch"), tr("A torch file, with the optimizer if there is one."), "", "torch"),
    Preset(
        tr("To safetensors"),
        tr("Clean weights in the format that Hugging Face uses."),
        "",
        "safetensors",
        weights_only=True,
    ),
    Preset(
        tr("Half precision"),
        tr("Clean weights in float16, at half the size."),
        "_fp16",
        weights_only=True,
        dtype="float16",
    ),
)
