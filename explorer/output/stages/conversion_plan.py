"""Plans the files of an export that changes the framework."""

from dataclasses import replace
from pathlib import Path

from explorer.convert.optimizers.pairs import Converted
from explorer.convert.weights.hints import HINTS_KEY
from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import Change
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.objects import Ordered
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.formats.paddle.pickled import NAME_TABLE
from explorer.formats.pytorch.rebuild import is_special_tensor
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import OutputFile, Plan
from explorer.output.stages import shaped
from explorer.output.stages.clean import choose_model, note_weights_only
from explorer.output.stages.conversion import Request, Result, carried_values, convert_checkpoint
from explorer.output.stages.set_values import ValuesSet, set_values
from explorer.output.stages.source_checks import require_readable
from explorer.output.stages.template import Template
from explorer.output.targets import PADDLE, TORCH
from explorer.training.companions import with_companions
from explorer.training.lost import lost_state
from explorer.training.optimizers.finding import MASTER_WEIGHTS, PADDLE_SCHEDULER, optimizers
from explorer.training.schedulers.finding import driving
from explorer.training.weights.finding import state_dicts
from explorer.training.weights.state_dict import StateDict


def plan_conversion(
    plan: Plan,
    checkpoint: Checkpoint,
    file: OutputFile,
    options: ExportOptions,
    template: Template | None,
    to_paddle: bool,
) -> None:
    with_optimizer = not options.weights_only and file.target.holds == "tree"
    whole = with_companions(checkpoint) if with_optimizer or not state_dicts(checkpoint) else checkpoint
    if with_optimizer:
        require_readable(whole, options)
    values = ValuesSet(whole, [], [])
    if to_paddle:
        values = set_values(whole, {key: value for key, value in options.set.items() if key != "kind"})
        options = replace(options, set={key: value for key, value in options.set.items() if key == "kind"})
    pick = options.pick
    if whole.parts and not checkpoint.parts and state_dicts(checkpoint):
        pick = tree.join(checkpoint.name, pick or "").rstrip("/")
    request = _request(values.checkpoint, pick, options, template, to_paddle, with_optimizer)
    weights, result = _convert(plan, request)
    file.metadata.pop(HINTS_KEY, None)
    file.metadata |= result.weights.hints.as_metadata()
    kept = _converted_paths(request, result)
    _require_values_converted(plan, values, kept)
    if file.target is PADDLE:
        _lay_out_for_paddle(plan, file, result)
    elif result.optimizer:
        carried = carried_values(request)
        file.root = dict(carried.values())
        file.root |= {"model": Ordered(result.written), "optimizer": result.optimizer.root}
        plan.code = _torch_code(file.path, result.optimizer, has_model=True)
        kept += [*carried, *(name for name, part in request.whole.parts.items() if not part.tensors)]
    else:
        file.root = Ordered(result.written)
    for move in result.weights.moves:
        if move.decision.certainty != "open" or not move.target.endswith("bias"):
            plan.decisions[id(result.written[move.target])] = move.module.name, move.decision
    plan.source = request.whole
    note_weights_only(plan, request.whole, request.model, kept, not options.weights_only, request.is_dropped)
    _explain_omissions(plan, request, weights, result)


def plan_lone_optimizer(
    plan: Plan, checkpoint: Checkpoint, file: OutputFile, options: ExportOptions, template: Template
) -> None:
    """A .pdopt for torch. The template stands in for its .pdparams, but lends no values."""
    if options.weights_only or options.pick is not None or options.dtype or file.target is not TORCH:
        raise Refused(
            f"{checkpoint.name} holds no weights to pick, cast or export. Its optimizer alone can be "
            "converted to a torch file."
        )
    whole = with_companions(replace(checkpoint, attached=(template.checkpoint,)))
    request = _request(whole, None, options, None, to_paddle=False, with_optimizer=True)
    _, result = _convert(plan, request)
    if result.optimizer is None:
        raise Refused(f"The output would hold neither weights nor an optimizer of {checkpoint.name}.")
    saved = result.optimizer.root
    file.root = {"optimizer": saved}
    plan.code = _torch_code(file.path, result.optimizer, has_model=False)
    moves = {move.target: move for move in result.weights.moves}
    for position, buffers in saved["state"].items():
        move = moves[saved["param_groups"][0]["param_names"][position]]
        plan.decisions |= dict.fromkeys(map(id, buffers.values()), (move.module.name, move.decision))
    plan.omission = "the target keeps this in another form"
    plan.notes.append(
        f"The output holds no weights. Its state takes its names from {template.name}, which is right if "
        "the same code built both models."
    )
    if result.masters:
        plan.warnings.append("Left out: the master weights. With its .pdparams as --with, they are written.")


