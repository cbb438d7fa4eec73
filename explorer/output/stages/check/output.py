"""Looks over what the output will hold, for what it lacks and for objects that loading it would build."""

from explorer.core import text, tree
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX
from explorer.formats.pickles import danger
from explorer.formats.pytorch.safe_globals import rejected_names
from explorer.output.stages.left_out import LEFT_OUT_NAMED
from explorer.output.stages.state import ExportState
from explorer.training.optimizers.discovery import optimizers


def warn_of_objects(export: ExportState) -> ExportState:
    unsafe, is_for_torch = danger.dangerous(export.source.names), export.target.framework == "torch"
    if not unsafe and not is_for_torch:
        return export
    rejected = rejected_names(export.file.root)
    if unsafe and danger.dangerous(rejected):
        warning = sentences(danger.warning(text.some(unsafe)), tr("The output names it too."))
        export = export.with_warnings(warning)
    if is_for_torch and rejected:
        export = export.with_notes(
            tr(
                "Like its source, the file holds objects that torch.load accepts only with "
                "weights_only=False: {names}.",
                names=text.some(rejected),
            )
        )
    return export


def warn_of_attributes(export: ExportState) -> ExportState:
    """Of tensors that the source holds only as attributes of other tensors."""
    held = tree.attribute_tensors(export.source.tensors)
    if not held:
        return export
    written = [
        pair for file in export.files if file.target.holds_torch_tensors for pair in file.index.tensors
    ]
    kept = set(tree.attribute_tensors(written).values())
    lost = [path for path, tensor in held.items() if tensor not in kept]
    if not lost:
        return export
    return export.with_warnings(
        tr(
            "Left out, as they are attributes of other tensors: {paths}.",
            paths=text.some(lost, LEFT_OUT_NAMED),
        )
    )


def require_optimizer_in_pdopt(export: ExportState) -> ExportState:
    if export.file.path.suffix.lower() != OPTIMIZER_SUFFIX:
        return export
    # Plain SGD's .pdopt holds no tensors, and nothing else to know it by.
    output = export.output_as_checkpoint()
    if export.source.path.suffix.lower() != OPTIMIZER_SUFFIX and output.tensors and not optimizers(output):
        raise Refused(
            tr(
                "{file} is the name of an optimizer's file, but the output would hold no optimizer. Give "
                "weights a name that ends in .pdparams.",
                file=export.file.path.name,
            )
        )
    return export


def require_tensors(export: ExportState) -> ExportState:
    source = export.source
    if source.tensors and not any(file.index.tensors or file.index.storages for file in export.files):
        raise Refused(
            tr(
                "The output would have no tensors, though {file} has {count:,}.",
                file=source.name,
                count=len(source.tensors),
            )
        )
    return export
