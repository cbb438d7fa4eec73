"""Finds the adapter that a checkpoint holds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from explorer.core import text
from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.messages import tr
from explorer.core.run_names import run_name
from explorer.core.tree import join
from explorer.training.adapters import keys, peft_config
from explorer.training.adapters.adapter import AdaptedLayer, Adapter, SavedWeight, Style
from explorer.training.adapters.keys import PEFT_STEM, Key
from explorer.training.adapters.layers import layers_of
from explorer.training.adapters.peft_config import Config
from explorer.training.run.settings import ADAPTER_CONFIG, METADATA, settings_file
from explorer.training.run.settings_values import parsed_texts
from explorer.training.weights.discovery import may_hold_adapter, state_dicts
from explorer.training.weights.state_dict import StateDict

# What peft and diffusers call an adapter's file, in the order in which they look for it.
ADAPTER_FILES = tuple(
    f"{stem}.{suffix}" for stem in (PEFT_STEM, "pytorch_lora_weights") for suffix in ("safetensors", "bin")
)
_DIFFUSERS_CONFIG = "lora_adapter_metadata"
_KOHYA_BASE = ("ss_sd_model_name", "ss_base_model_version", "modelspec.architecture")


@per_checkpoint
def adapter_in(checkpoint: Checkpoint) -> Adapter | None:
    """None for any other checkpoint, also for a whole model that has an adapter's layers inside it."""
    if not may_hold_adapter(checkpoint):
        return None
    models = state_dicts(checkpoint)
    # A Trainer's folder may hold it a second time, in DeepSpeed's or FSDP's files.
    models = [model for model in models if model.path in ADAPTER_FILES] or models
    return _read(checkpoint, models[0]) if len(models) == 1 else None


def _read(checkpoint: Checkpoint, model: StateDict) -> Adapter | None:
    settings = settings_file(checkpoint, ADAPTER_CONFIG)
    is_pefts = settings is not None or any(key.startswith(keys.PEFT_PREFIX) for key in model.tensors)
    parsed = {key: keys.parsed(key, has_components=not is_pefts) for key in model.tensors}
    if not (settings and (model.path or checkpoint.name).startswith(PEFT_STEM)) and not _is_adapter(parsed):
        return None
    metadata = checkpoint.metadata_at(model.path)
    components = {key.component for key in parsed.values()}
    configs = {"": settings.values} if settings else _configs_in(metadata, components)
    tensors = {key: model.tensors[saved] for saved, key in parsed.items()}
    layers, faults = layers_of(tensors, configs or {})
    saved = [
        SavedWeight(key.component, key.name, tensor, _is_copy(key, configs or {}))
        for key, tensor in tensors.items()
        if key.role == "saved"
    ]
    problems = [problem for config in (configs or {}).values() for problem in peft_config.problems_of(config)]
    if settings and settings.problem:
        problems.append(settings.problem)
    if configs is None:
        problems.append(tr("{name} is not valid JSON.", name=join(METADATA, _DIFFUSERS_CONFIG)))
    problems = problems or [*_problems_of_keys(parsed, model), *faults]
    return Adapter(
        run_name(checkpoint.folder or checkpoint.path),
        model.path,
        _style(model, is_pefts),
        _method(model, layers, configs or {}),
        _base_model(configs or {}, metadata),
        tuple(layers),
        tuple(saved),
        configs or {},
        tuple(dict.fromkeys(problems)),
    )


def _is_adapter(parsed: Mapping[str, Key]) -> bool:
    """A whole model has the weights of the layers that it adapts, or of many more."""
    whole = {
        key.name.removesuffix(".weight")
        for key in parsed.values()
        if key.name.endswith(".weight") and key.role == "saved"
    }
    factors = [key for saved, key in parsed.items() if key.role in ("down", "up") or keys.other_method(saved)]
    return len(factors) >= len(whole) and any(key.name not in whole for key in factors)


def _configs_in(metadata: dict[str, str], components: set[str]) -> dict[str, Config] | None:
    """diffusers puts the component before each setting. None if they are damaged."""
    settings = parsed_texts({"": metadata.get(_DIFFUSERS_CONFIG, "{}")})[""]
    if type(settings) is not dict:
        return None
    configs: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in settings.items():
        component, _, name = key.rpartition(".")
        if component in components:
            configs[component][name] = value
    return dict(configs)


def _is_copy(key: Key, configs: Mapping[str, Config]) -> bool:
    return peft_config.is_in_saved_module(configs.get(key.component, {}), key.name)


def _problems_of_keys(parsed: Mapping[str, Key], model: StateDict) -> Iterator[str]:
    unknown = [
        saved
        for saved, key in parsed.items()
        if key.role == "unknown" or keys.is_length_of_inputs(saved, model.tensors[saved].shape)
    ]
    if method := next(filter(None, map(keys.other_method, unknown)), None):
        yield tr("Its method is {method}, and only LoRA is merged.", method=method)
    elif unknown:
        yield tr("It has tensors whose effect on a merge is not known: {keys}.", keys=text.some(unknown))
    if len(names := sorted({key.adapter for key in parsed.values() if key.adapter})) > 1:
        yield tr("It holds several adapters: {names}. Save each one alone.", names=text.some(names))


def _style(model: StateDict, is_pefts: bool) -> Style:
    if any(map(keys.is_kohyas, model.tensors)):
        return "kohya"
    return "peft" if is_pefts else "diffusers"


def _method(model: StateDict, layers: list[AdaptedLayer], configs: Mapping[str, Config]) -> str:
    others = chain(map(keys.other_method, model.tensors), map(peft_config.other_method, configs.values()))
    if other := next(filter(None, others), None):
        return other
    if any(layer.magnitude is not None for layer in layers):
        return "DoRA"
    return "rsLoRA" if any(layer.is_rank_stabilized for layer in layers) else "LoRA"


def _base_model(configs: Mapping[str, Config], metadata: Mapping[str, str]) -> str | None:
    names = [
        *(one.get("base_model_name_or_path") for one in configs.values()),
        *map(metadata.get, _KOHYA_BASE),
    ]
    return next((name for name in names if name and type(name) is str), None)
