"""The stage that follows a fit of the weights."""

from explorer.output.stages.resume.paddle_state import follow_in_paddle
from explorer.output.stages.resume.torch_state import follow_in_torch
from explorer.output.stages.state import ExportState


def follow_fit(export: ExportState) -> ExportState:
    if export.target.holds != "tree":
        return export
    return follow_in_paddle(export) if export.target.framework == "paddle" else follow_in_torch(export)
