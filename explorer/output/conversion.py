"""Plans a change of framework: the weights, and the optimizer if there is one."""

from dataclasses import dataclass, field
from typing import Any

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import origins
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.objects import fields_of
from explorer.formats.paddle import NAME_TABLE
from explorer.formats.values import number
from explorer.mapping.convert import Conversion, convert
from explorer.mapping.evidence import Side
from explorer.mapping.hints import Hints
from explorer.mapping.layout import guess_layout
from explorer.mapping.numbering import fresh_names
from explorer.mapping.pairs import Converted
from explorer.mapping.slots import optimizer_of, slots_by_key
from explorer.mapping.to_paddle import optimizer_to_paddle, pair_for
from explorer.mapping.to_torch import optimizer_to_torch
from explorer.output.options import FRAMEWORKS, ExportOptions
from explorer.training.optimizers import Optimizer, Slot
from explorer.training.schedulers import driving
from explorer.training.state_dict import StateDict
from explorer.training.weights import state_dicts
from explorer.training.wrappers import unwrapped


def source_layout(
    checkpoint: Checkpoint, options: ExportOptions, wanted: str | None, notes: list[str]
) -> str | None:
    """Whose layout the weights have. Found out only when the answer matters."""
    stated = checkpoint.format.framework
    if options.from_layout or stated or wanted is None:
        return options.from_layout or stated
    models = state_dicts(checkpoint)
    model = max(models, key=lambda one: len(one.entries), default=None)
    if model is None or not any(
        key.endswith(("weight", "weight_v", "_mean", "scale")) for key in model.tensors
    ):
        return wanted
    if guess := guess_layout(model):
        notes.append(
            f"{checkpoint.name} does not say whose layout it has; {guess[1]} shows that it is {guess[0]}'s."
        )
        return guess[0]
    if checkpoint.format.name == "safetensors" and wanted == "torch":
        notes.append(
            f"{checkpoint.name} does not say whose layout it has, so its weights are copied as they are. "
            "If they are Paddle's, add --from-layout paddle."
        )
        return wanted
    question = f"{checkpoint.name} does not show whether its weights are laid out for torch or for Paddle."
    raise ChoiceNeeded(question, "from_layout", {name: f"--from-layout {name}" for name in FRAMEWORKS})


@dataclass
class Result:
    weights: Conversion
    optimizer: Converted | None = None
    paddle_names: dict[str, str] = field(default_factory=dict)
    # The path of the optimizer that was converted.
    optimizer_path: str | None = None
    notes: list[str] = field(default_factory=list)


def convert_checkpoint(
    whole: Checkpoint,
    model: StateDict,
    shaped: StateDict,
    template: StateDict | None,
    options: ExportOptions,
    to_paddle: bool,
    with_optimizer: bool,
) -> Result:
    """`model` is as `whole` has it, and `shaped` is the same after dropping and renaming."""
    side = Side(shaped, _classes(model, shaped) or _scripted_classes(whole, model, shaped))
    weights = convert(
        side,
        to_paddle,
        Side(template) if template else None,
        Hints.read(whole.metadata_at(model.path)),
        options.layer,
    )
    result = Result(weights, notes=list(weights.notes))
    found = optimizer_of(whole, model) if with_optimizer else None
    slots = slots_by_key(*found, model, shaped) if found else {}
    result.optimizer_path = found[0].path if found else None
    if to_paddle:
        result.paddle_names = _internal_names(weights, template, slots if found else None, result.notes)
    if found and to_paddle:
        result.optimizer = _to_paddle(whole, found[0], slots, result, options)
    elif not to_paddle and (found or (with_optimizer and _has_empty_pdopt(whole))):
        order = _torch_order(list(weights.tensors), template)
        result.optimizer = optimizer_to_torch(found[0] if found else None, slots, weights, order, options.set)
    elif options.set:
        raise Refused(
            f"No optimizer is being converted, so there is nothing to set {text.some(list(options.set))} on."
        )
    result.notes += result.optimizer.notes if result.optimizer else []
    return result


