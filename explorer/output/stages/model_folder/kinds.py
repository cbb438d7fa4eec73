"""The kinds of folder that a from_pretrained loads, and the names that each looks for."""

from typing import NamedTuple

from explorer.formats.folders.paddle import nlp_files
from explorer.output.stages.model_folder import adapters
from explorer.output.stages.model_folder.source_files import ModelFiles
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG


class Kind(NamedTuple):
    # The name of its weights as safetensors, if it loads those, and in its framework's own format.
    safetensors: str | None
    own: str
    config: str | None

    @property
    def is_adapter(self) -> bool:
        return self.config != CONFIG


TRANSFORMERS = Kind("model.safetensors", "pytorch_model.bin", CONFIG)
PEFT = Kind("adapter_model.safetensors", "adapter_model.bin", ADAPTER_CONFIG)
DIFFUSERS = Kind("diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.bin", CONFIG)
DIFFUSERS_LORA = Kind("pytorch_lora_weights.safetensors", "pytorch_lora_weights.bin", None)
PADDLENLP = Kind("model.safetensors", nlp_files.MODEL, CONFIG)


def kind_of(files: ModelFiles, keys: list[str], layout: str | None) -> Kind:
    if layout == "paddle":
        return _paddle_kind(files)
    is_adapted = adapters.is_in_training_form(keys) or adapters.has_peft_names(keys)
    if _is_named_as(files, PEFT) or (ADAPTER_CONFIG in files.configs and is_adapted):
        return PEFT
    if _is_named_as(files, DIFFUSERS_LORA):
        return DIFFUSERS_LORA
    return DIFFUSERS if "_class_name" in files.config or _is_named_as(files, DIFFUSERS) else TRANSFORMERS


def _is_named_as(files: ModelFiles, kind: Kind) -> bool:
    return files.weights.name.startswith(kind.own.partition(".")[0])


def _paddle_kind(files: ModelFiles) -> Kind:
    is_adapter = not files.weights.name.startswith("model")
    for name, config in nlp_files.ADAPTERS.items():
        if files.weights.name == name or (is_adapter and config in files.configs):
            return Kind(None, name, config)
    return PADDLENLP
