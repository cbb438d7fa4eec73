"""The user's answers to a fit's questions, read from the text of the options."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from explorer.convert.matching.results import Pin
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy

CONCATENATED, INTERLEAVED, SEPARATE = ROW_ORDERS = ("concatenated", "interleaved", "separate")
PAIRS, HALVES = ROTARY_ORDERS = ("pairs", "halves")


class Heads(NamedTuple):
    query: int
    # None where only the query heads were counted.
    key_value: int | None


class FitChoices(NamedTuple):
    pins: tuple[Pin, ...]
    # Kinds by glob.
    layer: Mapping[str, str]
    missing: str | None
    misshapen: str | None
    # The source's row order, and the target's.
    qkv: tuple[str, str] | None
    rotary: tuple[str, str] | None
    heads: Heads | None


def parsed_choices(
    pair: Sequence[str],
    layer: Mapping[str, str],
    missing: str | None,
    misshapen: str | None,
    qkv: str | None,
    rotary: str | None,
    heads: str | None,
) -> FitChoices:
    return FitChoices(
        tuple(map(_pin, pair)),
        layer,
        missing and _one_of("missing", missing, ("template", "skip")),
        misshapen and _one_of("misshapen", misshapen, ("template", "overlap")),
        None if qkv is None else _orders("qkv", qkv, ROW_ORDERS),
        None if rotary is None else _orders("rotary", rotary, ROTARY_ORDERS),
        None if heads is None else _heads(heads),
    )


def _pin(typed: str) -> Pin:
    source, equals, target = (part.strip() for part in typed.partition("="))
    if not equals or not (source or target):
        raise _malformed("pair", typed, "SOURCE=TARGET")
    return Pin(source, target)


def _one_of(option: str, typed: str, words: Sequence[str]) -> str:
    word = typed.strip().lower()
    if word not in words:
        raise Refused(
            tr(
                '{option} does not take "{typed}". It takes: {words}.',
                option=Remedy(option),
                typed=typed,
                words=text.listed(words),
            )
        )
    return word


def _orders(option: str, typed: str, words: Sequence[str]) -> tuple[str, str]:
    source, colon, target = typed.partition(":")
    if not colon:
        raise _malformed(option, typed, ":".join(words[:2]))
    return _one_of(option, source, words), _one_of(option, target, words)


def _heads(typed: str) -> Heads:
    found = re.fullmatch(r"\s*([1-9][0-9]{0,5})\s*(?:,\s*([1-9][0-9]{0,5})\s*)?", typed)
    if found is None:
        raise _malformed("heads", typed, "32,8")
    heads = Heads(int(found[1]), int(found[2]) if found[2] else None)
    if heads.query % (heads.key_value or 1):
        raise Refused(
            tr(
                "{query} query heads cannot be shared out evenly among {key_value} key-value heads. Give the "
                "query heads first.",
                query=heads.query,
                key_value=heads.key_value,
            )
        )
    return heads


def _malformed(option: str, typed: str, example: str) -> Refused:
    return Refused(
        tr(
            '{option} does not take "{typed}". Type it like {example}.',
            option=Remedy(option),
            typed=typed,
            example=example,
        )
    )
