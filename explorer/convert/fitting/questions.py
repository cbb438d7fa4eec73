"""What a fit cannot settle by itself, with the options that would settle it."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from explorer.convert.matching.results import Candidate, Pin
from explorer.core.messages import joined, tr
from explorer.core.remedies import Remedy

QuestionKind = Literal["pair", "layer", "qkv", "rotary", "heads", "missing", "misshapen", "dtype"]

ASK_FOR_HEADS = Remedy("heads", blank="Q,KV")


class Answer(NamedTuple):
    # For a face that shows no options.
    label: str
    # All are needed. One without a value has to be typed.
    remedies: tuple[Remedy, ...]

    @property
    def spelled(self) -> str:
        return joined(" ", self.remedies)


class Question(NamedTuple):
    kind: QuestionKind
    # Whole sentences, which name no options.
    text: str
    answers: tuple[Answer, ...]
    # The keys of the template that wait for it.
    targets: tuple[str, ...] = ()

    @property
    def with_answers(self) -> str:
        lines = (tr("{label}: {options}", label=one.label, options=one.spelled) for one in self.answers)
        return joined("\n    ", [self.text, *lines])


def spelled_pins(pins: Iterable[Pin]) -> tuple[str, ...]:
    return tuple(f"{pin.source}={pin.target}" for pin in pins)


def as_answer(candidate: Candidate) -> Answer:
    return pairing(candidate.source or tr("Take nothing from the source"), candidate.pins)


def pairing(label: str, pins: Iterable[Pin]) -> Answer:
    return Answer(label, (Remedy("pair", spelled_pins(pins)),))
