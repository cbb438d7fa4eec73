"""Settles the order of q, k and v in the rows of fused attention weights. No shape shows it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

from explorer.convert.fitting import configs
from explorer.convert.fitting.choices import CONCATENATED, INTERLEAVED, SEPARATE, FitChoices
from explorer.convert.fitting.folding import some_folded
from explorer.convert.fitting.heads import grouping_of, single_roles
from explorer.convert.fitting.questions import ASK_FOR_HEADS, Answer, Question
from explorer.convert.fitting.runs import runs_between
from explorer.convert.fitting.side import Side
from explorer.convert.matching.results import Match
from explorer.convert.weights.layers import last_part
from explorer.core.errors import Refused
from explorer.core.messages import either, sentences, tr
from explorer.core.regrouped import Run
from explorer.core.remedies import Remedy

_LABELS = {
    CONCATENATED: tr("Concatenated (all of q, then k, then v)"),
    INTERLEAVED: tr("Interleaved (q, k and v of each key-value head)"),
}
# TRANSLATORS: how the rows of q, k and v are ordered in a fused weight.
_IN_A_SENTENCE = {CONCATENATED: tr("concatenated"), INTERLEAVED: tr("interleaved")}
# A key up to its last block number, or else up to the module that holds its attention.
_BLOCK = re.compile(r"(.*\.)?[0-9]+\.|.*\.(?=[^.]+\.[^.]+\.[^.]+$)|")


class _Open(NamedTuple):
    """The order of each side, or None where it is not known."""

    source: str | None
    target: str | None
    lacks_heads: bool


class AttentionRows:
    def __init__(
        self, source: Side, target: Side, matches: Sequence[Match], choices: FitChoices, is_complete: bool
    ) -> None:
        """`matches` have sources. Unless they are complete, more fused weights may yet turn up."""
        self._source, self._target, self._matches, self._choices = source, target, matches, choices
        self._open: dict[_Open, list[Match]] = defaultdict(list)
        self._notes: dict[str, None] = {}
        # Of the weights that were regrouped by the user's count of heads.
        self._counted_sizes: set[tuple[int, ...]] = set()
        self._chosen_sides: set[Side] = set()
        self._regroupings = {
            match.target: self._settle(match)
            for match in matches
            if match.parts and match.parts.is_attention and match.fits
        }
        if is_complete:
            self._require_choice_used()

    def regrouping(self, match: Match) -> Sequence[Run] | None:
        """The source's rows, once joined, in the target's order. None if they are in it already."""
        return self._regroupings.get(match.target)

    @property
    def notes(self) -> list[str]:
        return list(self._notes)

    @property
    def warnings(self) -> list[str]:
        if len(self._counted_sizes) < 2:
            return []
        return [
            tr(
                "The attention layers have several sizes, and {heads} gave all of them the same number of "
                "heads. That is wrong for a model whose stages differ in it.",
                heads=Remedy("heads"),
            )
        ]

    def _settle(self, match: Match) -> Sequence[Run] | None:
        source, target = orders = self._orders(match)
        if None in orders and self._choices.qkv is None and self._is_same_code(match):
            return None
        bundles = _bundles(match, source, match.how == "fuse"), _bundles(match, target, match.how == "split")
        if None not in orders and bundles[0] == bundles[1]:
            return None
        grouping = grouping_of(match, self._source, self._target, self._choices.heads)
        if grouping and grouping.groups == 1:
            return None
        if None in orders or grouping is None:
            self._open[_Open(source, target, lacks_heads=grouping is None)].append(match)
            return None
        if self._choices.heads:
            self._counted_sizes.add(grouping.sizes)
        return runs_between(grouping, *bundles)

    def _orders(self, match: Match) -> tuple[str | None, str | None]:
        assert match.parts is not None
        is_apart = all(len(role) < 2 for role in match.parts.roles)
        return (
            SEPARATE if is_apart and match.how == "fuse" else self._order(self._source, match.sources[-1]),
            SEPARATE if is_apart and match.how == "split" else self._order(self._target, match.target),
        )

    def _order(self, side: Side, key: str) -> str | None:
        if last_part(key).startswith("in_proj_"):
            return CONCATENATED
        chosen = self._choices.qkv and self._choices.qkv[side is self._target]
        if chosen and chosen != SEPARATE:
            self._chosen_sides.add(side)
            return chosen
        own_name = side.layer_of(key).own_name
        if stated := configs.stated_order(side, own_name):
            order, model_type = stated
            note = tr(
                "The config of {file} says that it is a {model_type}, whose {layer} is {order}.",
                file=side.name,
                model_type=model_type,
                layer=own_name,
                order=_IN_A_SENTENCE[order],
            )
            self._notes[note] = None
            return order
        # Of the models that have GPT-2's name for it, only GPT-BigCode splits it in another way.
        if own_name != "c_attn" or side.config.values.get("model_type") == "gpt_bigcode":
            return None
        note = tr(
            "The c_attn of {file} is taken as concatenated, as GPT-2's is. For a GPT-BigCode without "
            "multi-query attention, give {qkv}.",
            file=side.name,
            qkv=Remedy("qkv"),
        )
        if not side.config.is_own:
            self._notes[note] = None
        return CONCATENATED

    def _is_same_code(self, match: Match) -> bool:
        """Whether, in one framework, the block has the same layers and names on both sides."""
        is_one_framework = self._source.is_paddle == self._target.is_paddle
        return is_one_framework and _block_of(match.target) not in self._changed_blocks

    @cached_property
    def _changed_blocks(self) -> set[str]:
        changed = set()
        for match in self._matches:
            block = _block_of(match.target)
            shorter, longer = sorted((match.sources[0], match.target), key=len)
            has_same_name = f".{longer}".endswith(f".{shorter}")
            if match.how in ("fuse", "split") or match.transposed or not has_same_name:
                changed.add(block)
        return changed

    def _require_choice_used(self) -> None:
        for side, order in zip((self._source, self._target), self._choices.qkv or (), strict=False):
            if order == INTERLEAVED and side not in self._chosen_sides:
                raise Refused(
                    tr(
                        "{qkv} says that attention in {file} is interleaved, but no fused weight was found "
                        "there that could be.",
                        qkv=Remedy("qkv"),
                        file=self._name(side),
                    )
                )

    def _name(self, side: Side) -> str:
        """Both files may be called model.safetensors."""
        if self._source.name != self._target.name:
            return side.name
        return tr("the source") if side is self._source else tr("the template")

    def questions(self) -> Iterator[Question]:
        for doubt, matches in self._open.items():
            targets = tuple(match.target for match in matches)
            weights = [match for match in matches if not match.target.endswith("bias")] or matches
            if doubt.source and doubt.target:
                text = tr(
                    "Regrouping q, k and v for {keys} needs the number of heads, and no config beside either "
                    "file gives it.",
                    keys=some_folded(match.target for match in weights),
                )
                yield Question("heads", text, (Answer(tr("Give the heads"), (ASK_FOR_HEADS,)),), targets)
            else:
                yield Question("qkv", self._text(doubt, weights), tuple(_answers(doubt)), targets)

    def _text(self, doubt: _Open, matches: list[Match]) -> str:
        unknown = {}
        if doubt.source is None:
            unknown[self._source] = dict.fromkeys(match.sources[-1] for match in matches)
        if doubt.target is None:
            unknown[self._target] = dict.fromkeys(match.target for match in matches)
        places = (
            tr("{keys} of {file}", keys=some_folded(keys), file=self._name(side))
            for side, keys in unknown.items()
        )
        unused = (
            tr("They are fused in {file}, so that side is not separate.", file=self._name(side))
            for side in unknown
            if self._choices.qkv
        )
        return sentences(
            tr("Nothing shows the order of q, k and v in {places}.", places=either(places)),
            *unused,
            tr(
                "timm and Phi-3 concatenate them; PaddleNLP, GPT-NeoX, BLOOM and Falcon interleave them. The "
                "wrong order would load, and compute garbage."
            ),
        )


def _block_of(key: str) -> str:
    found = _BLOCK.match(key)
    return found[0] if found else ""


def _bundles(match: Match, order: str | None, is_in_parts: bool) -> tuple[int, ...]:
    """How many of q, k and v in turn are interleaved on one side."""
    assert match.parts is not None
    count = len(single_roles(match.parts))
    if order != INTERLEAVED:
        return (1,) * count
    return tuple(len(role) or 1 for role in match.parts.roles) if is_in_parts else (count,)


def _answers(doubt: _Open) -> Iterator[Answer]:
    possible = [[known] if known else [CONCATENATED, INTERLEAVED] for known in (doubt.source, doubt.target)]
    for source, target in product(*possible):
        remedies = [Remedy("qkv", f"{source}:{target}")]
        if doubt.lacks_heads and source != target and INTERLEAVED in (source, target):
            remedies.append(ASK_FOR_HEADS)
        if doubt.source or doubt.target:
            label = _LABELS[target if doubt.source else source]
        elif source != target:
            label = tr("From {source} to {target}", source=source, target=target)
        elif source == CONCATENATED:
            label = tr("The same order on both sides")
        else:
            continue
        yield Answer(label, tuple(remedies))
