"""Chooses the set of weights to take from each source. One answer serves them all."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.remedies import Remedy
from explorer.core.tree import is_within
from explorer.output.options import ExportOptions
from explorer.output.stages.select.edits import dropped_paths
from explorer.output.stages.select.model import choose_model
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.kinds import weight_kinds
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

# What `pick` may be besides a path, and whether that means a moving average.
_KIND_WORDS = {"raw": False, "ema": True}


class Source(NamedTuple):
    # As short as tells it from the others.
    name: str
    checkpoint: Checkpoint


class Model(NamedTuple):
    """The weights that one source gives."""

    name: str
    checkpoint: Checkpoint
    weights: StateDict

    @property
    def path(self) -> Location:
        """The checkpoint's folder if it has one, and else the file that has these weights."""
        parts = self.checkpoint.parts.items()
        holders = (part for name, part in parts if is_within(self.weights.path, name))
        return self.checkpoint.folder or next(holders, self.checkpoint).path

    @property
    def is_ema(self) -> bool:
        kind = weight_kinds(self.checkpoint).get(self.weights.path)
        return kind == "averaged" if kind else self.weights.is_average


def choose_models(sources: Sequence[Source], options: ExportOptions) -> list[Model]:
    """The first source that leaves a choice is asked about, and the others follow it."""
    leader = _leader(sources, options)
    return [
        leader if source.checkpoint is leader.checkpoint else _like(leader, source, options)
        for source in sources
    ]


def doubts_about_kinds(models: Sequence[Model]) -> Iterator[str]:
    ema = next((model for model in models if model.is_ema), None)
    other = next((model for model in models if not model.is_ema), None)
    if ema and other:
        yield tr(
            "{ema} gives a moving average of its weights. Nothing shows that those of {other} are one too.",
            ema=ema.name,
            other=other.name,
        )


def _candidates(source: Source, options: ExportOptions) -> list[Model]:
    dropped = dropped_paths(source.checkpoint, options)
    return [Model(*source, one) for one in state_dicts(source.checkpoint) if not dropped.covers(one.path)]


def _leader(sources: Sequence[Source], options: ExportOptions) -> Model:
    pick = options.pick
    able = [source for source in sources if pick is None or pick in source.checkpoint]
    source = max(able or sources, key=lambda one: len(_candidates(one, options)) > 1)
    if not able and pick and (is_ema := _KIND_WORDS.get(pick.lower())) is not None:
        of_kind = [model for model in _candidates(source, options) if model.is_ema == is_ema]
        if len(of_kind) == 1:
            return of_kind[0]
        pick = None if of_kind else pick
    return Model(*source, choose_model(source.checkpoint, pick, dropped_paths(source.checkpoint, options)))


def _like(leader: Model, source: Source, options: ExportOptions) -> Model:
    candidates, path = _candidates(source, options), leader.weights.path
    dropped = dropped_paths(source.checkpoint, options)
    if not candidates or (
        # A part of the tree that counts as weights only because it was picked.
        leader.weights not in state_dicts(leader.checkpoint) and path in source.checkpoint
    ):
        return Model(*source, choose_model(source.checkpoint, path if candidates else None, dropped))
    if len(candidates) == 1 and not _is_passed_over(candidates[0], leader):
        return candidates[0]
    # The kind outranks the path: mmengine has its average under the key that others use for raw weights.
    of_kind = [model for model in candidates if model.is_ema == leader.is_ema and len(candidates) > 1]
    best = [model for model in of_kind if model.weights.path == path] or _most_alike(of_kind, leader)
    if len(best) == 1:
        return best[0]
    raise Refused(
        tr(
            "No one set of weights in {file} matches {path} in {other}. Leave that checkpoint out, or "
            "choose other weights with {pick}.",
            file=source.name,
            path=path or "/",
            other=leader.name,
            pick=Remedy("pick"),
        )
    )


def _is_passed_over(only: Model, leader: Model) -> bool:
    """Whether these are weights that the leader has too, and that were not chosen: a save from before EMA."""
    others = {_unnumbered(one) for one in state_dicts(leader.checkpoint)} - {_unnumbered(leader.weights)}
    if _unnumbered(only.weights) in others:
        return True
    return bool(others) and only.is_ema and not leader.is_ema


def _most_alike(candidates: list[Model], leader: Model) -> list[Model]:
    names = set(map(unwrapped, leader.weights.tensors))
    scores = [
        (
            _unnumbered(model.weights) == _unnumbered(leader.weights),
            len(names.intersection(map(unwrapped, model.weights.tensors))),
        )
        for model in candidates
    ]
    return [model for model, score in zip(candidates, scores, strict=True) if score == max(scores)]


def _unnumbered(weights: StateDict) -> str:
    """A path may start with the name of a file, which has the step in it."""
    return re.sub(r"\d+", "#", weights.path)
