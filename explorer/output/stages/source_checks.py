"""Refuses to export a part as the whole or codes as values, and names what an export leaves behind."""

from pathlib import Path

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import origins
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.formats.folders.shards import SHARD_NAME
from explorer.formats.quantized import quantized
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import LOST_NAMED, Plan
from explorer.training.lost import lost_state
from explorer.training.ranks import piece_of, state_is_elsewhere
from explorer.training.weights.finding import state_dicts

# What can be done to a tensor without touching its elements.
_KEEPS_CODES = {"compact"}


def check_source(plan: Plan, checkpoint: Checkpoint, out: Path, options: ExportOptions) -> None:
    """Before anything is planned."""
    if checkpoint.cut_short and not options.salvage:
        raise ChoiceNeeded(
            f"{checkpoint.name} is cut short, and only its whole tensors can be exported.",
            "salvage",
            [Remedy("salvage", True)],
        )
    plan.warnings += checkpoint.notes
    if checkpoint.lost:
        plan.warnings.append(
            f"Lost, and not in the output: {text.counted(len(checkpoint.lost), 'tensor')}, "
            f"{text.some(checkpoint.lost, LOST_NAMED)}."
        )
    _require_all_parts(plan, checkpoint, out, options)
    require_readable(checkpoint, options)
    _ask_about_uint16(checkpoint, options)
    if options.weights_only or options.pick is not None:
        return
    if checkpoint.lost and lost_state(checkpoint):
        plan.warnings.append("The optimizer's state is incomplete, so training cannot resume from it.")
    if (elsewhere := state_is_elsewhere(checkpoint)) and not options.salvage:
        raise Refused(
            sentences(
                elsewhere,
                tr(
                    "Export the weights alone with {weights_only}.", weights_only=Remedy("weights_only", True)
                ),
            )
        )


def require_readable(checkpoint: Checkpoint, options: ExportOptions) -> None:
    if not options.salvage and (broken := [one.reason for one in checkpoint.broken]):
        raise ChoiceNeeded(
            f"{' '.join(broken)} Only the rest can be exported.", "salvage", [Remedy("salvage", True)]
        )


def _ask_about_uint16(checkpoint: Checkpoint, options: ExportOptions) -> None:
    """Paddle saves bfloat16 so, and leaves no other mark on a dict of bare arrays."""
    if checkpoint.format.framework or options.from_layout:
        return
    for path, tensor in checkpoint.tensors:
        if tensor.dtype.name == "uint16" and tensor.traits.origin and path.endswith(("weight", "bias")):
            raise ChoiceNeeded(
                f"{path} is a uint16 array. If Paddle saved {checkpoint.name}, that is bfloat16.",
                "from_layout",
                [Remedy("from_layout", name) for name in ("paddle", "torch")],
            )


def _require_all_parts(plan: Plan, checkpoint: Checkpoint, out: Path, options: ExportOptions) -> None:
    piece = piece_of(checkpoint)
    if piece is None:
        return
    if piece.has_whole_tensors and (options.pick or options.keep or SHARD_NAME.search(out.name)):
        return
    if options.weights_only and not piece.has_whole_tensors:
        raise Refused(piece.in_words)
    if not options.salvage:
        raise Refused(f"{piece.in_words} To copy just this part, add --salvage.")
    plan.warnings.append(f"{piece.what} The output holds only that part.")


def name_what_is_left_out(plan: Plan, checkpoint: Checkpoint, options: ExportOptions) -> None:
    lines = plan.notes if options.weights_only or options.pick is not None else plan.warnings
    if unread := [one.name for one in checkpoint.unread if not one.carried]:
        lines.append(f"Not read, and so not in the output: {text.some(unread, 12)}.")
    if side_data := [one.name for one in checkpoint.side_data if not one.carried]:
        lines.append(f"Left out, as only tensors and values are exported: {text.some(side_data, 12)}.")


def require_plain_values(checkpoint: Checkpoint, options: ExportOptions) -> None:
    """Before a conversion puts questions about layers that it could not convert anyway."""
    coded = [one for model in state_dicts(checkpoint) for one in model.quantized]
    if coded and not (options.drop or options.keep or options.pick):
        raise _as_numbers(coded[0].key, coded[0].scheme, "convert")


def check_codes(plan: Plan, checkpoint: Checkpoint, options: ExportOptions) -> None:
    """Quantized codes and their scales go into an output together and untouched, or not at all."""
    if not (coded := quantized(checkpoint)):
        return
    steps: dict[int, set[str]] = {}
    for file in plan.files:
        for _, tensor in file.index.tensors:
            inputs, done = origins(tensor)
            for source in inputs:
                steps.setdefault(id(source), set()).update(done)
    weights = {id(tensor) for model in state_dicts(checkpoint) for tensor in model.tensors.values()}
    is_one_tensor = plan.files[0].target.holds == "tensor"
    for one in coded:
        parts = [id(one.codes), *map(id, one.scales.values())]
        if not (written := [steps[part] for part in parts if part in steps]):
            continue
        is_weight = id(one.codes) in weights
        if set().union(*written) - _KEEPS_CODES or (is_weight and (options.dtype or plan.converts)):
            raise _as_numbers(one.path, one.scheme, "convert" if plan.converts else "cast")
        if id(one.codes) in steps and len(written) < len(parts):
            apart = (
                f"{one.path} holds quantized codes, which mean nothing without {text.some(list(one.scales))}."
            )
            if not is_one_tensor:
                raise Refused(f"{apart} Keep or drop them together.")
            plan.warnings.append(apart)


def _as_numbers(path: str, scheme: str, verb: str) -> Refused:
    return Refused(
        f"{path} is quantized ({scheme}): its codes and scales are not the weight's values, so there is "
        f"nothing to {verb}. Export it as it is, or dequantize the model with the library that made it."
    )
