"""Converts a .pdopt for torch. The template stands in for its .pdparams, but lends no values."""

from dataclasses import replace
from typing import Any

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.output.planning.rows import LayerDecision
from explorer.output.stages.convert.converted import ConvertedModel
from explorer.output.stages.convert.job import conversion_job
from explorer.output.stages.convert.loading_code import torch_code
from explorer.output.stages.convert.model import IN_ANOTHER_FORM, convert_model
from explorer.output.stages.state import ExportState
from explorer.training.files.companions import with_companions


def convert_optimizer_alone(export: ExportState) -> ExportState:
    checkpoint, options, template = export.checkpoint, export.options, export.template
    assert template is not None
    if (
        options.weights_only
        or options.pick is not None
        or options.dtype
        or export.target.framework != "torch"
    ):
        raise Refused(
            tr(
                "{file} holds no weights to pick, cast or export. Its optimizer alone can be converted to a "
                "torch file.",
                file=checkpoint.name,
            )
        )
    pair = with_companions(replace(checkpoint, attached=(template.checkpoint,)))
    model = convert_model(conversion_job(pair, options, template=None, to_paddle=False, with_optimizer=True))
    if model.optimizer is None:
        raise Refused(
            tr("The output would hold neither weights nor an optimizer of {file}.", file=checkpoint.name)
        )

    export = replace(export, code=torch_code(export.file.path, model.optimizer.code, has_model=False))
    export = export.with_root({"optimizer": model.optimizer.root})
    export = export.with_decisions(_decisions(model, model.optimizer.root))
    export = export.with_default_omission(IN_ANOTHER_FORM).with_warnings(*model.warnings)
    if model.masters:
        export = export.with_warnings(
            tr(
                "Left out: the master weights. With its .pdparams as {with_}, they are written.",
                with_=Remedy("with_"),
            )
        )
    note = tr(
        "The output holds no weights. Its state takes its names from {template}, which is right if the same "
        "code built both models.",
        template=template.name,
    )
    return export.with_notes(*model.notes, note)


def _decisions(model: ConvertedModel, optimizer: dict[str, Any]) -> dict[Tensor, LayerDecision]:
    """Each buffer is laid out as its weight would be."""
    mappings = {mapping.target: mapping for mapping in model.weights.mappings}
    decisions: dict[Tensor, LayerDecision] = {}
    for position, buffers in optimizer["state"].items():
        mapping = mappings[optimizer["param_groups"][0]["param_names"][position]]
        decisions |= dict.fromkeys(buffers.values(), LayerDecision(mapping.layer.name, mapping.decision))
    return decisions
