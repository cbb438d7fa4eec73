"""Settles whose weight layout the source has and the output gets. Flat formats hold either."""

from typing import NamedTuple

from explorer.convert.weights.layout import could_load_transposed, guess_layout, relative_layout
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.remedies import Remedy
from explorer.output.options import FRAMEWORKS, ExportOptions
from explorer.output.stages.shaped import renamer
from explorer.output.stages.template import Template
from explorer.output.targets import Target
from explorer.training.weights.finding import state_dicts
from explorer.training.weights.state_dict import StateDict

_OTHER = {"torch": "paddle", "paddle": "torch"}
_LAYER_KEYS = ("weight", "weight_v", "weight_orig", "_mean", "scale", "weight_ih_l0", ".w_0")


class Layouts(NamedTuple):
    """None where it is not known and does not matter."""

    source: str | None
    output: str | None

    @property
    def differ(self) -> bool:
        return self.source != self.output


def settle_layouts(
    checkpoint: Checkpoint,
    target: Target,
    options: ExportOptions,
    template: Template | None,
    notes: list[str],
) -> Layouts:
    for given in (options.layout, options.from_layout):
        if given not in (None, *FRAMEWORKS):
            raise Refused(f'"{given}" is not a layout. They are: {", ".join(FRAMEWORKS)}.')
    if target.framework and options.layout not in (None, target.framework):
        raise Refused(
            f"A {target.title} file has its own framework's layout. --layout is for safetensors and .npz."
        )
    source = options.from_layout or checkpoint.format.framework
    output = target.framework or options.layout or (template.layout if template else None)
    if (source and output) or not (output or template):
        return Layouts(source, output or source)
    model = max(state_dicts(checkpoint), key=lambda one: len(one.entries), default=None)
    if model is None or not any(key.endswith(_LAYER_KEYS) for key in model.tensors):
        return Layouts(source or output, source or output)
    if source is None and (guess := guess_layout(model)):
        source = guess[0]
        notes.append(f"{checkpoint.name} does not say whose layout it has; {guess[1]} shows {source}'s.")
    if template and not (source and output):
        settled = _by_template(Layouts(source, output), model, options, template)
        if settled:
            return settled
        if source:
            raise _question(template.name, "layout")
    if source:
        return Layouts(source, output)
    if checkpoint.format.name == "safetensors" and output == "torch" and not could_load_transposed(model):
        notes.append(
            f"{checkpoint.name} does not say whose layout it has, so its weights are copied as they are. "
            "If torch rejects their names or shapes, they are Paddle's: add --from-layout paddle."
        )
        return Layouts(output, output)
    raise _question(checkpoint.name, "from_layout")


def _by_template(
    known: Layouts, model: StateDict, options: ExportOptions, template: Template
) -> Layouts | None:
    """The shapes show whether the two sides are laid out alike, so either side settles the other."""
    relation = relative_layout(model, renamer(options, strip_by_default=True), template.model)
    theirs = template.layout or known.output
    if relation == "other":
        if known.source:
            return Layouts(known.source, _OTHER[known.source])
        return Layouts(_OTHER[theirs], known.output) if theirs else None
    if relation == "same" or not _has_square_matrix(model):
        shared = known.source or theirs
        return Layouts(shared, known.output or shared)
    return None


def _has_square_matrix(model: StateDict) -> bool:
    shapes = (tensor.shape for key, tensor in model.tensors.items() if key.endswith(_LAYER_KEYS))
    return any(len(shape) == 2 and shape[0] == shape[1] for shape in shapes)


def _question(name: str, option: str) -> ChoiceNeeded:
    question = f"{name} does not show whether its weights are laid out for torch or for Paddle."
    return ChoiceNeeded(question, option, [Remedy(option, layout) for layout in FRAMEWORKS])
