"""Plans an export: shapes the tree, converts it if the framework changes, and fits it to the target."""

from dataclasses import replace
from pathlib import Path

from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.paths import as_location
from explorer.core.tensor import Tensor
from explorer.formats import folders, paddle, shards
from explorer.formats.paddle import NAME_TABLE
from explorer.formats.pickles import danger
from explorer.formats.pickles.arrays import as_array
from explorer.formats.pytorch.safe_globals import rejected_names
from explorer.formats.safetensors import FORMAT_TAGS
from explorer.mapping.convert import template_report
from explorer.mapping.hints import HINTS_KEY
from explorer.output import conversion, shaped
from explorer.output.clean import choose_model, compacted, note_weights_only, with_model_names
from explorer.output.conversion_plan import plan_conversion
from explorer.output.fitting import check_fits, decode, flatten, keep_arrays, warn_of_attached, widen
from explorer.output.options import FRAMEWORKS, ExportOptions
from explorer.output.plan import LOST_NAMED, OutputFile, Plan
from explorer.output.sharding import FOLDER_NAMES, shard
from explorer.output.targets import PADDLE, SAFETENSORS, TORCH, target_for, target_named_by
from explorer.training.edits.casting import cast_type
from explorer.training.lost import lost_state
from explorer.training.optimizers import optimizers
from explorer.training.state_dict import StateDict
from explorer.training.weights import state_dicts


def plan_export(checkpoint: Checkpoint, out: Path, options: ExportOptions) -> Plan:
    with tree.paused_gc():
        if checkpoint.format is paddle.PICKLE and options.from_layout == "paddle":
            checkpoint = paddle.with_bfloat16(checkpoint)
        plan = Plan(checkpoint, [])
        _note_source(plan, checkpoint, options)
        if options.max_shard_size is not None and target_named_by(out) is None:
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


def _note_source(plan: Plan, checkpoint: Checkpoint, options: ExportOptions) -> None:
    if checkpoint.cut_short and not options.salvage:
        raise ChoiceNeeded(
            f"{checkpoint.name} is cut short, and only its whole tensors can be exported.",
            "salvage",
            {True: "--salvage"},
        )
    plan.warnings += checkpoint.notes
    if checkpoint.lost:
        plan.warnings.append(
            f"Lost, and not in the output: {text.counted(len(checkpoint.lost), 'tensor')}, "
            f"{text.some(checkpoint.lost, LOST_NAMED)}."
        )
    if options.weights_only or options.pick is not None:
        return
    if checkpoint.lost and lost_state(checkpoint):
        plan.warnings.append("The optimizer's state is incomplete, so training cannot resume from it.")
    if others := [one.name for one in checkpoint.side_data] + [one.name for one in checkpoint.unread]:
        plan.warnings.append(f"Left out, as only tensors and values are read: {text.some(others)}.")


def _plan_tensor(plan: Plan, checkpoint: Checkpoint, file: OutputFile, options: ExportOptions) -> None:
    if options.pick is None and len(checkpoint.tensors) != 1:
        raise Refused(
            f"{file.target.title} holds one tensor. Name it with --pick, as in --pick "
            f"{next(iter(checkpoint), 'PATH')}"
        )
    value = checkpoint.tensors[0][1] if options.pick is None else checkpoint[options.pick]
    tensor = value if isinstance(value, Tensor) else as_array(value)
    if tensor is None:
        raise Refused(f"{options.pick} is not a tensor, and {file.target.title} holds exactly one.")
    name = options.pick or "tensor"
    file.root = shaped.cast({name: tensor}, options.dtype)[name]
    plan.files, plan.omission = [file], "not picked"
    if file.target.name == "csv" and len(tensor.shape) > 2:
        plan.notes.append(
            f"CSV has two axes: each line holds one run of the last axis of {list(tensor.shape)}."
        )


def _plan_checkpoint(plan: Plan, checkpoint: Checkpoint, file: OutputFile, options: ExportOptions) -> None:
    target = file.target
    for given in (options.layout, options.from_layout):
        if given not in (None, *FRAMEWORKS):
            raise Refused(f'"{given}" is not a layout. They are: {", ".join(FRAMEWORKS)}.')
    if target.framework and options.layout not in (None, target.framework):
        raise Refused(
            f"A {target.title} file has its own framework's layout. --layout is for safetensors and .npz."
        )
    wanted = target.framework or options.layout
    layout = conversion.source_layout(checkpoint, options, wanted, plan.notes)
    template = _template(options)
    if options.weights_only or wanted not in (None, layout):
        checkpoint = with_model_names(checkpoint)
    plan.files = [file]
    if target.holds == "names" or target is PADDLE:
        file.metadata = dict(
            checkpoint.metadata if target is not PADDLE or checkpoint.format.name == "paddle" else {}
        )
        file.metadata |= {"format": FORMAT_TAGS[tag]} if (tag := wanted or layout) else {}
    elif unheld := [key for key in checkpoint.metadata if key not in ("format", HINTS_KEY)]:
        plan.warnings.append(
            f"Left out, as {target.title} has no place for it: the metadata {text.some(unheld)}."
        )
    if wanted not in (None, layout):
        plan_conversion(plan, checkpoint, file, options, template, to_paddle=wanted == "paddle")
    else:
        _plan_within_framework(plan, shaped.with_values_set(checkpoint, options), file, options)
    if target.holds == "names":
        flatten(plan, file)
    if template:
        weights = choose_model(replace(checkpoint, root=file.root, parts={}), None).tensors
        mismatches = template_report(weights, template, as_location(options.like or "template").name)
        plan.warnings += mismatches
        plan.notes += [] if mismatches else ["Names, shapes and dtypes all match the template."]
    if (unsafe := danger.dangerous(checkpoint.names)) and danger.dangerous(rejected_names(file.root)):
        plan.warnings.append(f"{danger.warning(text.some(unsafe))} The output names it too.")
    if target is TORCH and (rejected := rejected_names(file.root)):
        plan.notes.append(
            "Like its source, the file holds objects that torch.load accepts only with "
            f"weights_only=False: {text.some(rejected)}."
        )


def _template(options: ExportOptions) -> StateDict | None:
    if options.like is None:
        return None
    opened = folders.open_checkpoint(as_location(options.like))
    models = state_dicts(opened)
    if not models or any(model.tensors.keys() != models[0].tensors.keys() for model in models):
        raise Refused(
            f"The template {opened.name} must hold the weights of one model; it holds {len(models)}."
        )
    return models[0]


def _plan_within_framework(
    plan: Plan, checkpoint: Checkpoint, file: OutputFile, options: ExportOptions
) -> None:
    if options.layer:
        raise Refused("--layer says how to convert a layer, but this export stays in one framework's layout.")
    if not options.weights_only:
        file.root = shaped.shaped_tree(checkpoint, options).root
        if checkpoint.format is paddle.TORCH_PICKLE and file.target is TORCH:
            keep_arrays(plan, file)
        if any(
            group.fields.get("capturable") is True for one in optimizers(checkpoint) for group in one.groups
        ):
            plan.notes.append(
                "The optimizer has capturable on, which needs a GPU. To train on the CPU, add --set "
                "capturable=false."
            )
        plan.omission = "dropped" if options.pick is None else "not picked, or dropped"
        return
    model = choose_model(checkpoint, options.pick)
    weights = shaped.shaped_weights(checkpoint, model, options).holder
    file.root = compacted(shaped.cast(weights, options.dtype))
    if file.target is PADDLE:
        file.root = dict(file.root)
    else:
        file.root.pop(NAME_TABLE, None)
    note_weights_only(plan, checkpoint, model, [])
