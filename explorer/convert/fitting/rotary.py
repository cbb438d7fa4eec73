"""Rotary embeddings turn two rows of a head together: neighbours in Meta's code, and halves in most other."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from explorer.convert.fitting import configs
from explorer.convert.fitting.choices import HALVES, PAIRS, FitChoices
from explorer.convert.fitting.folding import some_folded
from explorer.convert.fitting.questions import ASK_FOR_HEADS, Answer, Question
from explorer.convert.fitting.side import Side
from explorer.convert.matching.results import Match
from explorer.convert.weights.layers import key_in
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.core.regrouped import Run
from explorer.core.remedies import Remedy

_METAS_NAMES = ("wq", "wk")


class RotaryRows(NamedTuple):
    """The new order of the rows of Meta's q and k, by their keys."""

    of_source: dict[str, Sequence[Run]]
    of_target: dict[str, Sequence[Run]]
    questions: tuple[Question, ...] = ()
    warnings: tuple[str, ...] = ()


def rotary_rows(source: Side, target: Side, matches: Sequence[Match], choices: FitChoices) -> RotaryRows:
    """Only where one side alone has Meta's names."""
    keys: dict[Side, list[str]] = {source: [], target: []}
    for match in (match for match in matches if match.fits):
        ours = [key for key in match.sources if _is_metas(source, key)]
        if not _is_metas(target, match.target):
            keys[source] += ours
        elif not ours:
            keys[target].append(match.target)
    side = source if keys[source] else target
    is_changed = choices.rotary is not None and len(set(choices.rotary)) > 1
    if not keys[side] or not is_changed:
        if is_changed:
            raise Refused(
                tr("{rotary} is for wq and wk that go to or from other names.", rotary=Remedy("rotary"))
            )
        is_open = keys[side] and choices.rotary is None
        return _unsettled(side, side is source, keys[side]) if is_open else RotaryRows({}, {})
    assert choices.rotary is not None
    runs: dict[str, Sequence[Run]] = {}
    for key in keys[side]:
        head_size = _head_size(side, (source, target), key, choices)
        if head_size is None:
            text = tr(
                "Reordering the rows of {keys} needs the number of heads.", keys=some_folded(keys[side])
            )
            question = Question("heads", text, (Answer(tr("Give the heads"), (ASK_FOR_HEADS,)),))
            return RotaryRows({}, {}, (question,))
        runs[key] = _runs(_outputs(side, key), head_size, to_halves=choices.rotary[1] == HALVES)
    return RotaryRows(runs, {}) if side is source else RotaryRows({}, runs)


def _is_metas(side: Side, key: str) -> bool:
    return side.layer_of(key).own_name in _METAS_NAMES


def _unsettled(side: Side, is_source: bool, keys: list[str]) -> RotaryRows:
    change = Remedy("rotary", f"{PAIRS}:{HALVES}" if is_source else f"{HALVES}:{PAIRS}")
    same = Remedy("rotary", f"{PAIRS}:{PAIRS}")
    text = tr(
        "{keys} have the names of Meta's and Mistral's code, whose rotary embedding pairs neighbouring rows. "
        "That of transformers and PaddleNLP pairs the halves of a head.",
        keys=some_folded(keys),
    )
    # Any model may have these names. Its params.json, or a table of frequencies, shows that code.
    if "dim" not in side.config.values and not any("freqs" in key for key in side.weights.tensors):
        advice = tr("If these models differ in that, add {rotary}.", rotary=change)
        return RotaryRows({}, {}, warnings=(sentences(text, advice),))
    answers = Answer(tr("Reorder the rows"), (change,)), Answer(tr("The same order on both sides"), (same,))
    return RotaryRows({}, {}, (Question("rotary", text, answers, () if is_source else tuple(keys)),))


def _outputs(side: Side, key: str) -> int:
    return side.shape_of(key)[-1 if side.is_paddle else 0]


def _head_size(side: Side, both: tuple[Side, Side], key: str, choices: FitChoices) -> int | None:
    query = side.layers.layers.get(key_in(side.layer_of(key).parent, "wq"))
    if query is None or not query.shape:
        return None
    rows, width = (query.shape[-1], query.shape[0]) if side.is_paddle else (query.shape[0], query.shape[-1])
    stated = (
        [choices.heads]
        if choices.heads
        else [one for each in both for one in configs.stated_heads(each, width)]
    )
    sizes = {rows // heads.query for heads in stated if rows and rows % (2 * heads.query) == 0}
    return min(sizes) if len(sizes) == 1 and _outputs(side, key) % min(sizes) == 0 else None


@lru_cache(maxsize=8)
def _runs(rows: int, head_size: int, to_halves: bool) -> tuple[Run, ...]:
    half, runs = head_size // 2, []
    for row in range(rows):
        head, at = divmod(row, head_size)
        taken = head * head_size + (at % half * 2 + at // half if to_halves else at % 2 * half + at // 2)
        runs.append(Run(taken, taken + 1))
    return tuple(runs)
