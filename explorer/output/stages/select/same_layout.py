"""What an export that converts nothing does about the options and the records of a conversion."""

from dataclasses import replace

from explorer.convert.weights.round_trip import RoundTripInfo
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.formats.metadata_keys import ROUND_TRIP_KEY
from explorer.output.stages.select.edits import renamer
from explorer.output.stages.state import ExportState


def refuse_layer_kinds(export: ExportState) -> ExportState:
    """A fit may ask whether a matrix is transposed. That it is a Linear does not say so."""
    answers = ("transposed", "as-is") if export.template else ()
    if any(kind not in answers for kind in export.options.layer.values()):
        raise Refused(
            tr(
                "{layer} says how to convert a layer, but this export stays in one framework's layout.",
                layer=Remedy("layer"),
            )
        )
    return export


def rename_round_trip_info(export: ExportState) -> ExportState:
    """What an earlier conversion noted for the way back goes by the weights' names."""
    metadata, options = export.file.metadata, export.options
    if ROUND_TRIP_KEY not in metadata:
        return export
    renamed = RoundTripInfo.read(metadata).renamed(renamer(options, strip_by_default=options.weights_only))
    return export.with_file(replace(export.file, metadata=metadata | renamed.as_metadata()))
