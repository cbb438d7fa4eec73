"""Converts a chosen model to the other framework: its weights, and its optimizer if it has one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from explorer.convert.optimizers.numbering import internal_names
from explorer.convert.optimizers.pairs import Converted, no_equivalent
from explorer.convert.optimizers.settings import scheduler_step, settings_of
from explorer.convert.optimizers.slots import Training, training_of
from explorer.convert.optimizers.to_paddle import COPIED_MASTERS, optimizer_to_paddle, pair_for
from explorer.convert.optimizers.to_torch import optimizer_to_torch
from explorer.convert.weights.conversion import Conversion, convert
from explorer.convert.weights.hints import Hints
from explorer.convert.weights.internal_names import CONVERTED
from explorer.convert.weights.model import Origin, Side
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import origins
from explorer.core.errors import Refused
from explorer.core.objects import fields_of
from explorer.core.tensor import Tensor
from explorer.core.tree import join
from explorer.formats.values import number
from explorer.output.options import ExportOptions
from explorer.output.stages import shaped
from explorer.output.stages.template import Template
from explorer.training.optimizers.finding import MASTER_WEIGHTS, PADDLE_SCHEDULER
from explorer.training.schedulers.finding import driving
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped


class Request(NamedTuple):
    whole: Checkpoint
    # As `whole` has it.
    model: StateDict
    template: Template | None
    options: ExportOptions
    to_paddle: bool
    with_optimizer: bool
    # Whether --drop covers a path of `whole`.
    is_dropped: Callable[[str], bool]


@dataclass
class Result:
    weights: Conversion
    # The converted weights, after any cast.
    written: dict[str, Tensor]
    training: Training | None
    # Paddle's float32 copies, by the key of the weight in whose place each is written.
    masters: Mapping[str, Tensor]
    optimizer: Converted | None = None
    paddle_names: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def convert_checkpoint(request: Request, weights: StateDict) -> Result:
    whole, model, template, options, to_paddle, with_optimizer, is_dropped = request
    training = training_of(whole, model, weights, is_dropped) if with_optimizer else None
    masters = _masters(request, training, weights) if training else {}
    conversion = convert(
        Side(
            weights, not to_paddle, Origin(model, shaped.former_keys(model, weights, options), whole.classes)
        ),
        to_paddle,
        Side(template.model, to_paddle, Origin(template.model, {}, template.checkpoint.classes))
        if template
        else None,
        Hints.read(whole.metadata_at(model.path)).renamed(shaped.renamer(options, strip_by_default=True)),
        options.layer,
        masters,
    )
    written = shaped.cast(dict(conversion.tensors), options.dtype)
    result = Result(conversion, written, training, masters, notes=list(conversion.notes))
    if to_paddle:
        result.paddle_names = _paddle_names(request, result)
        result.optimizer = _to_paddle(request, training, result) if training else None
    elif training or (with_optimizer and _has_empty_pdopt(request)):
        result.optimizer = _to_torch(request, training, result)
    if result.optimizer:
        result.notes += result.optimizer.notes
        result.warnings += result.optimizer.warnings
    elif options.set:
        raise Refused(
            f"No optimizer is being converted, so there is nothing to set {text.some(list(options.set))} on."
        )
    if training:
        _account_for_owners(request, training, result)
    return result


def _account_for_owners(request: Request, training: Training, result: Result) -> None:
    if request.template and (pairs := request.template.tied_apart(result.written)):
        raise no_equivalent(
            f"The template ties weights that each have an optimizer state of their own: {text.some(pairs)}."
        )
    if training.inferred:
        result.notes.append(
            f"The file does not say whose optimizer state is whose. That was inferred from "
            f"{training.inferred}, and is wrong if the script listed layers of one shape in another order."
        )
    if training.trains_instead is not None:
        result.warnings.append(
            f"The optimizer was training {training.trains_instead or '/'}, not "
            f"{request.model.path or '/'}. Its state goes to the weights of the same names."
        )


def _masters(request: Request, training: Training, weights: StateDict) -> dict[str, Tensor]:
    """torch's optimizers keep no master weights, so training goes on exactly only from these."""
    optimizer = training.optimizer
    if request.is_dropped(join(optimizer.path, MASTER_WEIGHTS)) or training.trains_instead is not None:
        return {}
    if optimizer.framework != "paddle" or COPIED_MASTERS in request.whole.metadata_at(optimizer.path):
        return {}
    saved = fields_of(optimizer.fields.get(MASTER_WEIGHTS)) or {}
    return {
        key: master
        for key, name in weights.paddle_names.items()
        if isinstance(master := saved.get(name), Tensor) and master.shape == weights.tensors[key].shape
    }


