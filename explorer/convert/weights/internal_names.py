"""What Paddle's internal names say: linear_3.w_0 is the first weight that the fourth Linear made."""

import re

from explorer.convert.weights.kinds import kind_of_class
from explorer.convert.weights.layers import last_part
from explorer.training.weights.state_dict import StateDict

# Ends the names that we number without knowing the target model, so that no real parameter has them.
CONVERTED_SUFFIX = "_converted"
# By the number of gates.
RNN_CELL_CLASSES = {1: "simple_rnn_cell", 3: "gru_cell", 4: "lstm_cell"}

_INTERNAL = re.compile(
    rf"(?P<layer>(?P<class>\w+?)_\d+)\.(?P<parameter>[wb]_\d+)(?P<copy>(_deepcopy_\d+)*)({CONVERTED_SUFFIX})?"
)
_USUAL_LEAVES = {"w_0": "weight", "b_0": "bias"}
_LEAVES_BY_KIND = {
    "batchnorm": {**_USUAL_LEAVES, "w_1": "_mean", "w_2": "_variance"},
    "linear": {**_USUAL_LEAVES, "w_1": "weight_v", "w_2": "weight_g"},
}
_CELL_LEAVES = {"w_0": "weight_ih", "w_1": "weight_hh", "b_0": "bias_ih", "b_1": "bias_hh"}


def kind_of_internal_name(name: str) -> str | None:
    match = _INTERNAL.fullmatch(name)
    return kind_of_class(match["class"]) if match else None


def goes_by_internal_names(model: StateDict) -> bool:
    """As in an inference model or a static graph's file, whose keys are not the model's own."""
    if model.paddle_names:
        return all(key == name for key, name in model.paddle_names.items())
    if all(key.isdecimal() or _INTERNAL.fullmatch(key) for key in model.tensors):
        return True
    return any(map(kind_of_internal_name, model.tensors))


def layer_key(key: str, internal: str, rank: int) -> str:
    """linear_0.w_0 as linear_0.weight. `key` differs from `internal` if the user has renamed it."""
    if match := _INTERNAL.fullmatch(internal):
        ending = internal[match.end("layer") :]
        leaf = _leaves_of(match["class"]).get(match["parameter"])
        if leaf and key.endswith(ending):
            return f"{key.removesuffix(ending)}{match['copy']}.{leaf}"
    # Any other matrix may be a Linear's too, so it must come up for a decision.
    if rank == 2 and last_part(key) == last_part(internal):
        return f"{key}.weight"
    return key


def _leaves_of(paddle_class: str) -> dict[str, str]:
    if paddle_class in RNN_CELL_CLASSES.values():
        return _CELL_LEAVES
    return _LEAVES_BY_KIND.get(kind_of_class(paddle_class) or "", _USUAL_LEAVES)
