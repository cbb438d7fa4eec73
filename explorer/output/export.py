"""Plans an export: shapes the tree, converts it if the framework changes, and fits it to the target."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from explorer.convert.optimizers.to_paddle import COPIED_MASTERS
from explorer.convert.weights.hints import HINTS_KEY, Hints
from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.paths import as_location
from explorer.core.speed import paused_gc
from explorer.core.tensor import Tensor
from explorer.edits.casting import cast_type, cast_weight
from explorer.formats.folders import shards
from explorer.formats.paddle import pickled
from explorer.formats.paddle.pickled import NAME_TABLE
from explorer.formats.pickles import danger
from explorer.formats.pickles.arrays import as_array
from explorer.formats.pytorch.safe_globals import rejected_names
from explorer.formats.safetensors import FORMAT_TAGS
from explorer.output.options import ExportOptions
from explorer.output.planning.inputs import files_of
from explorer.output.planning.plan import OutputFile, Plan
from explorer.output.stages import shaped, source_checks
from explorer.output.stages.clean import choose_model, compacted, note_weights_only, with_model_names
from explorer.output.stages.conversion_plan import plan_conversion, plan_lone_optimizer
from explorer.output.stages.cpu import on_cpu
from explorer.output.stages.fitting import check_fits, decode, flatten, keep_arrays, warn_of_attached, widen
from explorer.output.stages.layouts import Layouts, settle_layouts
from explorer.output.stages.paddle_names import SAME_SCRIPT, renumbered, with_template_keys
from explorer.output.stages.set_values import ValuesSet, set_values
from explorer.output.stages.sharding import FOLDER_NAMES, shard, writes_folder
from explorer.output.stages.template import Template, open_template, require_fit, require_names_and_shapes
from explorer.output.targets import PADDLE, SAFETENSORS, TORCH, target_for
from explorer.training.companions import with_companions
from explorer.training.naming.names import INFERRED_STATE
from explorer.training.optimizers.finding import optimizers
from explorer.training.weights.finding import state_dicts
from explorer.training.weights.wrappers import wrappers_in

_OWN_METADATA = ("format", HINTS_KEY, INFERRED_STATE, COPIED_MASTERS)
_NOT_FOR_ONE_TENSOR = ("strip_prefix", "drop", "keep", "rename", "layout", "like", "layer", "set")


def plan_export(sources: Sequence[Checkpoint] | Checkpoint, out: Path, options: ExportOptions) -> Plan:
    (checkpoint,) = [sources] if isinstance(sources, Checkpoint) else sources  # MOVED: pass a sequence
    with paused_gc():
        if checkpoint.format.framework is None and options.from_layout == "paddle":
            checkpoint = pickled.with_bfloat16(checkpoint)
        plan = Plan(checkpoint, [])
        if options.like:
            plan.protected.update(files_of([as_location(options.like)]))
        source_checks.check_source(plan, checkpoint, out, options)
        if writes_folder(out, options):
            plan.folder, options = out, replace(options, to=options.to or SAFETENSORS.name)
            out = out / FOLDER_NAMES.get(target_for(out, options.to).name, "model")
        target = target_for(out, options.to)
        if target.holds == "tensor":
            _plan_tensor(plan, checkpoint, OutputFile(out, target, None), options)
        else:
            _plan_checkpoint(plan, checkpoint, OutputFile(out, target, None), options)
        for file in plan.files:
            decode(plan, file, options.dtype)
            if options.dtype and cast_type(options.dtype) == "float32" and file.target is not TORCH:
                widen(file)
        source_checks.check_codes(plan, checkpoint, options)
        for file in plan.files:
            check_fits(file, checkpoint)
        warn_of_attached(plan, checkpoint)
        if out.suffix.lower() == ".pdopt" and len(plan.files) == 1:
            _require_optimizer(checkpoint, plan.files[0])
        if (
            checkpoint.tensors
            and not plan.tensor_count
            and not any(file.index.storages for file in plan.files)
        ):
            raise Refused(
                f"The output would have no tensors, though {checkpoint.name} has {len(checkpoint.tensors):,}."
            )
        if options.max_shard_size is not None:
            shard(plan, shards.parse_size(options.max_shard_size))
        return plan


def _require_optimizer(source: Checkpoint, file: OutputFile) -> None:
    written = replace(source, root=file.root, parts={})
    # Plain SGD's .pdopt holds no tensors, and nothing else to know it by.
    if written.tensors and source.path.suffix.lower() != ".pdopt" and not optimizers(written):
        raise Refused(
            f"{file.path.name} is the name of an optimizer's file, but the output would hold no optimizer. "
            "Give weights a name that ends in .pdparams."
        )


def _plan_tensor(plan: Plan, checkpoint: Checkpoint, file: OutputFile, options: ExportOptions) -> None:
    if unusable := [f"--{name.replace('_', '-')}" for name in _NOT_FOR_ONE_TENSOR if getattr(options, name)]:
        raise Refused(
            f"{file.target.title} holds one tensor as the source has it, so it cannot take "
            f"{text.some(unusable, 8)}. Name the tensor with --pick, or export to .npz."
        )
    if options.pick is None and len(checkpoint.tensors) != 1:
        raise Refused(
            f"{file.target.title} holds one tensor. Name it with --pick, as in --pick "
            f"{next(iter(checkpoint), 'PATH')}"
        )
    value = checkpoint.tensors[0][1] if options.pick is None else checkpoint[options.pick]
    tensor = value if isinstance(value, Tensor) else as_array(value)
    if tensor is None:
        raise Refused(f"{options.pick} is not a tensor, and {file.target.title} holds exactly one.")
    cast = cast_weight(tensor, options.dtype, options.pick or "The tensor") if options.dtype else None
    file.root = cast or tensor
    plan.files, plan.omission = [file], "not picked"
    if file.target.name == "csv" and len(tensor.shape) > 2:
        plan.notes.append(
            f"CSV has two axes: each line holds one run of the last axis of {list(tensor.shape)}."
        )


def _plan_checkpoint(plan: Plan, checkpoint: Checkpoint, file: OutputFile, options: ExportOptions) -> None:
    target, template = file.target, None if options.like is None else open_template(options.like)
    layouts = settle_layouts(checkpoint, target, options, template, plan.notes)
    if options.weights_only or layouts.differ or template:
        checkpoint = with_model_names(checkpoint)
    named = with_template_keys(checkpoint, template, plan.notes) if template else None
    if named:
        checkpoint = plan.source = named
    if template and options.strip_prefix is None and _needs_stripping(checkpoint, template):
        options = replace(options, strip_prefix=True)
    plan.files = [file]
    _carry_metadata(plan, checkpoint, file, layouts)
    # A template of the other framework cannot be the target model, but may be the source's own.
    if template and template.layout not in (None, layouts.output) and layouts.output:
        if layouts.source == "paddle" and not state_dicts(with_companions(checkpoint)):
            plan_lone_optimizer(plan, checkpoint, file, options, template)
            return
        if named is None and not checkpoint.model_names and state_dicts(checkpoint):
            raise Refused(
                f"{template.name} is laid out for {template.layout}, but the output is for {layouts.output}. "
                "Give a checkpoint of the target model as --like."
            )
        models = state_dicts(with_companions(checkpoint))
        require_names_and_shapes(models, template, checkpoint.name, SAME_SCRIPT)
        template = None
    source_checks.name_what_is_left_out(plan, checkpoint, options)
    if layouts.differ:
        source_checks.require_plain_values(checkpoint, options)
        plan_conversion(plan, checkpoint, file, options, template, to_paddle=layouts.output == "paddle")
    else:
        _plan_within_framework(plan, checkpoint, file, options)
    if target.holds == "names":
        flatten(plan, file)
    if template:
        _fit_template(plan, checkpoint, file, template, layouts)
    if (unsafe := danger.dangerous(checkpoint.names)) and danger.dangerous(rejected_names(file.root)):
        plan.warnings.append(f"{danger.warning(text.some(unsafe))} The output names it too.")
    if target is TORCH and (rejected := rejected_names(file.root)):
        plan.notes.append(
            "Like its source, the file holds objects that torch.load accepts only with "
            f"weights_only=False: {text.some(rejected)}."
        )


def _needs_stripping(checkpoint: Checkpoint, template: Template) -> bool:
    """Whether only the source is wrapped. Where `module` may be a real child, the template says it is not."""
    keys = (key for model in state_dicts(checkpoint) for key in model.entries)
    return bool(wrappers_in(keys)) and not wrappers_in(template.model.entries)


def _carry_metadata(plan: Plan, checkpoint: Checkpoint, file: OutputFile, layouts: Layouts) -> None:
    target = file.target
    if target.holds == "names" or target is PADDLE:
        if target is not PADDLE or checkpoint.format.name == "paddle":
            file.metadata = dict(checkpoint.metadata)
        if layouts.output:
            file.metadata["format"] = FORMAT_TAGS[layouts.output]
    elif unheld := [key for key in checkpoint.metadata if key not in _OWN_METADATA]:
        plan.warnings.append(
            f"Left out, as {target.title} has no place for it: the metadata {text.some(unheld)}."
        )


def _fit_template(
    plan: Plan, source: Checkpoint, file: OutputFile, template: Template, layouts: Layouts
) -> None:
    written = replace(source, root=file.root, parts={})
    has_paddle_state = any(optimizer.framework == "paddle" for optimizer in optimizers(written))
    if state_dicts(written) or not has_paddle_state:
        require_fit(plan, written, template, layouts.output)
    if file.target is PADDLE and not layouts.differ and (template.paddle_names or has_paddle_state):
        file.root = renumbered(plan, source, written, template)


def _plan_within_framework(
    plan: Plan, checkpoint: Checkpoint, file: OutputFile, options: ExportOptions
) -> None:
    if options.layer:
        raise Refused("--layer says how to convert a layer, but this export stays in one framework's layout.")
    values = set_values(checkpoint, options.set)
    plan.notes += values.notes
    plan.code = values.code
    if HINTS_KEY in file.metadata:
        rename = shaped.renamer(options, strip_by_default=options.weights_only)
        file.metadata |= Hints.read(file.metadata).renamed(rename).as_metadata()
    if options.weights_only:
        _plan_weights(plan, values, file, options)
    else:
        _plan_tree(plan, values, file, options)


def _plan_tree(plan: Plan, values: ValuesSet, file: OutputFile, options: ExportOptions) -> None:
    checkpoint = values.checkpoint
    result = shaped.shaped_tree(checkpoint, options, plan.notes)
    if values.changes:
        dropped, pick = shaped.dropped_parts(checkpoint, options), (options.pick or "").strip("/")
        picked = [tree.join(part, pick).rstrip("/") for part in ("", *checkpoint.parts)]
        values.require_written(
            lambda change: (
                not dropped.covers(change.path)
                and any(tree.is_within(change.path, path) for path in picked)
                and (file.target.holds == "tree" or isinstance(change.new, Tensor))
            )
        )
    if file.target is TORCH:
        set_keys = {target.strip().replace(":", "/").rpartition("/")[2] for target in options.set}
        result, notes = on_cpu(result, set_keys)
        plan.notes += notes
    file.root = result.root
    if file.target is TORCH:
        keep_arrays(plan, file, checkpoint)
    plan.omission = "dropped" if options.pick is None else "not picked, or dropped"


def _plan_weights(plan: Plan, values: ValuesSet, file: OutputFile, options: ExportOptions) -> None:
    checkpoint = values.checkpoint
    is_dropped = shaped.dropped_parts(checkpoint, options).covers
    model = choose_model(checkpoint, options.pick, is_dropped)
    weights = shaped.shaped_weights(checkpoint, model, options)
    values.require_written(lambda change: any(change.new is one for one in weights.tensors.values()))
    file.root = compacted(shaped.cast(weights.holder, options.dtype))
    if file.target is PADDLE:
        file.root = dict(file.root)
    else:
        file.root.pop(NAME_TABLE, None)
    note_weights_only(plan, checkpoint, model, [], False, is_dropped)