def _classes(model: StateDict, shaped: StateDict) -> dict[str, str]:
    """A pickled model's classes, under the names that its layers have now."""
    old_keys = {id(tensor): key for key, tensor in model.tensors.items()} if model.is_module else {}
    classes = {unwrapped(name, True): module.class_name for name, module in model.modules.items()}
    for key, tensor in shaped.tensors.items() if old_keys else ():
        if model.tensors.get(key) is not tensor and unwrapped(key.rpartition(".")[0], True) not in classes:
            classes[unwrapped(key.rpartition(".")[0], True)] = model.modules[
                old_keys[id(tensor)].rpartition(".")[0]
            ].class_name
    return classes


def _scripted_classes(whole: Checkpoint, model: StateDict, shaped: StateDict) -> dict[str, str]:
    """The classes that a saved program states, under the names that its layers have now."""
    stated = {id(one): whole.classes.get(key.rpartition(".")[0]) for key, one in model.tensors.items()}
    return {
        unwrapped(key.rpartition(".")[0], True): name
        for key, one in (shaped.tensors.items() if whole.classes else ())
        if (name := stated.get(id(one)))
    }


def _has_empty_pdopt(whole: Checkpoint) -> bool:
    """Plain SGD has no state, so its .pdopt holds nothing at all."""
    return any(name.lower().endswith(".pdopt") and not part.tensors for name, part in whole.parts.items())


def _internal_names(
    weights: Conversion, template: StateDict | None, slots: dict[str, Slot] | None, notes: list[str]
) -> dict[str, str]:
    names = fresh_names(weights.moves, weights.tensors, slots)
    known = {unwrapped(key): name for key, name in template.paddle_names.items()} if template else {}
    if known:
        # A weight that the template lacks must not borrow the name of one that it has.
        return {key: known.get(unwrapped(key), f"unexpected_{name}") for key, name in names.items()}
    if slots is not None:
        notes.append(
            "Paddle finds optimizer state by internal names such as linear_0.w_0. They were numbered as a "
            "fresh script that builds this model first would number them. If its first step fails, pass a "
            ".pdparams that it saved as --like."
        )
    return names


def _to_paddle(
    whole: Checkpoint, optimizer: Optimizer, slots: dict[str, Slot], result: Result, options: ExportOptions
) -> Converted:
    word = {"adam": "Adam", "adamw": "AdamW"}.get(str(options.set.get("kind", "")).lower())
    scheduled = driving(whole, optimizer)
    last_epoch = number(scheduled[0].stages[0].fields.get("last_epoch")) if scheduled else None
    shared = {key for key, tensor in result.weights.tensors.items() if "transpose" in origins(tensor)[1]}
    tied = {
        id(slots[key])
        for move in result.weights.moves
        for key in move.sources
        if key in slots and move.target not in shared
    }
    if untied := [
        move.target
        for move in result.weights.moves
        if move.target in shared and id(slots.get(move.sources[0])) in tied
    ]:
        result.notes.append(
            f"{text.some(untied)} is tied in torch but needs a transposed copy in Paddle, where the two "
            "will train apart."
        )
    return optimizer_to_paddle(
        optimizer, pair_for(optimizer, word), slots, result.weights, result.paddle_names, last_epoch
    )


def _torch_order(keys: list[str], template: StateDict | None) -> list[str]:
    """torch pairs state by position, so a template's order counts, if it has kept one."""
    if template is None or (template.metadata is None and not template.is_module):
        return keys
    positions = {unwrapped(key): at for at, key in enumerate(template.tensors)}
    return sorted(keys, key=lambda key: positions.get(unwrapped(key), len(positions)))


def carried_values(whole: Checkpoint) -> dict[str, Any]:
    """Plain values beside a Paddle model, such as the epoch, which a torch checkpoint can hold too."""
    tops = [fields_of(part.root) or {} for part in whole.parts.values() or [whole]]
    return {
        key: value
        for top in tops
        for key, value in top.items()
        if key != NAME_TABLE and type(value) in (int, float, str, bool)
    }
