"""The checkpoint that the option `like` names, and whether other weights would load into its model."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import ExitStack
from typing import NamedTuple

from explorer.convert.fitting.folding import describe_difference
from explorer.convert.weights.layout import guess_layout
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import joined, tr
from explorer.core.paths import PathLike, as_location
from explorer.core.tensor import Tensor
from explorer.formats.opening import open_checkpoint
from explorer.formats.quantized import as_stored
from explorer.training.files.companions import with_companions
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped, wrappers_in

SAME_SCRIPT = tr("Give a .pdparams that the same script saved.")
_KEYS_NAMED = 8


class Template(NamedTuple):
    checkpoint: Checkpoint
    model: StateDict
    layout: str | None

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def is_flat_tree(self) -> bool:
        """Whether its tensors are named by their paths in a whole checkpoint."""
        return any("/" in key for key in self.model.entries)

    @property
    def paddle_names(self) -> dict[str, str]:
        return {unwrapped(key): name for key, name in self.model.paddle_names.items()}

    def tied_apart(
        self, tensors: Mapping[str, Tensor], copies: Mapping[Hashable, Hashable] = {}
    ) -> list[str]:
        """Pairs of keys that are one weight in the template, and two in `tensors`.

        `copies` gives the identity of the original for that of each tensor which only repeats it.
        """
        given = {unwrapped(key): copies.get(one.identity, one.identity) for key, one in tensors.items()}
        first: dict[Hashable, str] = {}
        pairs = []
        for key, tensor in self.model.tensors.items():
            name = unwrapped(key)
            if name in given and tensor.numel:
                other = first.setdefault(self.model.paddle_names.get(key, tensor.identity), name)
                if given[other] != given[name]:
                    pairs.append(tr("{first} and {second}", first=other, second=name))
        return pairs


def read_template(like: PathLike, keep_values: bool = False) -> Template:
    """Its files are closed. With `keep_values` they stay readable, but still hold nothing open."""
    with ExitStack() as closing:
        opened = closing.enter_context(open_checkpoint(as_location(like)))
        checkpoint = as_stored(with_model_names(opened) if state_dicts(opened) else with_companions(opened))
        models = state_dicts(checkpoint)
        if keep_values:
            closing.pop_all()
            for file in checkpoint.files:
                file.release()
    if not models or any(model.tensors.keys() != models[0].tensors.keys() for model in models):
        raise Refused(
            tr(
                "The template {file} must hold the weights of one model; it holds {count}.",
                file=opened.name,
                count=len(models),
            )
        )
    layout = opened.format.framework
    if layout is None and (guess := guess_layout(models[0])):
        layout = guess.layout
    return Template(checkpoint, models[0], layout)


def with_model_names(checkpoint: Checkpoint) -> Checkpoint:
    """Paddle's inference files go by internal names, but a model loads its weights by its own."""
    names = checkpoint.model_names
    if not names or len({names.get(key, key) for key in checkpoint.root}) < len(checkpoint.root):
        return checkpoint
    return checkpoint.with_root({names.get(key, key): value for key, value in checkpoint.root.items()})


class TemplateMatch(NamedTuple):
    """How one model's names and shapes differ from the template's."""

    model: StateDict
    # The template's entries, without their wrappers if that suits the model better.
    wanted: Mapping[str, object]
    missing: list[str]
    unexpected: list[str]
    misshapen: list[str]

    @property
    def difference_count(self) -> int:
        return len(self.missing) + len(self.unexpected) + len(self.misshapen)

    def require_exact(self, problem: str, advice: str) -> None:
        if self.difference_count:
            raise Refused(joined("\n", [joined("\n  ", [problem, *self._differences()]), advice]))

    def _differences(self) -> Iterator[str]:
        for label, keys in (
            (tr("Missing"), self.missing),
            (tr("Unexpected"), self.unexpected),
            (tr("Misshapen"), self.misshapen),
        ):
            if keys:
                names = text.some(keys, _KEYS_NAMED)
                yield tr("{label} ({count:,}): {keys}", label=label, count=len(keys), keys=names)


def closest_match(models: list[StateDict], template: Template) -> TemplateMatch | None:
    """Of the first of `models` that comes closest to loading strictly. None if there are none."""
    entries = template.model.entries
    spellings = [entries]
    if wrappers_in(entries):
        spellings.append({unwrapped(key): value for key, value in entries.items()})
    matches = [_match(model, wanted) for model in models for wanted in spellings]
    return min(matches, key=lambda match: match.difference_count, default=None)


def _match(model: StateDict, wanted: Mapping[str, object]) -> TemplateMatch:
    missing = [key for key in wanted if key not in model.entries]
    if model.metadata is None and not model.is_module:  # torch then fills these in itself
        missing = [key for key in missing if not key.endswith("num_batches_tracked")]
    unexpected = [key for key in model.entries if key not in wanted]
    misshapen = []
    for key, ours in model.tensors.items():
        theirs = wanted.get(key)
        if isinstance(theirs, Tensor) and ours.shape != theirs.shape:
            misshapen.append(describe_difference(key, list(ours.shape), list(theirs.shape)))
    return TemplateMatch(model, wanted, missing, unexpected, misshapen)
