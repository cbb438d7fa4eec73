"""Picks out a model's weights, free of everything else that the checkpoint holds."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import Packed, Retagged
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.objects import Ordered
from explorer.core.remedies import Remedy
from explorer.core.tensor import PLAIN, Encoded, Storage, StoredTensor, Tensor
from explorer.core.tree import is_within
from explorer.formats.paddle.pickled import NAME_TABLE
from explorer.output.planning.plan import Plan
from explorer.output.stages.fitting import outside
from explorer.training.weights.finding import as_state_dict, remarks_on_weights, state_dicts
from explorer.training.weights.state_dict import StateDict


def choose_model(checkpoint: Checkpoint, pick: str | None, is_dropped: Callable[[str], bool]) -> StateDict:
    models = [model for model in state_dicts(checkpoint) if not is_dropped(model.path)]
    if pick is not None:
        place, path = checkpoint.locate(pick), pick.strip("/")
        inside = [model for model in models if is_within(model.path, path)]
        own = next((model for model in models if model.holder is place.value), None)
        own = own or (None if inside else as_state_dict(path, place.value))
        models = [own] if own else inside
    if len(models) > 1:
        answers = [Remedy("pick", model.path or "/") for model in models]
        listed = "; ".join(
            f"{model.path or '/'} ({text.counted(len(model.entries), 'tensor')})" for model in models
        )
        question = f"{checkpoint.name} holds {len(models)} sets of weights: {listed}."
        raise ChoiceNeeded(" ".join([question, *remarks_on_weights(checkpoint)]), "pick", answers)
    if not models:
        where = checkpoint.name if pick is None else pick
        raise Refused(f"{where} holds no model weights, so the output would have no tensors.")
    if custom := list(dict.fromkeys(models[0].custom)):
        raise Refused(
            f"The model has layers whose weights only their own code can name: {text.some(custom)}. Save its "
            "state_dict() in Python, or export the whole checkpoint."
        )
    return models[0]


def with_model_names(checkpoint: Checkpoint) -> Checkpoint:
    """Paddle's inference files go by internal names, but a model loads its weights by its own."""
    names = checkpoint.model_names
    if not names or len({names.get(key, key) for key in checkpoint.root}) < len(checkpoint.root):
        return checkpoint
    return checkpoint.with_root({names.get(key, key): value for key, value in checkpoint.root.items()})


def bare_state_dict(model: StateDict) -> Ordered:
    bare = Ordered(model.entries)
    if model.metadata is not None:
        bare.state = {"_metadata": model.metadata}
    if model.paddle_names:
        bare[NAME_TABLE] = dict(model.paddle_names)
    return bare


def compacted(weights: dict[Any, Any]) -> dict[Any, Any]:
    """Plain tensors, each with no more storage than it needs. Tied weights stay tied."""
    # Views that each cover a whole storage in their own order, such as a weight tied to its transpose.
    covering: dict[Storage, set[Hashable]] = defaultdict(set)
    for value in weights.values():
        if (
            isinstance(value, StoredTensor)
            and value.nbytes == value.storage.nbytes
            and 0 not in value.strides
        ):
            covering[value.storage].add((value.shape, value.strides))

    def compact(tensor: Tensor) -> Tensor:
        if isinstance(tensor, Encoded):
            return tensor.with_traits(PLAIN) if tensor.traits.parameter or tensor.traits.subclass else tensor
        if not isinstance(tensor, StoredTensor):
            return Packed(tensor)
        views = covering.get(tensor.storage, ())
        if (tensor.shape, tensor.strides) not in views or not (tensor.contiguous or len(views) > 1):
            return Packed(tensor, "compact")
        traits = PLAIN._replace(conjugate=tensor.traits.conjugate, negative=tensor.traits.negative)
        return tensor if tensor.traits == traits else Retagged(tensor, traits)

    result = type(weights)(
        (key, compact(value) if isinstance(value, Tensor) else value) for key, value in weights.items()
    )
    if isinstance(weights, Ordered) and isinstance(result, Ordered):
        result.state = weights.state
    return result


def note_weights_only(
    plan: Plan,
    checkpoint: Checkpoint,
    model: StateDict,
    also_kept: list[str],
    warn: bool,
    is_dropped: Callable[[str], bool],
) -> None:
    plan.omission = "not part of the weights"
    plan.warnings += [*model.doubts, *remarks_on_weights(checkpoint)]
    if checkpoint.format.name == "torchscript" and model.path == "constants":
        plan.warnings.append(
            "These are the program's constants, numbered as it uses them. Freezing takes the names from a "
            "model's weights, so they will not load into it: export the model from before it was frozen."
        )
    plan.omissions |= dict.fromkeys(map(id, model.tensors.values()), "dropped")
    kept = [model.path] if model.is_module else list(map(model.path_of, model.entries))
    others = [path for path in outside(checkpoint.root, [*kept, *also_kept]) if not is_dropped(path)]
    if others and warn:
        title = plan.files[0].target.title
        plan.warnings.append(f"Left out, as {title} has no place for it: {text.some(others, 12)}.")
    elif others:
        plan.notes.append(f"Left out: {text.some(others, 12)}.")
