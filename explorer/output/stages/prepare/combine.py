"""The first stage: it makes one checkpoint of the sources."""

from explorer.formats.paddle.pickled import with_bfloat16
from explorer.output.stages.state import ExportRequest, ExportState


def combine(request: ExportRequest) -> ExportState:
    """Not translated: no face passes another number of sources."""
    if len(request.sources) != 1:
        raise ValueError(f"An export takes one source, not {len(request.sources)}.")
    (source,) = request.sources
    if source.format.framework is None and request.options.from_layout == "paddle":
        source = with_bfloat16(source)
    return ExportState(request, source=source, checkpoint=source, listed=source)
