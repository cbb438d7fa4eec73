"""What a checkpoint has to offer an export. It decides which choices are shown."""

from collections import Counter
from glob import escape
from typing import NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.formats.folders.hugging_face.specs import MODEL_INDEX, PIPELINE
from explorer.formats.registry import export_targets, saving_target
from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.output.options import ExportOptions
from explorer.training.optimizers.discovery import optimizers
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG
from explorer.training.weights.discovery import schedule_free_modes, state_dicts
from explorer.training.weights.kinds import Kind, weight_kinds
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

# That many sets of weights get a button. Any other is picked by its path.
MAX_SETS = 8
_MAX_MODULES = 40
# A model's parts show in its first weights, unless it has so many that they are experts.
_KEYS_READ = 5000


class WeightSet(NamedTuple):
    # As the option `pick` takes it.
    path: str
    label: str
    # What it adds to the output's name.
    tag: str
    # The names of the modules at its top.
    modules: tuple[str, ...]


class SourceFacts(NamedTuple):
    format: str = SAFETENSORS.name
    framework: str | None = None
    sets: tuple[WeightSet, ...] = ()
    has_optimizer: bool = False
    is_pipeline: bool = False
    has_wrappers: bool = False
    is_cut_short: bool = False
    # Whether its weights are those of a schedule-free optimizer's train mode.
    is_in_train_mode: bool = False

    def set_at(self, pick: str | None) -> WeightSet | None:
        """The one that an export of bare weights would take."""
        if pick is None:
            return self.sets[0] if len(self.sets) == 1 else None
        return next((one for one in self.sets if one.path.strip("/") == pick.strip("/")), None)

    def modules_of(self, pick: str | None) -> tuple[str, ...]:
        """Until a set is chosen, those that all the sets have."""
        if chosen := self.set_at(pick):
            return chosen.modules
        shared = self.sets[0].modules if self.sets and pick is None else ()
        return tuple(name for name in shared if all(name in one.modules for one in self.sets))

    def module_of(self, options: ExportOptions) -> str | None:
        """The one that the options keep, if that is all they keep."""
        return next((name for name in self.modules_of(options.pick) if keeping(name) == options.keep), None)


def keeping(module: str) -> tuple[str, ...]:
    """A value for the option `keep`."""
    return (f"{escape(module)}.*",)


def facts_of(source: Checkpoint) -> SourceFacts:
    models = state_dicts(source)
    return SourceFacts(
        format_of(source),
        source.format.framework,
        _sets_of(models, weight_kinds(source)),
        bool(optimizers(source)),
        source.format == PIPELINE.identity,
        any(unwrapped(key) != key for model in models for key in _first_keys(model)),
        source.cut_short,
        True in schedule_free_modes(source),
    )


def format_of(checkpoint: Checkpoint) -> str:
    """Or the nearest one that can be written."""
    own = saving_target(checkpoint.format)
    if own and own.name in export_targets():
        return own.name
    return checkpoint.format.framework or SAFETENSORS.name


def has_config(checkpoint: Checkpoint) -> bool:
    return any(one.name in (CONFIG, ADAPTER_CONFIG, MODEL_INDEX) for one in checkpoint.side_data)


def _sets_of(models: list[StateDict], kinds: dict[str, Kind]) -> tuple[WeightSet, ...]:
    """A set goes by its kind where no other set is of that kind, and else by its place."""
    if len(models) == 1:
        return (WeightSet(models[0].path or "/", tr("Weights"), "", _modules_of(models[0])),)
    counts, sets = Counter(kinds.values()), []
    for model in models:
        path, kind = model.path or "/", kinds.get(model.path)
        if kind is None or counts[kind] > 1:
            label, tag = text.printable(path), path.partition(".")[0]
        elif kind == "raw":
            label, tag = tr("Raw weights"), "raw"
        elif "ema" in path.lower():
            label, tag = tr("EMA weights"), "ema"
        else:
            label, tag = tr("Averaged weights"), "averaged"
        sets.append(WeightSet(path, label, tag, _modules_of(model)))
    return tuple(sets)


def _first_keys(model: StateDict) -> list[str]:
    return list(model.entries)[:_KEYS_READ]


def _modules_of(model: StateDict) -> tuple[str, ...]:
    """Those of the first level that has several. A module that holds most weights is followed by its own."""
    paths = [unwrapped(key).split(".")[:-1] for key in _first_keys(model)]
    found: list[str] = []
    depth = 1
    while counts := Counter(".".join(path[:depth]) for path in paths if len(path) >= depth):
        largest, count = counts.most_common(1)[0]
        if len(counts) > 1:
            found += counts
        if count * 2 <= len(paths) or len(found) > _MAX_MODULES:
            break
        paths = [path for path in paths if ".".join(path[:depth]) == largest]
        depth += 1
    return tuple(sorted(found[:_MAX_MODULES], key=text.number_order))
