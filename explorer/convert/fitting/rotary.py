"""Rotary embeddings turn two rows of a head together: neighbours in Meta's code, and halves in most other."""

import re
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
from explorer.core.messages import tr
from explorer.core.regrouped import Run
from explorer.core.remedies import Remedy

_METAS_NAMES = ("wq", "wk", "wqkv")
# A model that has one of these learns its positions, and turns nothing.
_POSITION_TABLE = re.compile(r"(?i)wpe|pos(ition\w*)?_?(emb|bias)|embed_pos|relative_(attention|pos)")


class RotaryRows(NamedTuple):
    """The new order of the rows of q and k, by their keys on a side that keeps them apart."""

    of_source: dict[str, Sequence[Run]]
    of_target: dict[str, Sequence[Run]]
    questions: tuple[Question, ...] = ()


def rotary_rows(source: Side, target: Side, matches: Sequence[Match], choices: FitChoices) -> RotaryRows:
    """Only where one side alone has Meta's names."""
    renamed = [
        match
        for match in matches
        if match.fits and _is_metas(source, match.sources[0]) != _is_metas(target, match.target)
    ]
    if choices.rotary is None:
        is_open = renamed and not any(map(_shows_other_positions, (source, target)))
        return RotaryRows({}, {}, (_question(source, target, renamed, choices),) if is_open else ())
    rows = RotaryRows({}, {})
    if choices.rotary[0] == choices.rotary[1]:
        return rows
    if not renamed or not all(map(_has_separate_side, renamed)):
        raise Refused(
            tr(
                "{rotary} is for wq, wk or wqkv that go to or from other names, where one of the models "
                "keeps q and k apart.",
                rotary=Remedy("rotary"),
            )
        )
    for match in renamed:
        head_size = _head_size(source, target, match, choices)
        side, by_key = (source, rows.of_source) if match.how == "fuse" else (target, rows.of_target)
        for key in _keys_to_reorder(match):
            if head_size is None or _outputs(side, key) % head_size:
                keys = some_folded(one.target for one in renamed)
                text = tr("Reordering the rows of {keys} needs the number of heads.", keys=keys)
                answer = Answer(tr("Give the heads"), (ASK_FOR_HEADS,))
                return RotaryRows({}, {}, (Question("heads", text, (answer,)),))
            by_key[key] = _runs(_outputs(side, key), head_size, to_halves=choices.rotary[1] == HALVES)
    return rows


def _is_metas(side: Side, key: str) -> bool:
    return side.layer_of(key).own_name in _METAS_NAMES


def _shows_other_positions(side: Side) -> bool:
    """InternLM2 has the name wqkv, but turns the halves as transformers does."""
    has_table = any(map(_POSITION_TABLE.search, side.weights.tensors))
    return has_table or side.config.values.get("model_type") == "internlm2"


def _has_separate_side(match: Match) -> bool:
    return match.parts is None or (match.how in ("fuse", "split") and "kv" not in match.parts.roles)


def _keys_to_reorder(match: Match) -> list[str]:
    """The source's if they are fused, and otherwise the target's."""
    if match.parts is None:
        return [match.target]
    if match.how == "fuse":
        return [key for key, role in zip(match.sources, match.parts.roles, strict=True) if role != "v"]
    return [] if match.parts.roles[match.part or 0] == "v" else [match.target]


def _question(source: Side, target: Side, renamed: list[Match], choices: FitChoices) -> Question:
    is_source = _is_metas(source, renamed[0].sources[0])
    keys = dict.fromkeys(match.sources[0] if is_source else match.target for match in renamed)
    text = tr(
        "{keys} have the names of Meta's and Mistral's code, whose rotary embedding turns neighbouring rows "
        "together. That of transformers and PaddleNLP turns the halves of a head. The wrong order would "
        "load, and compute garbage.",
        keys=some_folded(keys),
    )
    change = Remedy("rotary", f"{PAIRS}:{HALVES}" if is_source else f"{HALVES}:{PAIRS}")
    answers = [Answer(tr("The same order on both sides"), (Remedy("rotary", f"{PAIRS}:{PAIRS}"),))]
    if all(map(_has_separate_side, renamed)):
        needed = (change,) if _head_size(source, target, renamed[0], choices) else (change, ASK_FOR_HEADS)
        answers.insert(0, Answer(tr("Reorder the rows"), needed))
    return Question("rotary", text, tuple(answers), tuple(match.target for match in renamed))


def _outputs(side: Side, key: str) -> int:
    return side.shape_of(key)[-1 if side.is_paddle else 0]


def _head_size(source: Side, target: Side, match: Match, choices: FitChoices) -> int | None:
    side, key = (target, match.target) if _is_metas(target, match.target) else (source, match.sources[0])
    layer = side.layer_of(key)
    query = side.layers.layers.get(key_in(layer.parent, "wq"), layer)
    if not query.shape:
        return None
    rows, width = (query.shape[-1], query.shape[0]) if side.is_paddle else (query.shape[0], query.shape[-1])
    if match.parts:
        rows = match.parts.sizes[0]
    stated = (heads for one in (source, target) for heads in configs.stated_heads(one, width))
    counts = {heads.query for heads in ([choices.heads] if choices.heads else stated)}
    sizes = {rows // count for count in counts if rows and rows % (2 * count) == 0}
    return sizes.pop() if len(sizes) == 1 else None


@lru_cache(maxsize=8)
def _runs(rows: int, head_size: int, to_halves: bool) -> tuple[Run, ...]:
    half, runs = head_size // 2, []
    for row in range(rows):
        head, at = divmod(row, head_size)
        taken = head * head_size + (at % half * 2 + at // half if to_halves else at % 2 * half + at // 2)
        runs.append(Run(taken, taken + 1))
    return tuple(runs)
