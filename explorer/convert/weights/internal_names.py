"""What Paddle's internal names say: linear_3.w_0 is the first weight that the fourth Linear made."""

import re

from explorer.convert.weights.layers import kind_of_class
from explorer.training.weights.state_dict import StateDict

# Ends the names that we number without knowing the target model, so that no real parameter has them.
CONVERTED = "_converted"
_INTERNAL = re.compile(
    rf"(?P<layer>(?P<class>\w+?)_\d+)\.(?P<slot>[wb]_\d+)(?P<copy>(_deepcopy_\d+)*)({CONVERTED})?"
)
_PLAIN = {"w_0": "weight", "b_0": "bias"}
_LEAVES = {
    "batchnorm": {**_PLAIN, "w_1": "_mean", "w_2": "_variance"},
    "linear": {**_PLAIN, "w_1": "weight_v", "w_2": "weight_g"},
}
_CELL = {"w_0": "weight_ih", "w_1": "weight_hh", "b_0": "bias_ih", "b_1": "bias_hh"}
_CELL_CLASSES = ("simple_rnn_cell", "gru_cell", "lstm_cell")


def kind_of_internal_name(name: str) -> str | None:
    match = _INTERNAL.fullmatch(name)
    return kind_of_class(match["class"]) if match else None


def goes_by_internal_names(model: StateDict) -> bool:
    """As in an inference model or a static graph's file, whose keys are not the model's own."""
    if model.paddle_names:
        return all(key == name for key, name in model.paddle_names.items())
    keys = model.tensors
    return all(key.isdecimal() or _INTERNAL.fullmatch(key) for key in keys) or any(
        map(kind_of_internal_name, keys)
    )


def layer_key(key: str, internal: str, rank: int) -> str:
    """linear_0.w_0 as linear_0.weight. `key` differs from `internal` if the user has renamed it."""
    match = _INTERNAL.fullmatch(internal)
    if match and key.endswith(ending := internal[match.end("layer") :]):
        kind = kind_of_class(match["class"]) or ""
        leaves = _CELL if match["class"] in _CELL_CLASSES else _LEAVES.get(kind, _PLAIN)
        if match["slot"] in leaves:
            return f"{key.removesuffix(ending)}{match['copy']}.{leaves[match['slot']]}"
    # Any other matrix may be a Linear's too, so it must come up for a decision.
    return f"{key}.weight" if rank == 2 and key.rpartition(".")[2] == internal.rpartition(".")[2] else key
