"""Plans the files of an export that changes the framework."""

from dataclasses import replace
from pathlib import Path

from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.objects import Ordered
from explorer.core.tensor import Tensor
from explorer.formats.paddle import NAME_TABLE
from explorer.formats.pytorch.rebuild import is_special_tensor
from explorer.mapping.hints import HINTS_KEY
from explorer.output import conversion, shaped
from explorer.output.clean import choose_model, note_weights_only
from explorer.output.options import ExportOptions
from explorer.output.plan import OutputFile, Plan
from explorer.output.targets import PADDLE
from explorer.training.companions import with_companions
from explorer.training.lost import lost_state
from explorer.training.schedulers import schedulers
from explorer.training.state_dict import StateDict
from explorer.training.weights import state_dicts


def plan_conversion(
    plan: Plan,
    checkpoint: Checkpoint,
    file: OutputFile,
    options: ExportOptions,
    template: StateDict | None,
    to_paddle: bool,
) -> None:
    with_optimizer = not options.weights_only and file.target.holds == "tree"
    if with_optimizer and checkpoint.lost and lost_state(checkpoint):
        raise ChoiceNeeded(
            "A part of the optimizer's state is lost, so it cannot be converted.",
            "weights_only",
            {True: "--weights-only"},
        )
    whole = with_companions(checkpoint) if with_optimizer or not state_dicts(checkpoint) else checkpoint
    if to_paddle:
        whole = shaped.with_values_set(
            whole, replace(options, set={k: v for k, v in options.set.items() if k != "kind"})
        )
        options = replace(options, set={k: v for k, v in options.set.items() if k == "kind"})
    pick = options.pick
    if whole.parts and not checkpoint.parts and state_dicts(checkpoint):
        pick = tree.join(checkpoint.name, pick or "").rstrip("/")
    model = choose_model(whole, pick)
    weights = shaped.shaped_weights(whole, model, options)
    if special := [key for key, value in weights.entries.items() if is_special_tensor(value)]:
        raise Refused(
            f"Tensors with a layout of their own cannot be converted: {text.some(special)}. Leave them out "
            "with --drop."
        )
    result = conversion.convert_checkpoint(
        whole, model, weights, template, options, to_paddle, with_optimizer
    )
    converted = shaped.cast(dict(result.weights.tensors), options.dtype)

    plan.source, plan.converts = whole, True
    plan.notes += result.notes
    plan.code = result.optimizer.code if result.optimizer else ""
    for move in result.weights.moves:
        if move.decision.certainty != "open" or not move.target.endswith("bias"):
            plan.decisions[id(converted[move.target])] = move.module.name, move.decision
    file.metadata.pop(HINTS_KEY, None)
    file.metadata |= result.weights.hints.as_metadata()
    kept = [] if result.optimizer_path is None else [result.optimizer_path]
    kept += [
        one.path
        for one in schedulers(whole)
        if to_paddle and [found.path for found in one.candidates] == kept[:1]
    ]
    if file.target is PADDLE:
        file.root = {**converted, NAME_TABLE: result.paddle_names}
        if result.optimizer:
            file.path = (
                file.path.with_suffix(".pdparams") if file.path.suffix.lower() == ".pdopt" else file.path
            )
            plan.files.append(OutputFile(file.path.with_suffix(".pdopt"), PADDLE, result.optimizer.root))
        elif file.path.suffix.lower() == ".pdparams":
            _warn_of_stale_pdopt(plan, file.path.with_suffix(".pdopt"))
    elif result.optimizer:
        carried = conversion.carried_values(whole)
        file.root = {**carried, "model": Ordered(converted), "optimizer": result.optimizer.root}
        kept += [tree.join(part, key) for key in carried for part in ("", *whole.parts)]
        kept += [name for name, part in whole.parts.items() if not part.tensors]
    else:
        file.root = Ordered(converted)
    note_weights_only(plan, whole, model, kept, warn=not options.weights_only)
    plan.omissions |= {id(weights.tensors[key]): reason for key, reason in result.weights.dropped.items()}
    plan.omissions |= {
        id(tensor): "the target keeps this in another form"
        for path, tensor in whole.tensors
        if kept and tree.is_within(path, kept[0])
    }
    if extra := [key for key, value in weights.entries.items() if not isinstance(value, Tensor)]:
        plan.warnings.append(f"Left out, as they are not tensors: {text.some(extra)}.")


def _warn_of_stale_pdopt(plan: Plan, pdopt: Path) -> None:
    if pdopt.exists():
        plan.warnings.append(f"{pdopt.name} is there already, and does not belong to these weights.")
