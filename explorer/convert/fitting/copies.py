"""Fits a second set of a model's weights, such as their moving average, as the first was fitted."""

from explorer.convert.fitting.fitted import FittedWeights
from explorer.core.regrouped import Overlaid
from explorer.core.tensor import Tensor
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped


def fitted_copy(other: StateDict, fitted: FittedWeights) -> dict[str, Tensor] | None:
    """None if `other` is of another model. It may lack the buffers, and may have a prefix of its own."""
    model = fitted.source.weights
    prefix = _prefix(other, model)
    if prefix is None:
        return None

    def spelled(key: str) -> str:
        return prefix + unwrapped(key)

    has_own_prefix = any(spelled(key) != key for key in model.tensors)
    tensors = {}
    for mapping in fitted.weights.mappings:
        if all(spelled(key) in other.tensors for key in mapping.sources):
            made = mapping.make(*(other.tensors[spelled(key)] for key in mapping.sources))
            if fitted.gaps.get(mapping.target) == "overlap":
                made = Overlaid(fitted.target.weights.tensors[mapping.target], made)
            tensors[spelled(mapping.target) if has_own_prefix else mapping.target] = made
    # Such as the count of the steps that were averaged.
    known = set(map(spelled, model.tensors))
    return tensors | {key: tensor for key, tensor in other.tensors.items() if key not in known}


def _prefix(other: StateDict, model: StateDict) -> str | None:
    shapes = {unwrapped(key): tensor.shape for key, tensor in model.tensors.items()}
    parameters = [unwrapped(key) for key in model.parameters]
    if not parameters:
        return None
    first = parameters[0]
    for prefix in (key.removesuffix(first) for key in other.tensors if f".{key}".endswith(f".{first}")):
        found = {key: other.tensors[prefix + key] for key in shapes if prefix + key in other.tensors}
        extras = sum(tensor.numel > 1 for tensor in other.tensors.values()) - len(found)
        is_alike = all(tensor.shape == shapes[key] for key, tensor in found.items())
        if is_alike and extras <= 0 and all(key in found for key in parameters):
            return prefix
    return None
