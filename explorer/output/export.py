"""Plans an export, as a pipeline of stages. To add a stage, write its function and list it here."""

from collections.abc import Sequence
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.speed import Lazy, paused_gc
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import Plan
from explorer.output.stages.check.output import (
    require_optimizer_in_pdopt,
    require_tensors,
    warn_of_attributes,
    warn_of_objects,
)
from explorer.output.stages.check.quantized import require_codes_intact, require_plain_weights
from explorer.output.stages.check.source import name_unexported_files, require_whole_source
from explorer.output.stages.check.template import require_template_match
from explorer.output.stages.encode.dtypes import decode_sparse_and_quantized, require_dtypes, widen_floats
from explorer.output.stages.encode.flatten import flatten
from explorer.output.stages.encode.internal_names import take_internal_names
from explorer.output.stages.encode.shard import shard
from explorer.output.stages.lora.wanted import refuse_idle_lora_options, with_adapters
from explorer.output.stages.model_folder.for_loader import fit_to_loader
from explorer.output.stages.prepare.choose_output import choose_output
from explorer.output.stages.prepare.combine import combine
from explorer.output.stages.prepare.metadata import carry_metadata
from explorer.output.stages.prepare.names import take_model_names
from explorer.output.stages.prepare.settle_layouts import settle_layouts
from explorer.output.stages.prepare.template import follow_template, open_template, refuse_idle_fit_options
from explorer.output.stages.select.cpu import switch_to_cpu
from explorer.output.stages.select.eval_weights import take_eval_weights
from explorer.output.stages.select.quantized import choose_codes_or_values
from explorer.output.stages.select.same_layout import refuse_layer_kinds, rename_round_trip_info
from explorer.output.stages.select.set_values import set_values
from explorer.output.stages.select.tensor import select_tensor
from explorer.output.stages.select.tree import keep_arrays, select_tree
from explorer.output.stages.select.weights import select_weights
from explorer.output.stages.state import Averaging, ExportRequest, Route, Stage, in_turn, only, with_template
from explorer.output.stages.template import Template

# Most exports merge and convert nothing, and have no template.
ask_for_plain_weights = Lazy("explorer.output.stages.lora.stage:ask_for_plain_weights")
merge_adapters = Lazy("explorer.output.stages.lora.stage:merge_adapters")
convert_checkpoint = Lazy("explorer.output.stages.convert.checkpoint:convert_checkpoint")
convert_optimizer_alone = Lazy("explorer.output.stages.convert.optimizer_alone:convert_optimizer_alone")
fit_to_template = Lazy("explorer.output.stages.fit.same_layout:fit_to_template")
follow_fit = Lazy("explorer.output.stages.resume.stage:follow_fit")
finish_fit = Lazy("explorer.output.stages.fit.outcome:finish_fit")

# They follow `combine`. Notes, warnings and refusals come in this order too.
STAGES: tuple[Stage, ...] = (
    # Prepare
    require_whole_source,
    choose_output,
    refuse_idle_fit_options,
    refuse_idle_lora_options,
    with_adapters(ask_for_plain_weights),
    choose_codes_or_values,
    take_eval_weights,
    with_adapters(merge_adapters),
    only(~Route.TENSOR, open_template, settle_layouts, take_model_names, carry_metadata, follow_template),
    only(Route.MODEL, name_unexported_files),
    # Select, or convert
    only(Route.TENSOR, select_tensor),
    only(Route.TREE | Route.WEIGHTS, refuse_layer_kinds, set_values, rename_round_trip_info),
    only(Route.TREE, select_tree, switch_to_cpu, keep_arrays),
    only(Route.WEIGHTS, select_weights),
    only(Route.TREE | Route.WEIGHTS, with_template(fit_to_template)),
    only(Route.TREE, with_template(follow_fit)),
    only(Route.CONVERSION, require_plain_weights, convert_checkpoint),
    only(Route.OPTIMIZER_ALONE, convert_optimizer_alone),
    # Encode
    only(Route.MODEL, fit_to_loader, flatten, require_template_match, take_internal_names, warn_of_objects),
    decode_sparse_and_quantized,
    widen_floats,
    require_codes_intact,
    require_dtypes,
    # Finish
    warn_of_attributes,
    require_optimizer_in_pdopt,
    require_tensors,
    shard,
    with_template(finish_fit),
)


def plan_export(
    sources: Sequence[Checkpoint],
    out: Path,
    options: ExportOptions,
    template: Template | None = None,
    averaging: Averaging | None = None,
) -> Plan:
    """`template` saves reading the one that the options name, for a caller that plans again and again.

    Several sources need `averaging`.
    """
    with paused_gc():
        request = ExportRequest(tuple(sources), out, options, template, averaging)
        return in_turn(combine(request), STAGES).as_plan()
