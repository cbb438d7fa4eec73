"""Gives weights that go by Paddle's internal names the names that their model has for them."""

from dataclasses import replace

from explorer.output.stages.state import ExportState, Route
from explorer.output.stages.template import with_model_names


def take_model_names(export: ExportState) -> ExportState:
    """A plain copy keeps the names that its source has."""
    if export.route is Route.TREE and export.template is None:
        return export
    return replace(export, checkpoint=with_model_names(export.checkpoint))
