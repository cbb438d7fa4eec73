"""What the dialog suggests: a preset for the source, and an ending for the name that suits the choices."""

import os
from pathlib import Path

from explorer.api.arguments import ends_in_slash
from explorer.core.checkpoint import Checkpoint
from explorer.formats.folders.hugging_face.specs import MODEL_INDEX
from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.formats.spec import Target
from explorer.output.presets import CLEAN_WEIGHTS, MODEL_FOLDER, SAME_ON_CPU, Preset
from explorer.output.targets import target_named_by
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG
from explorer.training.weights.discovery import state_dicts


def with_ending(typed: str, target: Target | None, is_model_folder: bool) -> str:
    path = Path(typed)
    named = target_named_by(path)
    if not path.name:
        return typed
    if is_model_folder:
        return typed if ends_in_slash(typed) else f"{path.with_suffix('') if named else path}{os.sep}"
    if ends_in_slash(typed):
        return f"{path}{(target or SAFETENSORS).suffixes[0]}"
    return str(path.with_suffix(target.suffixes[0])) if target and named not in (None, target) else typed


def suggested_preset(source: Checkpoint) -> Preset:
    if not state_dicts(source):
        return SAME_ON_CPU
    has_config = any(one.name in (CONFIG, ADAPTER_CONFIG, MODEL_INDEX) for one in source.side_data)
    return MODEL_FOLDER if has_config else CLEAN_WEIGHTS
