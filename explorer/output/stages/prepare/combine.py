"""The first stage: it makes one checkpoint of the sources."""

from dataclasses import replace

from explorer.core.checkpoint import Checkpoint
from explorer.formats.folders.hugging_face.specs import PIPELINE
from explorer.formats.paddle.pickled import with_bfloat16
from explorer.output.options import ExportOptions
from explorer.output.stages.prepare.choose_output import writes_folder
from explorer.output.stages.state import ExportRequest, ExportState
from explorer.storage.locations import is_folder
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG, settings_file


def combine(request: ExportRequest) -> ExportState:
    if request.averaging:
        from explorer.output.stages.prepare.average.stage import average

        request = request._replace(options=replace(request.options, weights_only=True))
        return average([_alone(request, source) for source in request.sources])
    (source,) = request.sources
    return _alone(request, source)


def _alone(request: ExportRequest, source: Checkpoint) -> ExportState:
    if source.format.framework is None and request.options.from_layout == "paddle":
        source = with_bfloat16(source)
    request = request._replace(options=_with_implied(request, source))
    return ExportState(request, source=source, checkpoint=source, listed=source)


def _with_implied(request: ExportRequest, source: Checkpoint) -> ExportOptions:
    """A model folder holds only weights. Any folder becomes one if the source has a config to put there."""
    out, options = request.out, request.options
    is_pipeline = source.format == PIPELINE.identity
    if not options.model_folder:
        if not writes_folder(out, options) and not is_folder(out):
            return options
        if not is_pipeline and not any(settings_file(source, name) for name in (CONFIG, ADAPTER_CONFIG)):
            return options
    return replace(options, model_folder=True, weights_only=not is_pipeline or options.pick is not None)