def _has_empty_pdopt(request: Request) -> bool:
    """Plain SGD has no state, so its .pdopt holds nothing at all."""
    return any(
        name.lower().endswith(".pdopt") and not part.tensors and not request.is_dropped(name)
        for name, part in request.whole.parts.items()
    )


def _paddle_names(request: Request, result: Result) -> dict[str, str]:
    moves, known = result.weights.moves, request.template.paddle_names if request.template else {}
    if all(unwrapped(move.target) in known for move in moves):
        return {move.target: known[unwrapped(move.target)] for move in moves}
    is_whole = len(result.weights.source.entries) == len(request.model.entries)
    trained = result.training.slots if result.training else None
    return internal_names(moves, result.weights.tensors, trained, is_whole)


def _to_paddle(request: Request, training: Training, result: Result) -> Converted:
    optimizer, slots, moves = training.optimizer, training.slots, result.weights.moves
    scheduled = [one for one in driving(request.whole, optimizer) if not request.is_dropped(one.path)]
    last_epoch = number(scheduled[0].stages[0].fields.get("last_epoch")) if scheduled else None
    turned = {key for key, tensor in result.weights.tensors.items() if "transpose" in origins(tensor)[1]}
    plain = {
        id(slots[key]) for move in moves for key in move.sources if key in slots and move.target not in turned
    }
    if untied := [
        move.target for move in moves if move.target in turned and id(slots.get(move.sources[0])) in plain
    ]:
        result.warnings.append(
            f"{text.some(untied)} is tied in torch, but a Paddle Linear needs a transposed copy, so the two "
            "get the same state and then train apart. If your Paddle model multiplies by the tied weight "
            "itself, leave the copy out with --drop."
        )
    if any(name.endswith(CONVERTED) for name in result.paddle_names.values()):
        result.notes.append(
            "Paddle finds optimizer state by internal names such as linear_0.w_0, and the files do not show "
            "your model's. Load it with the code below, which goes by the weights' own names, or give a "
            ".pdparams that your script saved as --like. Loaded any other way, the first step fails."
        )
    kind = request.options.set.get("kind")
    pair = pair_for(optimizer, None if kind is None else str(kind))
    return optimizer_to_paddle(
        training, pair, result.weights, result.written, result.paddle_names, last_epoch
    )


def _to_torch(request: Request, training: Training | None, result: Result) -> Converted:
    optimizer = training.optimizer if training else None
    settings = settings_of(optimizer, request.options.set)
    step = scheduler_step(optimizer)
    if optimizer and step is not None and not request.is_dropped(join(optimizer.path, PADDLE_SCHEDULER)):
        result.notes.append(
            f"The scheduler was at step {step}. Paddle does not save which it is, so build it in the script."
        )
    template = request.template.model if request.template else None
    return optimizer_to_torch(training, settings, result.weights, template)


def carried_values(request: Request) -> dict[str, tuple[str, Any]]:
    """Plain values beside a Paddle model, such as the epoch, which torch's file can hold too. By path."""
    return {
        join(name, key): (key, value)
        for name, part in (request.whole.parts or {"": request.whole}).items()
        for key, value in (fields_of(part.root) or {}).items()
        if type(value) in (int, float, str, bool) and not request.is_dropped(join(name, key))
    }
