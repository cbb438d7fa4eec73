"""Reads one segment of a name, such as `denselayer12` or `res2a`: its words and its numbers."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from explorer.convert.matching.vocabulary import FILLERS, LAYER_WORDS, NAMED_BY_NUMBER, PHRASES, SYNONYMS

# What a segment's template has in place of a number, and of a letter that counts.
DIGITS, LETTER = "\0", "\1"
_NUMBER = re.compile(r"(?<![0-9])([0-9]{1,9})(?![0-9])([a-z](?![a-zA-Z]))?")
DIGIT = re.compile("[0-9]")
_PLURAL = re.compile(r"(?<=ch)es$|(?<=\w\w[^sua])s$")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\da-zA-Z_]+")
_DIMENSIONS = re.compile(r"(?i)(?<=conv|norm)[123]d(?![a-z])")


class Segment(NamedTuple):
    # In lower case, and each in one spelling: "attn" for attention. Siblings that share them are a family.
    words: tuple[str, ...]
    # The letter of res2a counts too, from 0.
    numbers: tuple[int, ...]
    # The text around the numbers.
    template: str

    @property
    def is_index(self) -> bool:
        return self.template == DIGITS

    @property
    def names_a_layer(self) -> bool:
        """Whether its number tells the layers of a block apart, as in conv2, and not the blocks."""
        return not LAYER_WORDS.isdisjoint(self.words) or self.words in (("attn",), ("mlp",))


@lru_cache(maxsize=1 << 18)
def segment(text: str) -> Segment:
    if text.isascii() and text.isdecimal() and len(text) < 10:
        return Segment((), (int(text),), DIGITS if text == str(int(text)) else text)
    if not DIGIT.search(text):
        return Segment(_words(text), (), text)
    if text in NAMED_BY_NUMBER:
        return Segment((NAMED_BY_NUMBER[text],), (), text)
    plain = _DIMENSIONS.sub("", text)
    numbers: list[int] = []
    for digits, letter in _NUMBER.findall(plain):
        numbers += [int(digits), ord(letter) - ord("a")] if letter else [int(digits)]
    return Segment(_words(_NUMBER.sub("_", plain)), tuple(numbers), _template(text, numbers))


def telling_words(path: Iterable[str]) -> frozenset[str]:
    """Those that say something of what a layer is for."""
    return frozenset([word for text in path for word in segment(text).words if word not in FILLERS])


@lru_cache(maxsize=1 << 12)
def _words(text: str) -> tuple[str, ...]:
    spelled = PHRASES.sub(lambda found: found.lastgroup or "", "_".join(_WORD.findall(text)).lower())
    return tuple(SYNONYMS.get(word) or _singular(word) for word in spelled.split("_") if word)


def _singular(word: str) -> str:
    one = _PLURAL.sub("", word) if word.endswith("s") else word
    return SYNONYMS.get(one, one)


def _template(text: str, numbers: list[int]) -> str:
    """The text itself where its numbers would not give it back, as with layer_01."""
    if not numbers:
        return text
    around = _NUMBER.sub(lambda found: DIGITS + LETTER if found[2] else DIGITS, text)
    slots = [mark for mark in around if mark in (DIGITS, LETTER)]
    if len(slots) != len(numbers) or re.search(r"(?<![0-9])0[0-9]", text):
        return text
    return around
