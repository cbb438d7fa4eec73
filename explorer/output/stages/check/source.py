"""Refuses to export a part of a checkpoint as the whole, and names the files that an export leaves behind."""

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.remedies import Remedy
from explorer.formats.folders.hugging_face.specs import MODEL_INDEX
from explorer.formats.folders.specs import SHARD_NAME
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import LOST_NAMED
from explorer.output.stages.left_out import LEFT_OUT_NAMED
from explorer.output.stages.state import ExportState
from explorer.training.files.partial import partial_file, state_is_elsewhere
from explorer.training.files.salvaged import lost_state
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG

_SALVAGE = Remedy("salvage", True)


def require_whole_source(export: ExportState) -> ExportState:
    """With `salvage`, it warns of what is missing instead."""
    source, options = export.source, export.options
    export = _check_ranks_and_shards(_check_lost_tensors(export))
    require_readable(source, options)
    _ask_about_uint16(source, options)
    return export if _wants_only_a_part(options) else _check_optimizer_state(export)


def require_readable(checkpoint: Checkpoint, options: ExportOptions) -> None:
    if checkpoint.broken and not options.salvage:
        reasons = [one.reason for one in checkpoint.broken]
        raise ChoiceNeeded(sentences(*reasons, tr("Only the rest can be exported.")), "salvage", [_SALVAGE])


def name_unexported_files(export: ExportState) -> ExportState:
    if export.options.model_folder:  # which carries some of them, and names the rest
        return export
    source, remarks = export.source, []
    if unread := [one.name for one in source.unread if not one.carried]:
        names = text.some(unread, LEFT_OUT_NAMED)
        remarks.append(tr("Not read, and so not in the output: {files}.", files=names))
    if side_data := [one.name for one in source.side_data if not one.carried]:
        names = text.some(side_data, LEFT_OUT_NAMED)
        remarks.append(tr("Left out, as only tensors and values are exported: {files}.", files=names))
    if any(name in side_data for name in (CONFIG, ADAPTER_CONFIG, MODEL_INDEX)):
        export = export.with_notes(
            tr("For a folder that from_pretrained loads, give the output a name that ends in a slash.")
        )
    if _wants_only_a_part(export.options):
        return export.with_notes(*remarks)
    return export.with_warnings(*remarks)


def _wants_only_a_part(options: ExportOptions) -> bool:
    return options.weights_only or options.pick is not None


def _check_lost_tensors(export: ExportState) -> ExportState:
    source = export.source
    if source.cut_short and not export.options.salvage:
        question = tr("{file} is cut short, and only its whole tensors can be exported.", file=source.name)
        raise ChoiceNeeded(question, "salvage", [_SALVAGE])
    first_only = tr("The output has the first rank's.")
    differing = (sentences(one.reason, first_only) for one in source.disagreements)
    export = export.with_warnings(*source.notes, *differing)
    if not source.lost:
        return export
    return export.with_warnings(
        tr_count(
            "Lost, and not in the output: {count:,} tensor, {paths}.",
            "Lost, and not in the output: {count:,} tensors, {paths}.",
            len(source.lost),
            paths=text.some(source.lost, LOST_NAMED),
        )
    )


def _check_ranks_and_shards(export: ExportState) -> ExportState:
    partial, options = partial_file(export.source), export.options
    if partial is None:
        return export
    means_a_part = options.pick or options.keep or SHARD_NAME.search(export.request.out.name)
    if partial.has_whole_tensors and means_a_part:
        return export
    if options.weights_only and not partial.has_whole_tensors:
        raise Refused(partial.in_words)
    if not options.salvage:
        advice = tr("To copy just this part, add {salvage}.", salvage=_SALVAGE)
        raise Refused(sentences(partial.in_words, advice))
    return export.with_warnings(sentences(partial.what, tr("The output holds only that part.")))


def _ask_about_uint16(checkpoint: Checkpoint, options: ExportOptions) -> None:
    """Paddle saves bfloat16 as uint16, and leaves no other mark on a dict of bare arrays."""
    if checkpoint.format.framework or options.from_layout:
        return
    for path, tensor in checkpoint.tensors:
        if tensor.dtype.name == "uint16" and tensor.traits.origin and path.endswith(("weight", "bias")):
            raise ChoiceNeeded(
                tr(
                    "{path} is a uint16 array. If Paddle saved {file}, that is bfloat16.",
                    path=path,
                    file=checkpoint.name,
                ),
                "from_layout",
                [Remedy("from_layout", name) for name in ("paddle", "torch")],
            )


def _check_optimizer_state(export: ExportState) -> ExportState:
    source = export.source
    elsewhere = state_is_elsewhere(source)
    if elsewhere and not export.options.salvage:
        advice = tr(
            "Export the weights alone with {weights_only}.", weights_only=Remedy("weights_only", True)
        )
        raise Refused(sentences(elsewhere, advice))
    if source.lost and lost_state(source):
        return export.with_warnings(
            tr("The optimizer's state is incomplete, so training cannot resume from it.")
        )
    return export
