"""The window's filter. It takes selectors, but finds parts of names, and refuses nothing."""

import re
from collections.abc import Callable
from fnmatch import translate

from explorer.core import text
from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.training.selecting.kinds import KINDS, kinds_in
from explorer.training.selecting.selectors import COMMAS, Part, parts_of
from explorer.training.weights.discovery import state_dicts

# It takes a row's text in lower case, and the path of the row's tensor.
Filter = Callable[[str, str], bool]


def typed_filter(query: str, *checkpoints: Checkpoint) -> Filter | None:
    """Every word must be met. `checkpoints` give the kinds of the paths. None if nothing was typed."""
    words = re.sub(rf"\s*([{COMMAS}])\s*", r"\1", query.lower()).split()
    filters = [_of_word(word, checkpoints) for word in words]
    if len(filters) < 2:
        # The usual case, and much faster without `all`.
        return next(iter(filters), None)
    return lambda shown, path: all(one(shown, path) for one in filters)


def _of_word(word: str, checkpoints: tuple[Checkpoint, ...]) -> Filter:
    parts = [part for part in parts_of(word) if part.word]
    included = [_of_part(part, checkpoints) for part in parts if not part.is_excluded]
    excluded = [_of_part(part, checkpoints) for part in parts if part.is_excluded]
    if len(included) == 1 and not excluded:
        return included[0]
    return lambda shown, path: (
        word in shown
        or (
            (not included or any(one(shown, path) for one in included))
            and not any(one(shown, path) for one in excluded)
        )
    )


def _of_part(part: Part, checkpoints: tuple[Checkpoint, ...]) -> Filter:
    if part.kind in KINDS:
        paths = set().union(*(_paths_by_kind(checkpoint)[part.kind] for checkpoint in checkpoints))
        return lambda shown, path: path in paths
    typed, plain = part.word, text.as_typed_in_ascii(part.word)
    if "*" in plain or "?" in plain:
        matches = re.compile(translate(f"*{plain}*")).match
        return lambda shown, path: matches(shown) is not None
    return lambda shown, path: plain in shown or typed in shown


@per_checkpoint
def _paths_by_kind(checkpoint: Checkpoint) -> dict[str, set[str]]:
    paths: dict[str, set[str]] = {kind: set() for kind in KINDS}
    for model in state_dicts(checkpoint):
        for key, kinds in kinds_in(model).items():
            for kind in kinds.sure:
                paths[kind].add(model.path_of(key))
    return paths