def _request(
    whole: Checkpoint,
    pick: str | None,
    options: ExportOptions,
    template: Template | None,
    to_paddle: bool,
    with_optimizer: bool,
) -> Request:
    dropped = shaped.dropped_parts(whole, options)
    for optimizer in optimizers(whole) if with_optimizer else ():
        if dropped.covers(optimizer.path):
            continue
        if any(tree.is_within(path, optimizer.path) for path in lost_state(whole)):
            raise ChoiceNeeded(
                "A part of the optimizer's state is lost, so it cannot be converted.",
                "weights_only",
                [Remedy("weights_only", True)],
            )
        separate = [tree.join(optimizer.path, key) for key in (MASTER_WEIGHTS, PADDLE_SCHEDULER)]
        if inside := [
            path
            for path in dropped.paths
            if optimizer.path and tree.is_within(path, optimizer.path) and path not in separate
        ]:
            raise Refused(
                f"An optimizer is converted whole, so {text.some(inside)} cannot be dropped from it. Drop "
                f"{optimizer.path}, or the weights whose state should go."
            )
    model = choose_model(whole, pick, dropped.covers)
    return Request(whole, model, template, options, to_paddle, with_optimizer, dropped.covers)


def _convert(plan: Plan, request: Request) -> tuple[StateDict, Result]:
    weights = shaped.shaped_weights(request.whole, request.model, request.options)
    if special := [key for key, value in weights.entries.items() if is_special_tensor(value)]:
        raise Refused(
            f"Tensors with a layout of their own cannot be converted: {text.some(special)}. Leave them out "
            "with --drop."
        )
    result = convert_checkpoint(request, weights)
    plan.converts = True
    plan.notes += result.notes
    plan.warnings += result.warnings
    return weights, result


def _converted_paths(request: Request, result: Result) -> list[str]:
    """The optimizer's, and then its schedulers'."""
    if result.training is None:
        return []
    optimizer = result.training.optimizer
    scheduled = driving(request.whole, optimizer) if request.to_paddle else []
    return [optimizer.path, *(one.path for one in scheduled if not request.is_dropped(one.path))]


def _require_values_converted(plan: Plan, values: ValuesSet, converted: list[str]) -> None:
    """Of a scheduler, Paddle keeps only the position and the rate that the optimizer has."""

    def is_in_optimizer(change: Change) -> bool:
        return any(tree.is_within(change.path, path) for path in converted[:1])

    sets_optimizer = any(map(is_in_optimizer, values.changes))

    def is_converted(change: Change) -> bool:
        if any(tree.is_within(change.path, path) for path in converted[1:]):
            return sets_optimizer or change.path.endswith("/last_epoch")
        return is_in_optimizer(change)

    values.require_written(is_converted)
    if sets_optimizer:
        plan.notes.append(
            "A .pdopt holds no settings, so what was set reaches Paddle through the code below."
        )


def _lay_out_for_paddle(plan: Plan, file: OutputFile, result: Result) -> None:
    file.root = {**result.written, NAME_TABLE: result.paddle_names}
    if result.optimizer is None:
        return
    if file.path.suffix.lower() == ".pdopt":
        file.path = file.path.with_suffix(".pdparams")
    state = OutputFile(
        file.path.with_suffix(".pdopt"), PADDLE, result.optimizer.root, dict(result.optimizer.metadata)
    )
    plan.files.append(state)
    lines = [
        f"weights = paddle.load({str(file.path)!r})",
        "model.set_state_dict(weights)",
        "for key, parameter in model.state_dict().items():",
        "    if key in weights:",
        "        parameter.name = weights[key].name  # the optimizer finds its state by this name",
    ]
    if len(set(result.paddle_names.values())) < len(result.paddle_names):
        lines += [
            "names = [parameter.name for parameter in model.parameters()]",
            'assert len(set(names)) == len(names), "The file ties weights that this model does not."',
        ]
    lines += [result.optimizer.code, f"optimizer.set_state_dict(paddle.load({str(state.path)!r}))"]
    plan.code = "\n".join(lines)


def _torch_code(path: Path, optimizer: Converted, has_model: bool) -> str:
    lines = [f"saved = torch.load({str(path)!r})"]
    if has_model:
        lines.append('model.load_state_dict(saved["model"])')
    return "\n".join([*lines, optimizer.code, 'optimizer.load_state_dict(saved["optimizer"])'])


def _explain_omissions(plan: Plan, request: Request, weights: StateDict, result: Result) -> None:
    tensors = weights.tensors
    plan.omissions |= {id(tensors[key]): reason for key, reason in result.weights.dropped.items()}
    if result.masters:
        plan.omissions |= {id(tensors[key]): "its master weight takes its place" for key in result.masters}
        plan.notes.append(
            "torch's optimizers keep no master weights, so Paddle's float32 masters become the weights."
        )
    plan.omissions |= {
        id(tensor): "the target keeps this in another form"
        for path, tensor in request.whole.tensors
        if result.training and tree.is_within(path, result.training.optimizer.path)
    }
    if extra := [key for key, value in weights.entries.items() if not isinstance(value, Tensor)]:
        plan.warnings.append(f"Left out, as they are not tensors: {text.some(extra)}.")
