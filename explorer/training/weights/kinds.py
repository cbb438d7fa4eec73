"""Says which sets of weights are raw and which are averaged, where that is known."""

from typing import Literal

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.tree import join
from explorer.training.weights.averages import are_of_one_model, is_lightnings_swa
from explorer.training.weights.discovery import schedule_free_modes, state_dicts
from explorer.training.weights.state_dict import StateDict

Kind = Literal["raw", "averaged"]

# TRANSLATORS: the weights that training changes, and their moving average.
KIND_LABELS: dict[Kind, str] = {"raw": tr("raw"), "averaged": tr("averaged")}

# diffusers' EMAModel adds these to the config of the model that it saves.
_EMA_SETTINGS = {"decay", "optimization_step"}
_DIFFUSERS_WEIGHTS = "diffusion_pytorch_model"
_WEIGHTS_SAMPLED = 4


@per_checkpoint
def weight_kinds(checkpoint: Checkpoint) -> dict[str, Kind]:
    """By the path of each set of weights. A set is left out unless its kind is known."""
    models = state_dicts(checkpoint)
    kinds: dict[str, Kind] = {}
    for model in models:
        if model.averaged is not None:
            kinds[model.path] = "averaged" if model.averaged else "raw"
        elif _has_ema_config(checkpoint, model):
            kinds[model.path] = "averaged"
    unknown = [model for model in models if model.path not in kinds]
    for average in (model for model in models if kinds.get(model.path) == "averaged"):
        twins = [model for model in unknown if not model.is_average and are_of_one_model(model, average)]
        # When training ends, Lightning's SWA copies the average into the model.
        if len(twins) == 1 and (not is_lightnings_swa(average) or _differ(twins[0], average)):
            kinds[twins[0].path] = "raw"
    if len(unknown) == 1 and len(in_train_mode := schedule_free_modes(checkpoint)) == 1:
        kinds[unknown[0].path] = "raw" if True in in_train_mode else "averaged"
    return {model.path: kinds[model.path] for model in models if model.path in kinds}


def _has_ema_config(checkpoint: Checkpoint, model: StateDict) -> bool:
    if not any(file.path.name.startswith(_DIFFUSERS_WEIGHTS) for file in checkpoint.files):
        return False
    from explorer.training.run.settings import CONFIG, settings_in

    folder = model.path.partition("/")[0]
    name = CONFIG if "." in folder else join(folder, CONFIG)
    return settings_in(checkpoint, name).keys() >= _EMA_SETTINGS


def _differ(a: StateDict, b: StateDict) -> bool:
    """Whether that shows in the smallest of the last few parameters, which are seldom frozen."""
    shared = [key for key in a.parameters if key in b.parameters and key.endswith(("weight", "bias"))]
    if not shared:
        return False
    key = min(shared[-_WEIGHTS_SAMPLED:], key=lambda key: a.tensors[key].numel)
    try:
        ours, theirs = (bytes(next(model.tensors[key].chunks(), b"")) for model in (a, b))
    except CheckpointError:
        return False
    return a.tensors[key].dtype == b.tensors[key].dtype and ours != theirs
