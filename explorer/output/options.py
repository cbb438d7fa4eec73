"""The choices of an export. To add one, declare it here: every face and recipes follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from explorer.core import text
from explorer.core.messages import tr
from explorer.core.options import (
    NAMES,
    SALVAGE,
    TARGET_MODEL,
    Amount,
    Counts,
    Equations,
    FileName,
    Flag,
    NodePath,
    Option,
    Pairs,
    Repeated,
    ScaledFiles,
    Size,
    TextPairs,
    ValuePairs,
    options_of,
    with_files_changed,
)
from explorer.core.paths import PathLike
from explorer.core.remedies import Remedy
from explorer.core.urls import Url, is_url
from explorer.edits.casting import CAST_TYPES
from explorer.formats.registry import export_targets

FRAMEWORKS = ("torch", "paddle")

# What a caller may give. Once it is checked, it is a tuple of ADAPTER or ADAPTER=K.
Adapters = PathLike | Sequence[PathLike | tuple[PathLike, float]] | Mapping[Any, float]

_LAYOUTS = {"torch": "torch", "paddle": "Paddle"}


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    to: Annotated[
        str | None,
        Option(
            tr("&Format"),
            tr("One of {formats}. By default OUT's extension says.", formats=text.listed(export_targets())),
            "FORMAT",
            choices={
                name: target.title for name, target in export_targets().items() if target.holds != "tensor"
            },
        ),
    ] = None
    weights_only: Annotated[bool, Flag(tr("&Weights only"), tr("Write the bare state_dict."))] = False
    model_folder: Annotated[
        bool,
        Flag(
            tr("&Model folder"),
            tr("Write a folder that from_pretrained loads. An OUT that ends in a slash does the same."),
            section=TARGET_MODEL,
        ),
    ] = False
    pick: Annotated[
        str | None,
        NodePath(
            tr("Only this branch"),
            tr("Export this part of the tree."),
            "NODE",
            choices={None: tr("Automatic")},
        ),
    ] = None
    # None strips wrappers for clean weights and conversions, and keeps them otherwise.
    strip_prefix: Annotated[
        bool | None,
        Flag(
            tr("Wr&appers"),
            tr("Remove or keep module. and _orig_mod. wrappers."),
            choices={None: tr("Automatic"), True: tr("Strip"), False: tr("Keep")},
            opposite="keep_prefix",
        ),
    ] = None
    drop: Annotated[
        Sequence[str],
        Repeated(
            tr("&Drop"),
            tr("Leave out these weights or NODE paths."),
            "GLOB",
            "head.*; optimizer",
            section=NAMES,
        ),
    ] = ()
    keep: Annotated[
        Sequence[str],
        Repeated(
            tr("&Keep only"), tr("Leave out all weights but these."), "GLOB", "backbone.*", section=NAMES
        ),
    ] = ()
    rename: Annotated[
        Mapping[str, str],
        TextPairs(
            tr("&Rename"),
            tr("Replace the start of weight names. A * in OLD captures what a * in NEW repeats."),
            "OLD=NEW",
            "old.=new.",
            section=NAMES,
        ),
    ] = field(default_factory=dict)
    dtype: Annotated[
        str | None,
        Option(
            tr("Precisio&n"),
            tr("Cast floating weights to float32, float16 or bfloat16. Quantized ones become their values."),
            "T",
            choices={None: tr("Unchanged"), **{name: name for name in CAST_TYPES}},
        ),
    ] = None
    eval_weights: Annotated[
        bool,
        Flag(
            tr("&Evaluation weights"),
            tr("Write a schedule-free run's weights as optimizer.eval() gives them."),
        ),
    ] = False
    lora: Annotated[
        Adapters,
        ScaledFiles(
            "LoRA",
            tr("Merge this adapter into the weights, at strength K."),
            "ADAPTER[=K]",
            "my-adapter=0.8",
        ),
    ] = ()
    lora_alpha: Annotated[
        str | float | None,
        Amount(
            tr("LoRA alpha"),
            tr("The alpha of an adapter whose files hold none. The word rank gives a scale of 1."),
            "ALPHA|rank",
            "16",
        ),
    ] = None
    lora_part: Annotated[
        Sequence[str],
        Repeated(
            tr("LoRA parts"),
            tr("Merge only what the adapter has for this model of a pipeline."),
            "MODEL",
            "unet",
        ),
    ] = ()
    lora_untie: Annotated[
        bool,
        Flag(
            tr("Untie what a LoRA changes"),
            tr("Give an adapted embedding or head its own weight, so that the other stays as in training."),
        ),
    ] = False
    max_shard_size: Annotated[
        int | str | None,
        Size(
            tr("Shard si&ze"),
            tr("Shard at this size, such as 5GB, with an index."),
            "N",
            "5GB",
            section=TARGET_MODEL,
        ),
    ] = None
    layout: Annotated[
        str | None,
        Option(
            tr("Output layout"),
            tr("The weight layout for safetensors and npz."),
            "torch|paddle",
            choices={None: tr("The source's"), **_LAYOUTS},
            section=TARGET_MODEL,
        ),
    ] = None
    from_layout: Annotated[
        str | None,
        Option(
            tr("S&ource layout"),
            tr("The source's layout, where it does not show."),
            "torch|paddle",
            choices={None: tr("As the file shows"), **_LAYOUTS},
            section=TARGET_MODEL,
        ),
    ] = None
    like: Annotated[
        PathLike | None,
        FileName(
            tr("&Template"),
            tr("A checkpoint of the target model, to which the weights are fitted."),
            "FILE",
            tr("A checkpoint of the target model"),
            section=TARGET_MODEL,
        ),
    ] = None
    pair: Annotated[
        Sequence[str],
        Equations(
            tr("Matched layers"),
            tr("Say which layers of the source go to which of the template."),
            "SOURCE=TARGET",
            "h.*.ln_1=layers.*.norm1",
            section=NAMES,
        ),
    ] = ()
    missing: Annotated[
        str | None,
        Option(
            tr("Missing weights"),
            tr("For what the source lacks: take the template's tensor, or leave it out."),
            "template|skip",
            choices={None: tr("Ask"), "template": tr("From the template"), "skip": tr("Leave out")},
            section=NAMES,
        ),
    ] = None
    misshapen: Annotated[
        str | None,
        Option(
            tr("Weights of another shape"),
            tr("Take the template's tensor, or that with the source's leading rows and columns copied in."),
            "template|overlap",
            choices={None: tr("Ask"), "template": tr("From the template"), "overlap": tr("Keep the overlap")},
            section=NAMES,
        ),
    ] = None
    qkv: Annotated[
        str | None,
        Option(
            tr("Order of q, k, v"),
            tr("The row order of attention weights on each side: concatenated, interleaved or separate."),
            "FROM:TO",
            "separate:interleaved",
            section=TARGET_MODEL,
        ),
    ] = None
    rotary: Annotated[
        str | None,
        Option(
            tr("Rotary rows"),
            tr("Which rows of wq and wk each side's rotary embedding turns together: pairs or halves."),
            "FROM:TO",
            "pairs:halves",
            section=TARGET_MODEL,
        ),
    ] = None
    heads: Annotated[
        str | int | Sequence[int] | None,
        Counts(
            tr("Attention heads"),
            tr("How many query heads, and key-value heads, attention has."),
            "Q[,KV]",
            "32,8",
            section=TARGET_MODEL,
        ),
    ] = None
    layer: Annotated[
        Mapping[str, str],
        Pairs(
            tr("Kinds of layer"),
            tr("Say what a layer is: linear, embedding, prelu, as-is, ..."),
            "GLOB=KIND",
            "*.proj=linear",
            section=NAMES,
        ),
    ] = field(default_factory=dict)
    set: Annotated[
        Mapping[str, Any],
        ValuePairs(
            tr("Set a value"),
            tr("Supply a hyperparameter that Paddle does not store, or set one as edit does."),
            "KEY=VALUE",
            "lr=1e-3; betas=0.9,0.95",
            section=NAMES,
        ),
    ] = field(default_factory=dict)
    salvage: Annotated[bool, SALVAGE] = False

    def chosen(self) -> dict[str, Any]:
        """The choices that differ from their defaults."""
        return {name: value for name in OPTIONS if (value := getattr(self, name)) != getattr(DEFAULTS, name)}

    def without_credentials(self) -> dict[str, Any]:
        """As `chosen`, but fit to show or to store."""
        return with_each_file(self.chosen(), lambda file: str(Url.parse(file)) if is_url(file) else file)

    @property
    def adapters(self) -> list[tuple[str, str | None]]:
        """The path or URL of each, with its strength as it was typed."""
        return list(map(ScaledFiles.split, OPTIONS["lora"].normalized(self.lora)))

    @property
    def files(self) -> list[PathLike]:
        """The paths and URLs that the choices name."""
        return [*filter(None, [self.like]), *(file for file, _ in self.adapters)]

    def with_remedy(self, remedy: Remedy) -> "ExportOptions":
        choices = self.chosen()
        for name, value in with_opposites_resolved({remedy.option: remedy.value}).items():
            choices[name] = _added(OPTIONS[name], getattr(self, name), value)
        return ExportOptions(**choices)


def _added(option: Option, old: Any, new: Any) -> Any:
    if isinstance(option, Pairs):
        return {**old, **new}
    return option.together(old, new) if isinstance(option, Equations) else new


OPTIONS = options_of(ExportOptions)
DEFAULTS = ExportOptions()
# The option that each second flag sets to False.
OPPOSITES = {option.opposite: name for name, option in OPTIONS.items() if option.opposite}


def with_each_file(choices: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """`change` gets each path or URL that the choices name, and gives what takes its place."""
    return {name: with_files_changed(OPTIONS[name], value, change) for name, value in choices.items()}


def with_opposites_resolved(choices: Mapping[str, Any]) -> dict[str, Any]:
    """Turns keep_prefix=True into strip_prefix=False."""
    resolved = {name: value for name, value in choices.items() if name not in OPPOSITES}
    return resolved | {name: False for opposite, name in OPPOSITES.items() if choices.get(opposite)}
