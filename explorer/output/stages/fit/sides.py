"""Gathers what a fit goes by: the two models, their configs, and the user's choices."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from explorer.convert.fitting.choices import FitChoices, parsed_choices
from explorer.convert.fitting.side import Config, Side
from explorer.convert.weights.model_layers import ModelLayers
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Unreachable, Unreadable
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tree import is_within, join
from explorer.formats.registry import spec_of
from explorer.formats.spec import Target
from explorer.output.options import OPTIONS, ExportOptions
from explorer.output.stages.model_folder.source_files import read_config
from explorer.output.stages.select.edits import edited_weights
from explorer.output.stages.template import Template
from explorer.storage.locations import has_file
from explorer.training.run.settings import CONFIG, settings_in
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unevenly_wrapped, wrappers_in

# The second is what Meta and Mistral save.
_CONFIGS = (CONFIG, "params.json")


def fit_choices(options: ExportOptions) -> FitChoices:
    heads = None if options.heads is None else OPTIONS["heads"].normalized(options.heads)
    return parsed_choices(
        options.pair, options.layer, options.missing, options.misshapen, options.qkv, options.rotary, heads
    )


def source_side(
    checkpoint: Checkpoint,
    path: str,
    weights: StateDict,
    is_paddle: bool,
    read_layers: Callable[[], ModelLayers] | None = None,
    given_names: Iterable[str] = (),
) -> Side:
    """`weights` are as the options leave them, and came from `path` in `checkpoint`."""
    read_layers = read_layers or partial(ModelLayers, weights, is_paddle, checkpoint.classes)
    keeps_order = weights.metadata is not None or weights.is_module or _keeps_order(checkpoint, path)
    config = partial(_config, checkpoint, path)
    return Side(checkpoint.name, weights, is_paddle, keeps_order, read_layers, config, (*given_names,))


def target_side(template: Template, source: StateDict, is_paddle: bool, options: ExportOptions) -> Side:
    """The template's wrappers count only if the source's weights keep theirs, or the user keeps wrappers."""
    checkpoint, model = template.checkpoint, template.model
    is_wrapped = bool(wrappers_in(model.entries))
    if options.strip_prefix is False and not is_wrapped and (kept := wrappers_in(source.entries)):
        question = tr(
            "With {wrappers} in its names, the output does not fit the model in {template}.",
            wrappers=" ".join(kept),
            template=template.name,
        )
        raise ChoiceNeeded(question, "strip_prefix", [Remedy("strip_prefix", True)])
    weights = model
    keeps_wrappers = options.strip_prefix is False or wrappers_in(source.entries)
    if is_wrapped and not keeps_wrappers and not unevenly_wrapped(model.entries):
        weights = edited_weights(checkpoint, model, ExportOptions(strip_prefix=True))
    read_layers = partial(ModelLayers, weights, is_paddle, checkpoint.classes, original=model)
    return source_side(checkpoint, model.path, weights, is_paddle, read_layers)


def _holder(checkpoint: Checkpoint, path: str) -> Checkpoint:
    return next((part for name, part in checkpoint.parts.items() if is_within(path, name)), checkpoint)


def _keeps_order(checkpoint: Checkpoint, path: str) -> bool:
    """Flat formats, shards and the files of ranks list their keys in an order of their own."""
    holder = _holder(checkpoint, path)
    spec = spec_of(holder.format)
    if isinstance(spec, Target):
        return spec.holds == "tree"
    return not (holder.format.inner or holder.scatter or holder.folder)


def _config(checkpoint: Checkpoint, path: str) -> Config:
    for name in (join(path.partition("/")[0], CONFIG), CONFIG):
        if values := settings_in(checkpoint, name):
            return Config(values, is_own=True)
    folder = checkpoint.folder or _holder(checkpoint, path).path.absolute().parent
    for name in _CONFIGS:
        # Without it, the user is asked.
        with suppress(OSError, Unreadable, Unreachable):
            if has_file(folder / name):
                return Config(read_config(folder / name))
    return Config({})
