"""transformers 5 trains all the experts of a layer as one parameter, but saves a weight for each."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from explorer.core.shapes import Shape

_EXPERT_WEIGHT = re.compile(r"(.*\bexperts)\.\d+\.(gate_proj|up_proj|down_proj|w1|w2|w3)\.weight")
_DOWN = ("down_proj", "w2")


def stacks(keys: Collection[str]) -> dict[str, list[str]]:
    """The name of each such parameter, with the keys that it is saved as."""
    found = defaultdict(list)
    for key in keys:
        if "experts." in key and (match := _EXPERT_WEIGHT.fullmatch(key)):
            found[match[1], match[2] in _DOWN].append(key)
    named = {}
    for (experts, is_down), own in found.items():
        if is_down:
            named[f"{experts}.down_proj"] = own
        elif _matrices_per_expert(own) == 2:
            named[f"{experts}.gate_up_proj"] = own
        else:
            named[f"{experts}.up_proj"] = own
    return named


def _matrices_per_expert(keys: Iterable[str]) -> int:
    return len({key.rsplit(".", 2)[1] for key in keys})


def as_trained(shapes: Mapping[str, Shape], in_state: Collection[Shape | None]) -> dict[str, Shape]:
    """`shapes` with the experts stacked, if the optimizer's state shows that they were."""
    trained = dict(shapes)
    if not any(shape and len(shape) == 3 for shape in in_state):
        return trained
    stacked = {}
    found = stacks(shapes)
    for name, keys in found.items():
        shape, joined = shapes[keys[0]], _matrices_per_expert(keys)
        if len(shape) == 2:
            stacked[name] = (len(keys) // joined, shape[0] * joined, shape[1])
    if any(shape in in_state for shape in stacked.values()):
        for name in stacked:
            for key in found[name]:
                del trained[key]
        trained |= stacked
    return trained
